"""A document's values, each of which knows where it is written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from stillair.errors import DefinitionError
from stillair.folders.reports import Problem
from stillair.limits import shorten
from stillair.secrets.masking import MASK, is_sensitive

# The keys under these are ids, so a task called `refresh_token` holds no secret.
_HOLDERS = ("tasks", "task_groups")


@dataclass(eq=False, repr=False, slots=True)
class Node:
    file: str
    # In a mapping this is the line of the value's key.
    line: int
    parent: Node | None = None
    key: str | int = ""
    # A mapping has `entries`, a list has `items`, and anything else has the `text` that was written.
    entries: dict[str, Node] | None = None
    items: list[Node] | None = None
    text: str | None = None
    value: object = None
    # These are the offsets of `text` in the file. An alias has its anchor's.
    span: tuple[int, int] = (0, 0)

    @property
    def path(self) -> list[str | int]:
        return [*self.parent.path, self.key] if self.parent else []

    @property
    def field(self) -> str:
        steps = (f"[{key}]" if isinstance(key, int) else f".{shorten(key, 80)}" for key in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def is_null(self) -> bool:
        return self.text is not None and self.value is None

    @property
    def is_sensitive(self) -> bool:
        """Whether the value is under a key that names a secret. Ids and types are never secrets."""
        path = self.path
        keys = [key for before, key in pairwise(path) if before not in _HOLDERS]
        keys += [key for key in path[:1] if str(key).startswith("x-")]
        # A container's variables are written as {name: ..., value: ...}.
        if self.parent and self.key in ("value", "Value"):
            keys += [name.text or "" for name in map(self.parent.get, ("name", "Name")) if name]
        is_name = self.key == "__type__" or str(self.key).endswith("conn_id")
        return any(map(is_sensitive, keys)) and not is_name

    @property
    def children(self) -> list[Node]:
        return list(self.entries.values()) if self.entries else self.items or []

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def get(self, key: str) -> Node | None:
        """The value under a key. A null counts as missing."""
        found = (self.entries or {}).get(key)
        return None if found is None or found.is_null else found

    def as_mapping(self) -> dict[str, Node]:
        if self.entries is None and not self.is_null:
            raise self.unexpected("a mapping of keys to values")
        return dict(self.entries or {})

    def as_list(self) -> list[Node]:
        """One value counts as a list of one."""
        return [] if self.is_null else [self] if self.items is None else self.items

    def as_text(self) -> str:
        """The value as it is written, so that `no` and `007` are names."""
        if self.text is None or self.is_null:
            raise self.unexpected("text")
        return self.text

    def over(self, defaults: Node | None) -> Node:
        """Mappings are merged at every depth. One with `__type__` or the like is replaced whole."""
        if defaults is None or self.entries is None or defaults.entries is None:
            return self
        if any(key.startswith("__") for key in (*self.entries, *defaults.entries)):
            return self
        merged = {key: each.over(defaults.entries.get(key)) for key, each in self.entries.items()}
        return replace(self, entries=defaults.entries | merged)

    def unexpected(self, wanted: str) -> DocumentError:
        text = MASK if self.is_sensitive else repr(self.text)
        found = "a list" if self.items is not None else "a mapping" if self.text is None else text
        return self.error(f"The value is {'empty' if self.is_null else shorten(found, 80)}. Give {wanted}.")

    def error(self, message: str) -> DocumentError:
        return DocumentError(message, self)

    def problem(self, message: str, file: str, dag_id: str | None = None) -> Problem:
        """A problem for the report of `file`, which may have this value from a `defaults.yml`."""
        field, is_own = self.field, self.file == file
        text = f"{field}: {message}" if field else message
        return Problem(
            file=file,
            line=self.line if is_own else None,
            message=shorten(text if is_own else f"{text} (in {self.file}, line {self.line})"),
            dag_id=dag_id,
            field=field or None,
        )


class DocumentError(DefinitionError):
    def __init__(self, message: str, node: Node) -> None:
        super().__init__(message)
        self.node = node
