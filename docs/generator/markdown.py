"""Turning the code's text into Markdown that GitHub shows as it was written."""

import re
from collections.abc import Iterable, Sequence

_SPAN = re.compile(r"(`[^`]+`)")
# An underscore inside a word is no mark. GitHub reads what is between two dollars as a formula.
_MARK = re.compile(r"[\\<*\[$~&]|(?<![^\W_])_|_(?![^\W_])|^[#>+-]")


def code(text: object) -> str:
    return f"`{text}`"


def codes(texts: Iterable[object]) -> str:
    return ", ".join(map(code, texts))


def prose(text: str) -> str:
    """Put the text on one line, and escape all but its `code`."""
    parts = _SPAN.split(" ".join(text.split()))
    return "".join(part if index % 2 else _MARK.sub(r"\\\g<0>", part) for index, part in enumerate(parts))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already. A bar would end a cell even inside `code`, so it is escaped here."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
