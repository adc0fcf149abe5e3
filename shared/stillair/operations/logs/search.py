"""Searching CloudWatch Logs, which allows a whole account as few as 5 requests a second."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from stillair.errors import ThrottledError
from stillair.records.logs import Fields, filter_pattern, milliseconds
from stillair.runtime import Runtime
from stillair.throttling import Patience

# The pause between two pages.
PACE_SECONDS = 0.3
ADVICE = "The whole account shares that quota. Try again, with fewer logs followed at once."
# This prefixes the cursor of a search that was widened to all of its group's streams.
WIDENED = "*"


@dataclass(frozen=True)
class Entry:
    id: str
    stream: str
    time: datetime
    fields: Fields


@dataclass(frozen=True)
class Page:
    # Oldest first. Any page may be empty.
    entries: list[Entry]
    # Where the same search goes on. None after the last page.
    cursor: str | None


@dataclass(frozen=True)
class Search:
    """A search for the lines that have the wanted fields. With no `streams`, it covers the whole group."""

    group: str
    wanted: Fields
    since: datetime
    until: datetime | None = None
    streams: Sequence[str] = ()

    def entries(self, runtime: Runtime, ends_at: float = math.inf) -> Iterator[Entry]:
        for found in self.entries_by_page(runtime, ends_at):
            yield from found

    def entries_by_page(self, runtime: Runtime, ends_at: float) -> Iterator[list[Entry]]:
        patience = Patience(runtime, ends_at)
        for page in self.pages(patience):
            yield page.entries
            if page.cursor and not patience.has_time:
                raise ThrottledError(f"Searching the log group {self.group} took too long. Try again.")

    def pages(self, patience: Patience, cursor: str = "") -> Iterator[Page]:
        while True:
            yield (page := self._page(patience, cursor))
            if page.cursor is None:
                return
            cursor = page.cursor
            patience.runtime.sleep(PACE_SECONDS)

    def _page(self, patience: Patience, cursor: str) -> Page:
        if self.until and self.since > self.until:
            return Page([], None)
        client, token = patience.runtime.client("logs"), cursor.removeprefix(WIDENED)
        widened = cursor.removesuffix(token)
        streams = [] if widened else list(self.streams)
        optional = {
            "endTime": self.until and milliseconds(self.until),
            "logStreamNames": streams,
            "nextToken": token,
        }
        try:
            answer = patience.ask(
                client,
                "filter_log_events",
                ADVICE,
                logGroupName=self.group,
                startTime=milliseconds(self.since),
                filterPattern=filter_pattern(self.wanted),
                interleaved=True,
                **{name: value for name, value in optional.items() if value},
            )
        except client.exceptions.ResourceNotFoundException:
            # A stream does not exist until its first line has arrived, and must not hide the others.
            return Page([], WIDENED if len(streams) > 1 else None)
        entries = [entry for entry in map(_entry, answer["events"]) if self._is_wanted(entry)]
        return Page(entries, widened + answer["nextToken"] if answer.get("nextToken") else None)

    def _is_wanted(self, entry: Entry) -> bool:
        return all(entry.fields.get(name) == value for name, value in self.wanted.items())


def _entry(event: dict[str, Any]) -> Entry:
    fields = {"map_index": -1}
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(event["message"]), dict):
            fields |= parsed
    time = datetime.fromtimestamp(event["timestamp"] / 1000, UTC)
    return Entry(event["eventId"], event["logStreamName"], time, fields)
