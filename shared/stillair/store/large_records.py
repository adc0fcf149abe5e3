"""Keeps an item small however large its record is.

Such a record's text is in the bucket, as it once was: its *base*. The item's body holds only how the text now
differs. When that has grown too, a new base is stored. A base never changes, and is stored before the write
that names it, so the item's own condition still decides every race, and no read can be torn.
A base may be deleted once no item names it, so a reader that misses one reads the item again.

The body is then a JSON list: the base's name, and the parts of the text, to be joined by commas. A part is
either text, or the start and the end of a slice of the base, split at its commas.

This happens under every read and `save`, so rules and views see whole records. The difference may take
1.5 KB, and a warm function remembers each item's latest base.

A run's bases are deleted with its other values. A clear can overtake an expiry or a delete, so the run's
own base and its values of the last hour stay until its item has gone. Any other record's base is under
`values/bases/`, or `runs/bases/` for a gate, and the write that replaces it deletes it. A reader that then
misses the base reads the item again. Such a base stays for good if its writer crashes or loses its race.

Whatever else could grow has a bound of its own.

- A task's tries: 10 or 16 KB in its item, and the rest in the bucket. So a step's 70 tasks fit in a
  transaction's 4 MB.
- A clear's or a mark's writes: As many in each transaction as the run's largest task item allows.
- Callbacks outside their tasks: 32 of a run are sent at a time, and a step reads only those.
- An `OUTBOX`, since the notifier cannot use the bucket: 48 KB of alerts waiting and 48 KB being sent; under
  150 KB in all. A notice fills 25 outboxes at a time.
- A `STATE`: Its value's 64 KB.
- A task's message: The lengths of up to 500 results that it is mapped over.
"""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from pynamodb.expressions.condition import Condition

from stillair.documents import FORMAT_READ
from stillair.fault_points import fault_point
from stillair.names import Table
from stillair.records.items import Item, Snapshot, Write
from stillair.records.keys import Key
from stillair.runtime import Runtime
from stillair.store.blobs import Blobs
from stillair.store.database import Database, LostRaceError

Part = str | list[int]

# Older releases know nothing of bases, and must leave such an item alone.
FORMAT_WITH_BASE = 2
# With its keys, the item then costs two write units. A new base costs as much as eight.
DIFFERENCE_BYTES = 1_536
# The text is very regular, so a higher level would save little.
COMPRESSION_LEVEL = 1


class DatabaseOfLargeRecords(Database):
    """Its callers read and save whole records, and never see a base."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._blobs = Blobs(runtime)

    def read(self, keys: Iterable[Key]) -> Snapshot:
        found = list(super().read(keys).values())
        return Snapshot((item.key, item) for item in self._all_whole(found))

    def page(self, table: Table, condition: Condition, **options: Any) -> tuple[list[Item], Any]:
        items, reached = super().page(table, condition, **options)
        return self._all_whole(items), reached

    def transact(self, *writes: Write, is_contested: bool = False) -> None:
        with self._fitted(writes) as fitted:
            super().transact(*fitted, is_contested=is_contested)

    def update(self, write: Write, returning: str = "ALL_NEW") -> Item:
        with self._fitted([write]) as (fitted,):
            return super().update(fitted, returning)

    @contextmanager
    def _fitted(self, writes: Sequence[Write]) -> Iterator[list[Write]]:
        """The writes as they are to be sent. Once they have landed, their records note their bases."""
        fitted = list(map(self._fit, writes))
        yield [write for write, _ in fitted]
        for write, base in fitted:
            if write.record:
                write.record.stored_base = base
        # The writes have landed, so a base that is left behind must not make them seem to have failed.
        with suppress(ClientError, BotoCoreError):
            self._blobs.delete_bases(write.old_base for write, base in fitted if write.old_base != base)

    def _fit(self, write: Write) -> tuple[Write, str | None]:
        if write.record is None:
            return write, None
        (set_body, *others), base = write.actions, write.old_base
        text: str = set_body.values[1].values[0]["S"]
        # A record near the limit must not cross it at every other write, with a new base each time.
        if len(text.encode()) <= write.record.inline_bytes // (2 if base else 1):
            return write, None
        pieces = self._pieces(write.key, base) if base else []
        if pieces is None:
            raise LostRaceError("Another writer changed the same item. Try again.", [write.key])
        body = base and _body(base, difference(pieces, text.split(",")))
        if not body or len(body.encode()) > DIFFERENCE_BYTES:
            base = self._store_base(write.key, text)
            body = _body(base, [[0, text.count(",") + 1]])
        actions = [Item.body.set(body), *others]
        return replace(write, actions=actions, format=max(write.format, FORMAT_WITH_BASE)), base

    def _all_whole(self, items: list[Item]) -> list[Item]:
        large = {at: partial(self._whole, item) for at, item in enumerate(items) if _needs_its_base(item)}
        made = dict(zip(large, self._runtime.parallel(list(large.values())), strict=True))
        return [whole for at, item in enumerate(items) if (whole := made.get(at, item)) is not None]

    def _whole(self, item: Item) -> Item | None:
        """The item with its whole body. It may since have been written again, or deleted."""
        # One damaged item must not fail the read of others. It is refused when its record is asked for.
        with suppress(ValueError, TypeError, EOFError, gzip.BadGzipFile, zlib.error):
            while _needs_its_base(item):
                base, *parts = json.loads(item.body)
                if (pieces := self._pieces(item.key, base)) is not None:
                    item.body, item.stored_base = ",".join(restored(pieces, parts)), base
                    break
                newer = super().read([item.key]).get(item.key)
                if newer is None or newer.token == item.token:
                    return newer
                item = newer
        return item

    def _store_base(self, key: Key, text: str) -> str:
        content = gzip.compress(text.encode(), COMPRESSION_LEVEL, mtime=0)
        base = self._blobs.keep_base(key, content)
        self._latest(key)[:] = [(base, content)]
        return base

    def _pieces(self, key: Key, base: str) -> list[str] | None:
        """None if the base is gone."""
        latest = self._latest(key)
        try:
            content = dict(latest).get(base) or self._blobs.get(base)
        except ClientError as error:
            if error.response["Error"]["Code"] != "NoSuchKey":
                raise
            return None
        latest[:] = [(base, content)]
        return gzip.decompress(content).decode().split(",")

    def _latest(self, key: Key) -> list[tuple[str, bytes]]:
        """A warm environment remembers one base for each item, so that old ones do not fill its cache."""
        return self._runtime.cached(("base", key), list)


def _needs_its_base(item: Item) -> bool:
    return item.lacks_its_base and int(item.format or 0) <= FORMAT_READ


@fault_point("difference_from_a_base")
def difference(base: list[str], pieces: list[str]) -> list[Part]:
    first_at = dict(zip(reversed(base), range(len(base) - 1, -1, -1), strict=True))
    parts: list[Part] = []
    copying: list[int] = []
    for piece in pieces:
        if copying and copying[1] < len(base) and base[copying[1]] == piece:
            copying[1] += 1
        elif piece in first_at:
            parts.append(copying := [first_at[piece], first_at[piece] + 1])
        else:
            parts.append(piece)
            copying = []
    return parts


def restored(base: list[str], parts: list[Part]) -> list[str]:
    return [piece for part in parts for piece in ([part] if isinstance(part, str) else base[slice(*part)])]


def _body(base: str, parts: list[Part]) -> str:
    return json.dumps([base, *parts], separators=(",", ":"), ensure_ascii=False)
