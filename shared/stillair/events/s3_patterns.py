"""Which of a bucket's objects are an asset's, and the partition key that each gives.

A pattern is matched one part of the key at a time, and never goes back on a choice. So no pattern or key
can make the scheduler slow.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from string import Formatter
from typing import NamedTuple

from stillair import limits
from stillair.documents import Document
from stillair.errors import DefinitionError

ANY_FOLDERS = "**"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WIDTH = re.compile(r"[1-9][0-9]?")
_PADDING = re.compile(r"0[1-9]")


class _Piece(NamedTuple):
    """Literal text, and the field that follows it."""

    text: str
    name: str | None
    spec: str


def _pieces(what: str, source: str) -> Iterator[_Piece]:
    fix = "Write a field as {name}, and a brace itself as {{ or }}."
    try:
        parsed = list(Formatter().parse(source))
    except ValueError:
        raise DefinitionError(f"The {what} has a brace with no partner in {source!r}. {fix}") from None
    for text, name, spec, conversion in parsed:
        if name is not None and (conversion or not _NAME.fullmatch(name)):
            raise DefinitionError(f"The {what} has a field with no plain name in {source!r}. {fix}")
        yield _Piece(text, name, spec or "")


class _Part(NamedTuple):
    """The part of a pattern that lies between two slashes."""

    source: str
    expression: re.Pattern[str]


def _compile(source: str) -> _Part:
    # A part is made of runs of a fixed length, with one gap of any length between each two.
    runs, gaps = [""], []
    for text, name, width in _pieces("pattern", source):
        first, *after_stars = map(re.escape, text.split("*"))
        runs[-1] += first
        runs += after_stars
        gaps += [".*?"] * len(after_stars)
        if width and not _WIDTH.fullmatch(width):
            raise DefinitionError(
                f"The pattern's field {name!r} cannot take {width!r}. After the colon, give its number of "
                f"characters, from 1 to 99, such as {{{name}:2}}."
            )
        if width:
            runs[-1] += f"(?P<{name}>.{{{width}}})"
        elif name:
            gaps.append(f"(?P<{name}>.+?)")
            runs.append("")
    if not all(runs[1:-1]):
        raise DefinitionError(
            f"In the pattern's {source!r}, nothing says where one field or * ends and the next begins. "
            "Put text between them, or give a width such as {year:4}. For any folders, ** stands alone "
            "between slashes."
        )
    # The earliest place for a run never rules a match out, so each group but the last can be atomic.
    steps = [gap + run for gap, run in zip(gaps, runs[1:], strict=True)]
    expression = runs[0] + "".join(f"(?>{step})" for step in steps[:-1]) + "".join(steps[-1:])
    return _Part(source, re.compile(expression, re.DOTALL))


class KeyPattern:
    def __init__(self, source: str) -> None:
        sources = source.split("/")
        self.names = [name for each in sources for _, name, _ in _pieces("pattern", each) if name]
        if twice := [name for name in self.names if self.names.count(name) > 1]:
            raise DefinitionError(f"The pattern has the field {twice[0]!r} twice. Write * for one of them.")
        if sources.count(ANY_FOLDERS) > 1:
            raise DefinitionError("The pattern has ** twice. Keep one, and write * for a single folder.")
        if sources[-1] == ANY_FOLDERS:
            sources.append("*")
        self._any_folders_at = sources.index(ANY_FOLDERS) if ANY_FOLDERS in sources else None
        self._parts = [_compile(each) for each in sources if each != ANY_FOLDERS]

    def match(self, key: str) -> dict[str, str] | None:
        """Return the fields' values, or None if the key does not match."""
        texts = self._texts(key)
        if len(texts) != len(self._parts) or key.endswith("/"):
            return None
        values: dict[str, str] = {}
        for part, text in zip(self._parts, texts, strict=True):
            if not (found := part.expression.fullmatch(text)):
                return None
            values |= found.groupdict()
        return values

    def difference(self, key: str) -> tuple[int, str]:
        """For a key that does not match, return how many of its parts do, and what is wrong after them."""
        texts = self._texts(key)
        if key.endswith("/"):
            return 0, "the key is a folder's marker"
        for place, (part, text) in enumerate(zip(self._parts, texts, strict=False)):
            if not part.expression.fullmatch(text):
                return place, f"{text!r} is not {part.source!r}"
        if len(texts) < len(self._parts):
            return len(texts), f"the key ends before {self._parts[len(texts)].source!r}"
        return len(self._parts), f"the key goes on with {texts[len(self._parts)]!r}"

    def _texts(self, key: str) -> list[str]:
        """The key's parts, without those that ** takes."""
        texts, at = key.split("/"), self._any_folders_at
        if at is not None:
            del texts[at : at + max(0, len(texts) - len(self._parts))]
        return texts


class KeyTemplate:
    def __init__(self, source: str) -> None:
        self._pieces = list(_pieces("partition_key", source))
        self.names = [name for _, name, _ in self._pieces if name]
        for _, name, padding in self._pieces:
            if padding and not _PADDING.fullmatch(padding):
                raise DefinitionError(
                    f"The partition_key's field {name!r} cannot take {padding!r}. After the colon there can "
                    f"only be a width to fill with zeros, such as {{{name}:02}}."
                )

    def fill(self, values: dict[str, str]) -> str:
        return "".join(
            text + (values[name].rjust(int(padding or 0), "0") if name else "")
            for text, name, padding in self._pieces
        )


class SerializedS3Watcher(Document):
    """An `S3Watcher`. It is stored apart from its asset, since every event holds a copy of the asset."""

    asset: str
    bucket: str
    pattern: str
    partition_key: str | None = None

    @property
    def address(self) -> str:
        return f"s3://{self.bucket}/{self.pattern}"

    @cached_property
    def key_pattern(self) -> KeyPattern:
        return KeyPattern(self.pattern)

    def watches(self, object_key: str) -> bool:
        # Most of a bucket's patterns are ruled out by how they begin, without being compiled.
        beginning = re.split(r"[{}*]", self.pattern, maxsplit=1)[0]
        return object_key.startswith(beginning) and self.key_pattern.match(object_key) is not None

    def partition_key_of(self, object_key: str) -> str | None:
        """Call this only for an object that `watches` accepts."""
        if self.partition_key is None:
            return None
        key = KeyTemplate(self.partition_key).fill(self.key_pattern.match(object_key) or {})
        limits.check_id("partition key", key)
        return key
