"""A try's log in bounded pages, for a reader that keeps nothing between them but a token."""

import base64
import heapq
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from stillair import limits
from stillair.documents import digest
from stillair.errors import NotFoundError, StillairError
from stillair.operations.logs import (
    AFTERMATH,
    LATE,
    Entry,
    Line,
    TaskLog,
    is_end,
    is_over,
    output_among,
    read_entries,
)
from stillair.operations.tasks import read_instance, read_run
from stillair.runtime import Runtime
from stillair.store.logs import SKEW, Fields, group_of_try
from stillair.store.results import TryRecord
from stillair.store.stack import Store

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
# What a line takes in a reply, besides its text.
BYTES_PER_LINE = 64
# Stands for the stream of a try whose streams are not known.
WHOLE_GROUP = ""

# A millisecond, and how many of the try's entries at it have been read.
Mark = tuple[Annotated[int, Field(ge=0, lt=2**47)], Annotated[int, Field(ge=0)]]


class _Position(BaseModel):
    """Each stream has its own mark, since lines arrive in order only within one."""

    marks: dict[str, Mark] = {}
    has_ended: bool = False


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
    has_time: Callable[[], bool],
) -> LogPage:
    """`instance` is a DAG id, a run id, a task id and a map index."""
    about = digest(*map(str, (*instance, number)))
    position = _position(token, about) if token else _Position()
    log = TaskLog(store, *instance, number)
    try:
        record = log.find_try()
    except NotFoundError:
        if log.is_yet_to_start():
            return LogPage([], _token(position, about))
        if number > read_instance(store, read_run(store, *instance[:2]), *instance[2:]).try_number:
            raise
        # It needed no worker, or was stopped before one took it.
        return LogPage([], None)

    # Judged before reading, so that whatever was on its way is in this page.
    is_settled = record.ended_at is not None and store.runtime.now() - record.ended_at > LATE
    lines, room = list[Line](), limits.LOG_PAGE_BYTES
    for name, mark, entry in _unread(store.runtime, record, log.fields(record), position.marks.copy()):
        position.marks[name] = mark
        position.has_ended |= is_end(entry.fields)
        for line in output_among([entry]):
            lines.append(line)
            room -= len(json.dumps(line.text)) + BYTES_PER_LINE
        if room <= 0 or not has_time():
            return LogPage(lines, _token(position, about))
    is_whole = is_over(record) and (position.has_ended or is_settled)
    return LogPage(lines, None if is_whole else _token(position, about))


def _unread(
    runtime: Runtime, record: TryRecord, wanted: Fields, marks: dict[str, Mark]
) -> Iterator[tuple[str, Mark, Entry]]:
    """Each entry with its stream's name in the marks, and the mark that is just past it."""
    until = record.ended_at + AFTERMATH if record.ended_at and is_over(record) else None
    start = ((record.started_at - SKEW - EPOCH) // MILLISECOND, 0)

    def read(name: str, streams: list[str], last: Mark) -> Iterator[tuple[str, Mark, Entry]]:
        since, mark = EPOCH + max(last, start)[0] * MILLISECOND, (0, 0)
        if until and since > until:
            return
        for entry in read_entries(runtime, group_of_try(runtime, record), wanted, since, until, streams):
            at = round((entry.time - EPOCH) / MILLISECOND)
            mark = at, mark[1] + 1 if at == mark[0] else 1
            if mark > last:
                yield name, mark, entry

    if not record.streams:
        return read(WHOLE_GROUP, [], max(marks.values(), default=start))
    names = {digest(stream, length=8): stream for stream in record.streams}
    streams = [read(name, [stream], marks.get(name, start)) for name, stream in names.items()]
    return heapq.merge(*streams, key=lambda unread: unread[1][0])


def _token(position: _Position, about: str) -> str:
    """It gives no rights, so it needs no key. Its checksum tells a damaged one, or another try's."""
    content = base64.urlsafe_b64encode(position.model_dump_json(exclude_defaults=True).encode()).decode()
    return f"{content.rstrip('=')}.{digest(about, content.rstrip('='), length=16)}"


def _position(token: str, about: str) -> _Position:
    content, _, checksum = token.partition(".")
    try:
        if checksum == digest(about, content, length=16):
            return _Position.model_validate_json(base64.urlsafe_b64decode(content + "=="))
    except ValueError:
        pass
    raise StillairError("The token was not given for this try's log. Leave it out to read from the start.")
