"""`ObjectStoragePath`, as in s3://conn_id@bucket/key. Only code that uses one imports this, and fsspec."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator
from glob import has_magic
from typing import Any, ClassVar, Self

from fsspec import AbstractFileSystem
from upath import UPath
from upath._stat import UPathStatResult
from upath.extensions import ProxyUPath

from stillair.sdk import airflow2
from stillair.sdk.connections.filesystems import LOCAL, ObjectStore, attach
from stillair.sdk.templating.templates import TextInside

_WITH_CONNECTION = re.compile(r"(?P<scheme>[\w+.-]+://)(?P<conn_id>[^/]*)@(?P<rest>.*)", re.DOTALL)


class stat_result(dict[str, Any]):
    """What the filesystem says of an object, with the attributes of `os.stat_result`."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("st_"):
            raise AttributeError(name)
        return getattr(UPathStatResult.from_info(self), name)


class _OnFirstUse:
    """Stands for a store's filesystem inside a UPath, which would otherwise make one with no connection."""

    def __init__(self, store: Callable[[], ObjectStore]) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store().fs, name)


class ObjectStoragePath(ProxyUPath, TextInside):
    """A path in an object store, with the methods of `pathlib.Path` and Airflow's own.

    It is rendered in a templated field, and may be an XCom or an asset's URI. With a connection, before the
    `@` or as `conn_id`, the provider's filesystem opens it, and a missing provider is an error. With none,
    fsspec's own class does, or the provider's with `written_for = 2`. `attach(..., fs=...)` gives a
    filesystem of your own. A `file://` path is on the worker's disk, which is emptied after each try.

    As in Airflow, what is copied into a folder of another remote store keeps its whole key. Unlike there, a
    name with `[`, `*` or `?` is a pattern only if nothing has that very name, and `move` refuses to move a
    folder into itself or an object onto itself.
    """

    __version__: ClassVar[int] = 1
    sep: ClassVar[str] = "/"
    root_marker: ClassVar[str] = "/"

    conn_id: str | None

    def __init__(
        self, *args: Any, protocol: str | None = None, conn_id: str | None = None, **storage_options: Any
    ) -> None:
        first, *rest = args or ["."]
        if isinstance(first, ObjectStoragePath):
            conn_id = conn_id or first.conn_id
        elif isinstance(first, str) and (named := _WITH_CONNECTION.fullmatch(first)):
            first, conn_id = named["scheme"] + named["rest"], named["conn_id"] or conn_id
        self._wrap(UPath(*map(_unwrapped, (first, *rest)), protocol=protocol, **storage_options), conn_id)

    def _wrap(self, path: UPath, conn_id: str | None) -> None:
        self.__wrapped__, self.conn_id = path, conn_id
        if path.protocol:
            path._fs_cached = _OnFirstUse(lambda: self.store)

    def _from_upath(self, path: UPath, /) -> Self:  # type: ignore[override]
        """Every path that is derived from this one keeps its connection."""
        derived = object.__new__(type(self))
        derived._wrap(_unwrapped(path), self.conn_id)
        return derived

    @property
    def store(self) -> ObjectStore:
        return attach(self.protocol or "file", self.conn_id, storage_options=dict(self.storage_options))

    @property
    def fs(self) -> AbstractFileSystem:
        return self.store.fs

    @property
    def bucket(self) -> str:
        return "" if self.protocol in LOCAL else self._url.netloc

    container = bucket

    @property
    def key(self) -> str:
        return self.path.lstrip(self.sep).removeprefix(self.bucket).lstrip(self.sep)

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    @classmethod
    def cwd(cls) -> Self:
        return cls(UPath.cwd())

    @classmethod
    def home(cls) -> Self:
        return cls(UPath.home())

    def joinpath(self, *pathsegments: Any) -> Self:
        return super().joinpath(*map(_unwrapped, pathsegments))

    def __truediv__(self, other: Any) -> Self:
        return self.joinpath(other)

    def relative_to(self, other: Any, /, *unused: Any, walk_up: bool = False) -> Self:
        return super().relative_to(self._beside(other), walk_up=walk_up)

    def is_relative_to(self, other: Any, /, *unused: Any) -> bool:
        return self.__wrapped__.is_relative_to(_unwrapped(self._beside(other)))

    def open(self, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        """This takes fsspec's options, such as `compression`, for a local file too."""
        if kwargs.keys() - {"buffering", "encoding", "errors", "newline"}:
            return self.fs.open(self.path, mode, *args, **kwargs)
        return self.__wrapped__.open(mode, *args, **kwargs)

    def stat(self, *, follow_symlinks: bool = True) -> stat_result:
        return stat_result(self.fs.stat(self.path), protocol=self.protocol, conn_id=self.conn_id)

    def size(self) -> int:
        return int(self.fs.size(self.path))

    def checksum(self) -> int:
        return int(self.fs.checksum(self.path))

    def ukey(self) -> str:
        return str(self.fs.ukey(self.path))

    def read_block(self, offset: int, length: int | None, delimiter: bytes | None = None) -> bytes:
        return bytes(self.fs.read_block(self.path, offset, length, delimiter))

    def sign(self, expiration: int = 100, **kwargs: Any) -> str:
        return str(self.fs.sign(self.path, expiration=expiration, **kwargs))

    def samestore(self, other: object) -> bool:
        if not isinstance(other, ObjectStoragePath):
            return False
        return (self.protocol, self.conn_id) == (other.protocol, other.conn_id)

    def samefile(self, other_path: object) -> bool:
        return isinstance(other_path, ObjectStoragePath) and self == other_path

    def copy(self, dst: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        target = _as_path(dst)
        if self._shares_filesystem(target):
            whole, one = self.fs.copy, self.fs.cp_file
        elif self.protocol in LOCAL:
            whole, one = target.fs.put, target.fs.put_file
        elif target.protocol in LOCAL:
            whole, one = self.fs.get, self.fs.get_file
        else:
            for source, copy in self._copies_in(target):
                with source.open("rb") as reader, copy.open("wb") as writer:
                    shutil.copyfileobj(reader, writer, 8 * 1024 * 1024)
            return
        if not self._passes_for_pattern():
            whole(self.path, target.path, recursive=recursive, **kwargs)
            return
        top = target / self.name if target.is_dir() else target
        own = self.fs.info(self.path)["name"].rstrip(self.sep)
        for name in self._files(recursive):
            copy = top / name.removeprefix(own).lstrip(self.sep)
            if copy.protocol in LOCAL:
                copy.parent.mkdir(parents=True, exist_ok=True)
            one(name, copy.path, **kwargs)

    def _passes_for_pattern(self) -> bool:
        """For `a[1].csv`, fsspec would copy or delete `a1.csv`."""
        return has_magic(self.path) and self.exists()

    def _files(self, recursive: bool) -> list[str]:
        names = self.fs.find(self.path) if recursive or self.is_file() else []
        # S3's console marks a folder with an empty object.
        return [name for name in names if not name.endswith(self.sep)]

    def _remove(self, recursive: bool) -> None:
        if self.protocol in LOCAL or not self._passes_for_pattern():
            self.fs.rm(self.path, recursive=recursive)
        else:
            for name in self._files(recursive):
                self.fs.rm_file(name)

    def unlink(self, missing_ok: bool = False) -> None:
        if self._passes_for_pattern():
            self._remove(recursive=False)
        else:
            super().unlink(missing_ok)

    def rmdir(self, **kwargs: Any) -> None:  # type: ignore[override]
        if self.protocol in LOCAL or not (self._passes_for_pattern() and self.is_dir()):
            super().rmdir(**kwargs)
        elif kwargs.get("recursive", True):
            self._remove(recursive=True)
        else:
            raise OSError(f"The folder {self} is not empty. Give recursive=True to delete what it holds.")

    def _copies_in(self, target: ObjectStoragePath) -> Iterator[tuple[ObjectStoragePath, ObjectStoragePath]]:
        """As in Airflow, an object that goes into a folder of another store keeps its whole key."""
        if not self.is_dir():
            yield self, target / self.key if target.is_dir() else target
        elif target.is_file():
            raise ValueError(f"{self} is a folder and {target} is a file. Copy it to a folder.")
        else:
            for source in map(self.with_segments, self._files(recursive=True)):
                yield source, target / source.key

    def move(self, path: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        target = _as_path(path)
        if not self._shares_filesystem(target):
            if self.fs.protocol == target.fs.protocol and self._would_replace_itself(target):
                raise ValueError(f"{self} and {target} look like one object, which moving would delete.")
        elif target.path in (self.path, self.parent.path):
            return
        elif target.path.startswith(self.path.rstrip(self.sep) + self.sep):
            raise ValueError(f"{self} cannot be moved into itself.")
        # fsspec's `mv` fails on a bucket's folders, which are not objects.
        elif self.protocol in LOCAL or not ((recursive and self.fs.async_impl) or self._passes_for_pattern()):
            self.fs.mv(self.path, target.path, recursive=recursive, **kwargs)
            return
        self.copy(target, recursive, **kwargs)
        self._remove(recursive)

    def _would_replace_itself(self, target: ObjectStoragePath) -> bool:
        """Two connections may lead to the same bucket."""
        pairs = self._copies_in(target)
        return any(
            one.path == other.path and other.exists() and one.ukey() == other.ukey() for one, other in pairs
        )

    def copy_into(self, target_dir: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        self.copy(self._inside(target_dir), recursive, **kwargs)

    def move_into(self, target_dir: Any, recursive: bool = False, **kwargs: Any) -> None:  # type: ignore[override]
        self.move(self._inside(target_dir), recursive, **kwargs)

    def rename(self, target: Any, **kwargs: Any) -> Self:
        renamed: Self = self._beside(target)
        if not self._shares_filesystem(renamed):
            raise ValueError(f"{self} and {renamed} are in different stores. Use move().")
        self.move(renamed, **{"recursive": self.is_dir()} | kwargs)
        return renamed

    def replace(self, target: Any) -> Self:
        return self.rename(target)

    def _inside(self, folder: Any) -> ObjectStoragePath:
        if not (path := _as_path(folder)).is_dir():
            raise NotADirectoryError(f"{path} is not a folder.")
        return path / self.name

    def _beside(self, other: Any) -> Any:
        """Text that names no connection means this path's store. A relative name is in this path's folder."""
        if isinstance(other, ObjectStoragePath):
            return other
        if self.protocol and "://" not in str(other):
            is_whole = str(other).startswith((self.sep, f"{self.bucket}{self.sep}"))
            return self.with_segments(str(other)) if is_whole else self.parent / other
        return type(self)(other, conn_id=self.conn_id, **self.storage_options)

    def _shares_filesystem(self, other: ObjectStoragePath) -> bool:
        return (self.protocol in LOCAL and other.protocol in LOCAL) or self.store is other.store

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": dict(self.storage_options)}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        if version > cls.__version__:
            raise ValueError(f"The path was stored in version {version}, and this is {cls.__version__}.")
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    def with_text(self, text: str) -> Self:
        return type(self)(text, conn_id=self.conn_id, **self.storage_options)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.deserialize, (self.serialize(), self.__version__)

    def __fspath__(self) -> str:
        if self.protocol in LOCAL:
            return self.path
        if airflow2.has_meaning():
            return str(self)
        raise TypeError(f"{self} is not a local file. Call its open(), and pass that on.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        text = str(self.__wrapped__)
        return text.replace("://", f"://{self.conn_id}@", 1) if self.conn_id else text


def _unwrapped(path: Any) -> Any:
    return path.__wrapped__ if isinstance(path, ProxyUPath) else path


def _as_path(path: Any) -> ObjectStoragePath:
    return path if isinstance(path, ObjectStoragePath) else ObjectStoragePath(path)
