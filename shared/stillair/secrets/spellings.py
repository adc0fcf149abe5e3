"""The ways in which a secret gets written, and the skeleton that most of them have in common."""

import base64
import html
import json
import re
import shlex
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from urllib.parse import quote, quote_plus

# The first characters of an escape, at the end of a line that was wrapped or cut inside it.
_HALF_ESCAPE = re.compile(r"""(?:%[0-9a-fA-F]?|&#?\w{0,6}|\\[xuU0-3][0-9a-fA-F]{0,7})[\s'"\\]{0,9}\Z""")


def spellings(secret: str) -> set[str]:
    """Returns the secret escaped up to twice, as in the repr of JSON text, and quoted for URLs and shells."""
    once = _escaped(secret)
    quotes = (shlex.quote(secret)[1:-1], secret.replace("'", "'\\''"), secret.replace("'", "''"))
    return {
        *(twice for text in once for twice in _escaped(text)),
        *(quote_plus(text, errors="replace") for text in once),
        *(quote(secret, safe, errors="replace") for safe in ("", "/")),
        *(quotes if "'" in secret else ()),
    }


def _escaped(text: str) -> set[str]:
    return {
        text,
        repr(text)[1:-1],
        # As part of a longer string that has both kinds of quotation mark.
        repr(f'"{text}')[2:-1],
        repr(text.encode(errors="replace"))[2:-1],
        ascii(text)[1:-1],
        json.dumps(text)[1:-1],
        json.dumps(text, ensure_ascii=False)[1:-1],
    }


def in_base64(secret: str) -> set[str]:
    """The characters that the secret alone decides, wherever it starts in what is encoded."""
    content = secret.encode(errors="replace")
    return {
        encode(bytes(before) + content).decode()[(before * 8 + 5) // 6 : (before + len(content)) * 8 // 6]
        for before in range(3)
        for encode in (base64.b64encode, base64.urlsafe_b64encode)
    }


def without_half_escape(text: str) -> str:
    found = _HALF_ESCAPE.search(text, max(0, len(text) - 20))
    return text[: found.start()] if found else text


def _from_percent_or_html(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else html.unescape(f"&{found[2]};")


def _from_backslashes(found: re.Match[str]) -> str:
    if found[1]:
        return chr(int(found[1][1:], 16))
    return chr(int(found[2], 8)) if found[2] else ""


_Replacement = Callable[[re.Match[str]], str] | None
# The steps apply in order, and drop what has no replacement. None reads a character more than a few times.
_STEPS: list[tuple[re.Pattern[str], _Replacement]] = [
    # Terminal colours are dropped.
    (re.compile(r"\x1b\[[0-9;]{0,40}m"), None),
    # The level before each line of a program's output that a hook logs.
    (re.compile(r"\n(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) "), lambda _: "\n"),
    # Where pprint or YAML goes on to the next line.
    (re.compile(r"""['"]\r?\n[ |]*+b?['"]|\\\r?\n *+"""), None),
    # The same for bytes, once the lines have been joined or escaped.
    (re.compile(r"""['"](?:\s|\\++n)++b(?=\\*+['"])"""), lambda _: "'"),
    (
        re.compile(r"%(?:25)*([0-9a-fA-F]{2})|&(?:amp;)*(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});"),
        _from_percent_or_html,
    ),
    # Any number of backslashes matches, so it does not matter how often the text was escaped.
    (
        re.compile(
            r"\\++(?:(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5})|([0-3][0-7]{2})|[0abefnrtvELNP_])?"
        ),
        _from_backslashes,
    ),
    # A space is + in a URL, and bars stand before the lines of an exception group or a table.
    (re.compile(r"""[\s\x00-\x1f'"\\+|│]+"""), None),
]


class _Step:
    def __init__(self, source: str, pattern: re.Pattern[str], replacement: _Replacement) -> None:
        self._source, self._pattern, self._replacement = source, pattern, replacement
        self.text = pattern.sub(replacement or "", source)

    @cached_property
    def _stretches(self) -> tuple[list[int], list[int]]:
        """Where each stretch starts, in the text and in the source. Only a found secret needs this."""
        starts, origins = [0], [0]
        for found in self._pattern.finditer(self._source):
            at = starts[-1] + found.start() - origins[-1]
            starts.append(at + (len(self._replacement(found)) if self._replacement else 0))
            origins.append(found.end())
        return starts, origins

    def origin(self, position: int) -> int:
        starts, origins = self._stretches
        stretch = bisect_right(starts, position) - 1
        return origins[stretch] + position - starts[stretch]

    def span(self, start: int, end: int) -> tuple[int, int]:
        last = self.origin(end - 1)
        replaced = self._pattern.match(self._source, last)
        return self.origin(start), replaced.end() if replaced else last + 1


class Skeleton:
    """A text with its escapes undone, and without its white space, quotation marks and line wrapping."""

    def __init__(self, source: str) -> None:
        self._steps: list[_Step] = []
        self.text = source
        for pattern, replacement in _STEPS:
            step = _Step(self.text, pattern, replacement)
            if step.text != self.text:
                self._steps.append(step)
                self.text = step.text

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a part of the skeleton is in the source."""
        for step in reversed(self._steps):
            start, end = step.span(start, end)
        return start, end
