"""Which values are secret, and hiding them in text, in a stream of output and in botocore's log.

A secret that was cut short is found if five characters are left. One that is wrapped after its first one or
two characters may show those. `airflow` and `false` are never masked.
"""

import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from stillair.secrets.spellings import Skeleton, in_base64, spellings, without_half_escape

MASK = "***"
# What `limits.shorten` ends with. An error is shortened before it is masked, perhaps inside a secret.
CUT = "…"
# pandas, pydantic and reprlib shorten a value with dots.
_CUTS = re.compile(rf"{CUT}|\.\.\.")
# Hiding anything shorter, or one of these words, would make a log unreadable.
SHORTEST_SECRET = 5
# Neighbouring words do not spell a secret of this length by chance.
LONG_WORD = 12
# This is deeper than may be stored, and well within Python's stack. A refused message may be deeper.
DEEPEST_SHOWN = 100
TRIVIAL = frozenset({"airflow", "false"})
# A name that contains one of these holds a secret, as in Airflow.
SENSITIVE_WORDS = (
    "access_key",
    "api_key",
    "apikey",
    "auth_header",
    "authorization",
    "bearer",
    "connection_string",
    "dsn",
    "keyfile_dict",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "proxies",
    "proxy",
    "secret",
    "service_account",
    "service_key",
    "token",
    "webhook_url",
)
DEFAULT_SENSITIVE_FIELDS = frozenset({*SENSITIVE_WORDS, "access_token"})


# The secret part of a webhook of Slack, DingTalk or Sentry, wherever the code that printed it had it from.
WEBHOOK = re.compile(
    r"(?:hooks\.slack(?:-gov)?\.com/\w+/|/services/(?=T\w+/B))([\w/-]+)"
    r"|\baccess_token=([\w.%-]+)"
    r"|://([0-9a-f]{32}(?::[0-9a-f]{32})?)@"
)
URI_PASSWORD = re.compile(r"(://[^\s/@:]{0,256}:)[^\s/@]{1,256}(?=@)")
_QUERY_FIELD = re.compile(r"([?&][\w.-]{1,100}=)[^\s&#?\"'\\]+")
_SEPARATORS = re.compile(r"\W+")
_TWO_WORDS = re.compile(r"\w \w")
_REST_OF_LINE = re.compile(r"\S.*")

Span = tuple[int, int]
_is_asking = ContextVar("is_asking", default=False)
# How far a secret can reach. Secrets Manager holds no longer one.
REACH = 64 * 1024
# A line is held back if it ends with so much of a secret's start. With less, many lines would be late.
HELD_FROM = 3


def is_sensitive(name: object) -> bool:
    # Headers write "X-Api-Key", and Spark "fs.s3a.access.key".
    lowered = _SEPARATORS.sub("_", str(name).lower())
    return any(word in lowered for word in SENSITIVE_WORDS)


def secrets_in(value: object, is_secret: bool) -> Iterator[str]:
    """The value if it is secret, and whatever is under a sensitive key in it, JSON text included."""
    pending = [(value, is_secret)]
    seen: dict[tuple[int, bool], object] = {}
    while pending:
        item, hidden = pending.pop()
        if (id(item), hidden) in seen:
            continue
        # The item is kept alive, so that its id is not used again.
        seen[id(item), hidden] = item
        if isinstance(item, Mapping):
            pending += [(child, hidden or is_sensitive(key)) for key, child in item.items()]
        elif isinstance(item, list | tuple | set | frozenset):
            pending += [(child, hidden) for child in item]
        elif item is not None and not isinstance(item, bool):
            text = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
            if hidden:
                yield text
            pending.append((json_inside(text), hidden))


def redacted(value: Any, name: str = "", depth: int = 0) -> Any:
    """A JSON value with all that is under a sensitive name hidden, in JSON text too."""
    if (is_sensitive(name) and value is not None) or depth > DEEPEST_SHOWN:
        return MASK
    if isinstance(value, dict):
        return {key: redacted(child, key, depth + 1) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(child, depth=depth + 1) for child in value]
    if not isinstance(value, str):
        return value
    inside = json_inside(value)
    if inside is not None and (hidden := redacted(inside, depth=depth + 1)) != inside:
        return json.dumps(hidden, ensure_ascii=False)
    return masked(value)


def redacted_message(text: str) -> str:
    """In a message that is not JSON, there is no telling where a secret's value ends."""
    return MASK if json_inside(text) is None and is_sensitive(text) else str(redacted(text))


def masked(text: str) -> str:
    """Hides the secrets that are known by their look: a URI's password or token, and a webhook's."""
    text = _QUERY_FIELD.sub(lambda field: field[1] + MASK if is_sensitive(field[1]) else field[0], text)
    return Masker().mask(URI_PASSWORD.sub(rf"\1{MASK}", text))


def json_inside(text: str) -> object:
    """The object, array or string that the text is the JSON of, or None."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class Masker:
    """Replaces each secret that it has been told of, and each webhook's, with `***`.

    It looks for the usual spellings in the text itself, and for their skeletons in the text's skeleton,
    which finds a secret that was wrapped over lines or escaped in some other way.
    """

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._spellings: set[str] = set()
        self._skeletons: set[str] = set()
        # These are not looked for across words, or "admin" would be found in "bad mind".
        self._short_words: set[str] = set()

    def add(self, value: str) -> None:
        if value in self._values:
            return
        self._values.add(value)
        # Code may print any one line of a secret.
        parts = set(filter(_is_worth_hiding, {value.strip(), *map(str.strip, value.splitlines())}))
        written = {spelling for part in parts for spelling in spellings(part)}
        if parts:
            written |= in_base64(value.strip())
        self._spellings |= written
        skeletons = {Skeleton(each).text for each in written}
        self._skeletons.update(filter(_is_worth_hiding, skeletons))
        if len(value) < LONG_WORD and value.isalnum():
            self._short_words |= skeletons

    def mask(self, text: str) -> str:
        return hide(text, self.spans(text))

    def mask_json(self, value: Any) -> Any:
        """Masks in keys and numbers too."""
        if isinstance(value, dict):
            return {self.mask(key): self.mask_json(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(self.mask_json, value))
        hidden = self.mask(text := str(value))
        return value if hidden == text else hidden

    def spans(self, text: str) -> list[Span]:
        """Finds where the secrets are. That takes a few passes over the text for each spelling."""
        spans = [found.span(found.lastindex or 0) for found in WEBHOOK.finditer(text)]
        spans += [span for _, span in _occurrences(self._spellings, text)]
        if self._skeletons:
            skeleton = Skeleton(text)
            for pattern, found in _occurrences(self._skeletons, skeleton.text):
                span = skeleton.span(*found)
                if pattern not in self._short_words or not _TWO_WORDS.search(text, *span):
                    spans.append(span)
        return spans

    def unfinished(self, text: str) -> tuple[int, int]:
        """If the text may end inside a secret, returns where that began and how much of it has come."""
        start, length = len(text), 0
        for skeleton in map(Skeleton, {text, without_half_escape(text)} if self._skeletons else ()):
            end = len(skeleton.text)
            if longest := max(_overlap(each[:-1], skeleton.text, 0, end, 1) for each in self._skeletons):
                start, length = min(start, skeleton.span(end - longest, end)[0]), max(length, longest)
        return start, length


def hide(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """Returns `text[start:end]`, masked. Spans that overlap become one mask on each line that they cover."""
    end = len(text) if end is None else end
    merged: list[list[int]] = []
    for first, last in sorted((max(first, start), min(last, end)) for first, last in spans):
        if merged and first < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], last)
        elif first < last:
            merged.append([first, last])
    pieces = []
    for first, last in merged:
        pieces += [text[start:first], _REST_OF_LINE.sub(MASK, text[first:last])]
        start = last
    return "".join(pieces) + text[start:end]


def _is_worth_hiding(text: str) -> bool:
    return len(text) >= SHORTEST_SECRET and text.lower() not in TRIVIAL


def _occurrences(patterns: Iterable[str], text: str) -> Iterator[tuple[str, Span]]:
    """Finds each pattern whole, its start before a cut, and its end after a cut."""
    backwards = text[::-1] if _CUTS.search(text) else ""
    for pattern in patterns:
        end = 0
        while (start := text.find(pattern, end)) >= 0:
            end = start + len(pattern)
            yield pattern, (start, end)
        if backwards:
            for span in _before_cuts(pattern, text):
                yield pattern, span
            for start, end in _before_cuts(pattern[::-1], backwards):
                yield pattern, (len(text) - end, len(text) - start)


def _before_cuts(pattern: str, text: str) -> Iterator[Span]:
    head, end = pattern[:SHORTEST_SECRET], 0
    while (start := text.find(head, end)) >= 0 and (cut := _CUTS.search(text, start + len(head))):
        end = cut.start()
        if length := _overlap(pattern, text, start, end, SHORTEST_SECRET):
            yield end - length, end


def _overlap(pattern: str, text: str, start: int, end: int, shortest: int) -> int:
    """The length of the longest start of the pattern that `text[start:end]` ends with."""
    head = pattern[:shortest]
    start = text.find(head, max(start, end - len(pattern)), end)
    while start >= 0 and not pattern.startswith(text[start:end]):
        start = text.find(head, start + 1, end)
    return end - start if start >= 0 else 0


@contextmanager
def bodies_unlogged() -> Iterator[None]:
    """At DEBUG, botocore logs each request and answer, before anything knows to mask it."""
    # The filter stays: taking one off while another thread logs can make that thread pass over its own.
    for part in ("endpoint", "parsers"):
        logging.getLogger(f"botocore.{part}").addFilter(_is_logged)
    before = _is_asking.set(True)
    try:
        yield
    finally:
        _is_asking.reset(before)


def _is_logged(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _is_asking.get()


class MaskedStream:
    def __init__(self, masker: Masker, before: str = "") -> None:
        """`before` is not given out, but a secret may begin in it."""
        self._masker = masker
        self._text = before
        self._given = len(before)

    @property
    def held(self) -> str:
        return self._text[self._given :]

    def feed(self, more: str) -> str:
        """Returns, masked, the lines that later text cannot change. A very long line comes in parts."""
        text = self._text = self._text + more
        end = begun = self._given
        if "\n" in more:
            end = text.rindex("\n") + 1
            begun, length = self._masker.unfinished(text[:end])
            if length >= HELD_FROM:
                end = max(self._given, text.rfind("\n", 0, begun) + 1)
        if len(text) - end > 2 * REACH:
            end, begun = len(text) - REACH, 0
        return self._give(text, end, begun) if end > self._given else ""

    def finish(self) -> str:
        """Returns all that is held. A process that was killed may have stopped in the middle of a secret."""
        text = self._text
        if not self.held:
            return ""
        return self._give(text if text.endswith("\n") else text + CUT, len(text), 0)

    def _give(self, text: str, end: int, begun: int) -> str:
        spans = self._masker.spans(text)
        shown = hide(text, spans, self._given, end)
        kept_from = max(end - REACH, min(begun, end, *(first for first, last in spans if last > end)))
        self._text, self._given = self._text[kept_from:], end - kept_from
        return shown
