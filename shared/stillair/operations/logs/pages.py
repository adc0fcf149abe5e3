"""A try's log in bounded pages, for a reader that keeps nothing between them but a token."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from stillair import limits
from stillair.documents import digest
from stillair.errors import NotFoundError, StillairError, ThrottledError
from stillair.operations.logs.reading import (
    ARRIVED_WITHIN,
    LATE,
    Line,
    TaskLog,
    is_end,
    is_over,
    output_among,
    search_of_try,
)
from stillair.operations.logs.search import Entry, Search
from stillair.operations.runs.reading import read_instance, read_run
from stillair.records.logs import SKEW
from stillair.records.results import STREAMS_OF_A_TRY
from stillair.store.stack import Store
from stillair.throttling import Patience

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
# What a line takes in a reply, besides its text.
BYTES_PER_LINE = 64
TOKEN_CHARACTERS = 4_096
# CloudWatch's tokens expire after a day.
SCAN_LASTS = timedelta(hours=12)

Millisecond = Annotated[int, Field(ge=0, lt=2**47)]
# A millisecond, and how many of the try's entries at it have been read from one stream.
Mark = tuple[Millisecond, Annotated[int, Field(ge=0)]]


class _Scan(BaseModel):
    """One search to its last page, which may take several replies, since any page may be empty."""

    began_at: Millisecond
    since: Millisecond
    # The search's digest, since a cursor is good only for the search that gave it.
    search: str = ""
    cursor: str = ""
    # The marks of the newest entries before the cursor.
    passed: dict[str, Mark] = {}


class _Position(BaseModel):
    # Every entry before this time has been read.
    since: Millisecond = 0
    # Each stream has its own mark, since lines arrive in order only within one.
    marks: dict[str, Mark] = {}
    has_ended: bool = False
    scan: _Scan | None = None

    def move_on(self, since: int) -> None:
        """Keeps the marks few, however many streams a sensor has been through."""
        too_many = sorted((at for at, _ in self.marks.values()), reverse=True)[STREAMS_OF_A_TRY:]
        self.since = max(self.since, since, *too_many)
        self.marks = {name: mark for name, mark in self.marks.items() if mark[0] >= self.since}


@dataclass(frozen=True)
class LogPage:
    lines: list[Line]
    # None once the try is over and all of its lines have been given.
    token: str | None


def read_page(
    store: Store,
    instance: tuple[str, str, str, int],
    number: int,
    token: str | None,
    ends_at: float,
) -> LogPage:
    """`instance` is a DAG id, a run id, a task id and a map index. `ends_at` is by `runtime.elapsed()`."""
    about = digest(*map(str, (*instance, number)))
    position = _position(token, about) if token else _Position()
    # The time is taken before the try is read, so that any stream which the try lacks begins later.
    runtime, log = store.runtime, TaskLog(store, *instance, number)
    now = runtime.now()
    try:
        record = log.find_try()
    except NotFoundError:
        if log.is_yet_to_start():
            return LogPage([], _token(position, about))
        if number > read_instance(store, read_run(store, *instance[:2]), *instance[2:]).try_number:
            raise
        # The try needed no worker, or was stopped before one took it.
        return LogPage([], None)

    def search_from(since: int) -> Search:
        return search_of_try(runtime, record, log.fields(record), _time(since))

    scan = position.scan
    if not scan or scan.search != _digest(search_from(scan.since)) or now - _time(scan.began_at) > SCAN_LASTS:
        since = max(position.since, _millisecond(record.started_at - SKEW))
        scan = _Scan(began_at=_millisecond(now), since=since, search=_digest(search_from(since)))
    position.scan, lines = scan, list[Line]()
    with suppress(ThrottledError):  # The reader comes back with the token.
        _read_on(Patience(runtime, ends_at), search_from(scan.since), position, scan, lines)
    # This goes by the scan's start, so that any line which was then on its way has been read.
    is_settled = record.ended_at is not None and _time(scan.began_at) - record.ended_at > LATE
    is_whole = position.scan is None and is_over(record) and (position.has_ended or is_settled)
    return LogPage(lines, None if is_whole else _token(position, about))


def _read_on(patience: Patience, search: Search, position: _Position, scan: _Scan, lines: list[Line]) -> None:
    """Adds to the lines and moves the position, until the scan, the room or the time is at its end."""
    room, began_at = limits.LOG_PAGE_BYTES, _time(scan.began_at)
    # Lines up to here have arrived if a later one has. That is soon so within one stream.
    in_order_until = _millisecond(began_at - (SKEW if len(search.streams) == 1 else ARRIVED_WITHIN))
    for page in search.pages(patience, scan.cursor):
        passed = scan.passed
        for entry in page.entries:
            name, passed = digest(entry.stream, length=8), _past(entry, passed)
            at = passed[name][0]
            if at < position.since or passed[name] <= position.marks.get(name, (0, 0)):
                continue
            position.marks[name] = passed[name]
            position.move_on(min(at, in_order_until))
            position.has_ended |= is_end(entry.fields)
            for line in output_among([entry]):
                lines.append(line)
                room -= len(json.dumps(line.text)) + BYTES_PER_LINE
            if room <= 0:
                return
        if page.cursor is not None:
            scan.cursor, scan.passed = page.cursor, passed
            if not patience.has_time:
                return
    position.move_on(_millisecond(began_at - ARRIVED_WITHIN))
    position.scan = None


def _past(entry: Entry, passed: dict[str, Mark]) -> dict[str, Mark]:
    """The marks at the entry's millisecond, with the entry counted."""
    name, at = digest(entry.stream, length=8), _millisecond(entry.time)
    tied = {stream: mark for stream, mark in passed.items() if mark[0] == at}
    return tied | {name: (at, tied.get(name, (at, 0))[1] + 1)}


def _digest(search: Search) -> str:
    return digest(search.group, str(search.until), *search.streams, length=8)


def _millisecond(time: datetime) -> int:
    return round((time - EPOCH) / MILLISECOND)


def _time(millisecond: int) -> datetime:
    return EPOCH + millisecond * MILLISECOND


def _token(position: _Position, about: str) -> str:
    """A token gives no rights, so it is not signed. The checksum detects damage, or another try's token."""
    content = base64.urlsafe_b64encode(position.model_dump_json(exclude_defaults=True).encode()).decode()
    token = f"{content.rstrip('=')}.{digest(about, content.rstrip('='), length=16)}"
    if len(token) > TOKEN_CHARACTERS and position.scan:
        # CloudWatch's own token may be of any length. Without it the next scan only starts further back.
        return _token(position.model_copy(update={"scan": None}), about)
    return token


def _position(token: str, about: str) -> _Position:
    content, _, checksum = token.partition(".")
    try:
        if checksum == digest(about, content, length=16):
            return _Position.model_validate_json(base64.urlsafe_b64decode(content + "=="))
    except ValueError:
        pass
    raise StillairError("The token was not given for this try's log. Leave it out to read from the start.")
