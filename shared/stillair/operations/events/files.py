"""Reading a file of events, one JSON object a line. All of it is checked before any is sent."""

import json
import re
from typing import BinaryIO, NamedTuple

from stillair import exact_json, limits
from stillair.errors import LimitError
from stillair.events.bodies import BadEventError, EventBody

# Not `str.splitlines`, which also splits at characters that a JSON string may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")


class Line(NamedTuple):
    # The file and the line's number, for messages.
    place: str
    asset: str
    id: str
    body: str


def read_events(file: BinaryIO, name: str, id_prefix: str) -> list[Line]:
    """An event with no id gets `id_prefix` and its number among the file's events."""
    lines = enumerate(_LINE_END.split(_text_of(file, name)), 1)
    texts = [(number, text) for number, text in lines if text.strip()]
    if len(texts) > limits.EVENTS_PER_FILE:
        raise LimitError(
            f"{name} has {len(texts):,} events; the limit is {limits.EVENTS_PER_FILE:,}. Split it."
        )
    events: list[Line] = []
    first_with_id: dict[str, Line] = {}
    for count, (number, text) in enumerate(texts, 1):
        line = _read_line(f"{name}, line {number}", text, f"{id_prefix}-{count}")
        check_repeat(line, first_with_id.setdefault(line.id, line))
        events.append(line)
    return events


def check_repeat(line: Line, first: Line) -> None:
    """`first` is the earliest with the same id."""
    if first.body != line.body and json.loads(first.body) != json.loads(line.body):
        raise BadEventError(
            f"{line.place}: the id {line.id!r} is that of another event ({first.place}), so only one "
            "of them would count. Give each its own, or none."
        )


def _text_of(file: BinaryIO, name: str) -> str:
    content = file.read(limits.INPUT_BYTES + 1)
    if len(content) > limits.INPUT_BYTES:
        raise LimitError(f"{name} is over {limits.INPUT_BYTES // 2**20} MB. Split it.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        number = len((error.object[: error.start] + b".").splitlines())
        raise BadEventError(f"{name}, line {number}: this is not UTF-8. Save the file as UTF-8.") from None


def _read_line(place: str, text: str, default_id: str) -> Line:
    try:
        event = EventBody.from_fields(exact_json.read(text))
        event.id = event.id or default_id
        return Line(place, event.asset, event.id, event.to_body())
    except BadEventError as error:
        raise BadEventError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise BadEventError(
            f"{place}: this is not JSON ({cause}). Write one whole object on each line, in UTF-8, with no "
            "commas between them."
        ) from None
