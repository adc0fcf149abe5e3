"""The filesystem behind a path: one that code attached, a provider's for a connection, or fsspec's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar

import fsspec
from fsspec import AbstractFileSystem
from fsspec.registry import known_implementations
from fsspec.utils import tokenize

from stillair.providers import PREFIX
from stillair.sdk import airflow2
from stillair.sdk.class_paths import path_of
from stillair.sdk.loading.providers import ProvidersManager
from stillair.sdk.serializing.classes import allowed_class

Properties = dict[str, str]

LOCAL = ("", "file", "local")
_REQUIREMENTS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), f"{PREFIX}amazon[s3fs]"),
    **dict.fromkeys(("gs", "gcs"), f"{PREFIX}google"),
    **dict.fromkeys(("abfs", "abfss", "adl"), f"{PREFIX}microsoft-azure"),
    **dict.fromkeys(("sftp", "ssh"), f"{PREFIX}sftp[sshfs]"),
}
_stores: dict[str, ObjectStore] = {}


def has_fs(scheme: str) -> bool:
    return scheme in LOCAL or _from_provider(scheme) is not None


def get_fs(
    scheme: str, conn_id: str | None = None, storage_options: Mapping[str, Any] | None = None
) -> AbstractFileSystem:
    options = dict(storage_options or {})
    if scheme in LOCAL:
        return fsspec.filesystem("file", **options)
    # As in Airflow 3, the options of a path with no connection are those of fsspec's class.
    is_plain = not conn_id and not airflow2.has_meaning() and scheme in fsspec.available_protocols()
    try:
        if not is_plain and (make := _from_provider(scheme)):
            return make(conn_id, options) if options else make(conn_id)
        if not conn_id and scheme in fsspec.available_protocols():
            return fsspec.filesystem(scheme, **options)
    except ImportError as error:
        raise ImportError(f"A library for {scheme}:// paths is missing. {_advice(scheme)}") from error
    using = f" with the connection {conn_id!r}" if conn_id else ""
    raise ValueError(f"No installed provider opens {scheme}:// paths{using}. {_advice(scheme)}")


def _advice(scheme: str) -> str:
    if scheme in _REQUIREMENTS:
        return f"Add {_REQUIREMENTS[scheme]} to the project's requirements."
    return "Add the package that has that filesystem to the project's requirements, or attach() one."


def _from_provider(scheme: str) -> Callable[..., AbstractFileSystem] | None:
    """Only its module knows a filesystem's schemes. The likely one is first, to spare importing others."""
    likely = _REQUIREMENTS.get(scheme, "").partition("[")[0]
    providers = ProvidersManager().providers
    for package in [likely] if likely in providers else providers:
        for name in providers[package].data.get("filesystems", []):
            try:
                module = import_module(name)
            except ImportError:
                if package == likely:
                    raise
                continue
            if scheme in module.schemes:
                make: Callable[..., AbstractFileSystem] = module.get_fs
                return make
    return None


class ObjectStore:
    """A filesystem that is made when it is first used, so that loading a DAG file reads no connection."""

    __version__: ClassVar[int] = 1

    def __init__(
        self,
        protocol: str,
        conn_id: str | None,
        fs: AbstractFileSystem | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.protocol, self.conn_id, self.storage_options = protocol, conn_id, storage_options
        self._given = fs

    @cached_property
    def fs(self) -> AbstractFileSystem:
        return self._given or get_fs(self.protocol, self.conn_id, self.storage_options)

    @property
    def fsid(self) -> str:
        try:
            return str(self.fs.fsid)
        except NotImplementedError:
            return f"{self.protocol}-{self.conn_id or 'env'}"

    def serialize(self) -> dict[str, Any]:
        return {
            "protocol": self.protocol,
            "conn_id": self.conn_id,
            "filesystem": path_of(type(self._given)) if self._given else None,
            "storage_options": self.storage_options,
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> ObjectStore:
        protocol, conn_id, options = data["protocol"], data["conn_id"], data["storage_options"]
        if _alias(protocol, conn_id) not in _stores and (name := data["filesystem"]):
            is_fsspecs = known_implementations.get(protocol, {}).get("class") == name
            kind = fsspec.get_filesystem_class(protocol) if is_fsspecs else allowed_class(name)
            if not (isinstance(kind, type) and issubclass(kind, AbstractFileSystem)):
                raise TypeError(f"{name} is not a filesystem of fsspec's.")
            return attach(protocol, conn_id, fs=kind(**options or {}), storage_options=options)
        return attach(protocol, conn_id, storage_options=options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStore) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash((self.protocol, self.conn_id))

    def __str__(self) -> str:
        return _alias(self.protocol, self.conn_id)


def _alias(protocol: str, conn_id: str | None) -> str:
    return f"{protocol}-{conn_id}" if conn_id else protocol


def attach(
    protocol: str | None = None,
    conn_id: str | None = None,
    alias: str | None = None,
    encryption_type: str | None = "",
    fs: AbstractFileSystem | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ObjectStore:
    """Returns the store, which is made only once. Paths with that protocol and connection use its `fs`."""
    if encryption_type:
        raise ValueError("encryption_type has no effect, here or in Airflow. Remove it.")
    if alias in _stores:
        return _stores[alias]
    if protocol is None:
        which = f"No store is attached as {alias!r}" if alias else "attach() was given no protocol or alias"
        raise ValueError(f"{which}. Give a protocol, such as 's3'.")
    name = alias or _alias(protocol, conn_id)
    if storage_options and not (alias or fs or (name in _stores and _stores[name]._given)):
        name = f"{name}-{tokenize(storage_options)}"
    if fs is not None or name not in _stores:
        _stores[name] = ObjectStore(protocol, conn_id, fs, storage_options)
    return _stores[name]
