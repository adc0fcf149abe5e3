"""Which values are secret, and hiding them in text."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

__all__ = [
    "MASK",
    "Masker",
    "is_sensitive",
    "json_inside",
    "masked",
    "redacted",
    "redacted_message",
    "secrets_in",
]

MASK = "***"
# What `limits.shorten` ends with. An error is shortened before it is masked, perhaps inside a secret.
CUT = "…"
# Hiding anything shorter, or one of these words, would make a log unreadable.
SHORTEST_SECRET = 5
# Well past what may be stored, and well within Python's stack. A refused message may be nested deeper.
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


# The secret part of a webhook of Slack, DingTalk or Sentry, wherever the code that printed it had it from.
WEBHOOK = re.compile(
    r"(?:hooks\.slack(?:-gov)?\.com/\w+/|/services/(?=T\w+/B))([\w/-]+)"
    r"|\baccess_token=([\w.%-]+)"
    r"|://([0-9a-f]{32}(?::[0-9a-f]{32})?)@"
)
URI_PASSWORD = re.compile(r"(://[^\s/@:]{0,256}:)[^\s/@]{1,256}(?=@)")


def is_sensitive(name: object) -> bool:
    # Headers write "X-Api-Key".
    lowered = str(name).lower().replace("-", "_")
    return any(word in lowered for word in SENSITIVE_WORDS)


def secrets_in(value: object, is_secret: bool) -> Iterator[str]:
    """The value if it is secret, and whatever is under a sensitive key in it, JSON text included."""
    pending = [(value, is_secret)]
    seen: dict[tuple[int, bool], object] = {}
    while pending:
        item, hidden = pending.pop()
        if (id(item), hidden) in seen:
            continue
        # Kept alive, so that its id is not used again.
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
    """Without the secrets that are known by their look: a URI's password, and a webhook's."""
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
    """Replaces each secret that it has been told of, and each webhook's, with `***`."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._patterns: set[str] = set()

    def add(self, value: str) -> None:
        if value in self._values:
            return
        self._values.add(value)
        # Logs are masked a line at a time, so each line of a secret is a secret.
        for part in {value.strip(), *(line.strip() for line in value.splitlines())}:
            if len(part) >= SHORTEST_SECRET and part.lower() not in TRIVIAL:
                self._patterns |= _spellings(part)

    def mask(self, text: str) -> str:
        """One pass over the text for each spelling. Secrets that overlap become one mask."""
        spans = [span for pattern in self._patterns if pattern in text for span in _spans(pattern, text)]
        spans += [found.span(found.lastindex or 0) for found in WEBHOOK.finditer(text)]
        if CUT in text:
            spans += [span for pattern in self._patterns for span in _cut_spans(pattern, text)]
        pieces, position = [], 0
        for start, end in sorted(spans):
            if start >= position:
                pieces += [text[position:start], MASK]
            position = max(position, end)
        return "".join(pieces) + text[position:]

    def mask_json(self, value: Any) -> Any:
        """In keys and numbers too."""
        if isinstance(value, dict):
            return {self.mask(key): self.mask_json(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(self.mask_json, value))
        hidden = self.mask(text := str(value))
        return value if hidden == text else hidden


def _spans(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := text.find(pattern, end)) >= 0:
        end = start + len(pattern)
        yield start, end


def _cut_spans(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the start of the pattern runs up to a cut."""
    head, end = pattern[:SHORTEST_SECRET], 0
    while (start := text.find(head, end)) >= 0 and (end := text.find(CUT, start + len(head))) >= 0:
        start = text.find(head, max(start, end - len(pattern)), end)
        while start >= 0 and not pattern.startswith(text[start:end]):
            start = text.find(head, start + 1, end)
        if start >= 0:
            yield start, end


def _spellings(secret: str) -> set[str]:
    """Escaped up to twice, as in the repr of a dict that holds JSON text, and quoted for a URL or a shell."""
    once = _escaped(secret)
    return {
        *(twice for text in once for twice in _escaped(text)),
        *(quote_plus(text, errors="replace") for text in once),
        *(quote(secret, safe, errors="replace") for safe in ("", "/")),
        *([shlex.quote(secret)[1:-1], secret.replace("'", "'\\''")] if "'" in secret else []),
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
