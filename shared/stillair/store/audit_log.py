"""The audit log: who changed what, through the API or with a command.

It is in the bucket, because S3's policy can let a role add an object and never replace one, and DynamoDB's
cannot. So an entry is two objects, what was asked and how it ended, and empty objects index them.

Empty objects index the entries by DAG and time, and their names hold digests of the other filters, so a
search reads only the entries that it shows. A command's requests are watched, and its entry is stored
before the first that writes, so no command has to declare itself.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from botocore.exceptions import ClientError
from pydantic_core import to_jsonable_python

from stillair import limits, names
from stillair.documents import FORMAT_WRITTEN, Instant, JsonObject, digest, reading
from stillair.errors import UnreadableFormatError
from stillair.records.items import Record
from stillair.records.keys import Key, Kind
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

LAST_NUMBER = 2**63
DETAIL_CHARACTERS = 2_000
# The scheduler is the user of a change that nobody asked for.
SCHEDULER = "scheduler"
# A route's or a command's argument of this name fills that field of a `Change`.
SUBJECTS = {"dag_id": "dag_id", "dag_run_id": "run_id", "run_id": "run_id", "task_id": "task_id"}
# An index object's name has a digest of each of these, so a search reads only the entries that it shows.
SEARCHED = ("user", "operation", "run_id", "task_id")
INDEX_NAME = re.compile(r"([0-9]{20})((?:-[0-9a-f]{12}){4})")
TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


def number_at(time: datetime) -> int:
    return round(time.timestamp() * 1e6)


def change_key(number: int) -> Key:
    """Release f2b3b9a stored its entries in a table, under this key. They are listed until they expire."""
    return Key(Kind.CHANGE, "", f"{number:020}")


class Change(Record):
    # The number is the time in microseconds since 1970, or the next that was free.
    number: int
    at: Instant
    user: str
    operation: str
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    details: JsonObject = {}
    # These come from the API's reply, or from the command. A change that crashed has neither.
    status: int | None = None
    exit_status: int | None = None

    @property
    def key(self) -> Key:
        return change_key(self.number)

    @property
    def extra(self) -> JsonObject:
        """The field `extra` of Airflow's event log."""
        of_command = {} if self.exit_status is None else {"exit_status": self.exit_status}
        return {**self.details, "status": self.status, **of_command}

    def describe(self, facts: Mapping[str, Any]) -> None:
        """Add the facts, without their secrets."""
        for name, value in redacted(to_jsonable_python(facts, inf_nan_mode="strings")).items():
            if name in SUBJECTS and isinstance(value, str):
                setattr(self, SUBJECTS[name], value)
            elif name == "map_index" and isinstance(value, int):
                self.map_index = value
            elif value is not None:
                fits = len(json.dumps(value)) <= DETAIL_CHARACTERS
                self.details = self.details | {name: value if fits else "(too long to record)"}

    def completed_by(self, ended: "Change") -> "Change":
        """Add how the change ended. What was asked wins, since another writer may have added the ending."""
        learned = {name: value for name, value in ended if getattr(self, name, None) is None}
        return self.model_copy(update=learned | {"details": ended.details | self.details})


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._db, self._runtime = store.db, store.runtime
        self._s3, self._bucket = store.runtime.client("s3"), store.runtime.settings.bucket
        self._indexed: set[str] = set()
        self._from_table: dict[int, Change] = {}

    def begin(self, change: Change) -> None:
        """Number the change and store it. Call this before the change is made."""
        change.number = number_at(change.at)
        while not self._add(f"asked/{change.number}", change.to_json()):
            change.number += 1
        self._index(change)

    def add_once(self, change: Change) -> None:
        """Store a change that the scheduler has made already. Adding it again adds nothing."""
        change.number = number_at(change.at)
        while not self._add(name := f"asked/{change.number}", change.to_json()) and self._get(name) != change:
            change.number += 1
        self._index(change)

    def adopt(self, change: Change) -> None:
        """Store an entry that f2b3b9a kept in a table, which nobody may write, under its own number."""
        self._add(f"asked/{change.number}", change.to_json())
        self._index(change)

    def end(self, change: Change, dag_ids: Iterable[str] = ()) -> None:
        """Store how the change ended, and list it under these DAGs as well as its own."""
        self._add(f"ended/{change.number}", change.to_json())
        self._index(change, dag_ids)

    def find(
        self, dag_id: str | None, after: datetime | None, before: datetime | None, **wanted: str | None
    ) -> list[int]:
        """The numbers, newest first, of those of the latest entries that have the `SEARCHED` values given."""
        first = max(number_at(after) + 1, 0) if after else 0
        last = number_at(before) - 1 if before else LAST_NUMBER
        if last < first:
            return []
        wanted = {field: value for field, value in wanted.items() if value is not None}
        tags = {_tag(field, value) for field, value in wanted.items()}
        matches: dict[int, bool] = {}
        for number, its_tags in self._list(dag_id, last):
            if number < first or (number not in matches and len(matches) == limits.LISTED_CHANGES):
                break
            matches[number] = matches.get(number) or tags <= its_tags
        for change in self._list_table(dag_id, first, last, limits.LISTED_CHANGES - len(matches)):
            self._from_table[change.number] = change
            matches[change.number] = all(getattr(change, field) == value for field, value in wanted.items())
        return sorted((number for number, is_match in matches.items() if is_match), reverse=True)

    def read(self, numbers: Sequence[int]) -> list[Change]:
        """The changes with these numbers, in that order, without those that have expired."""
        return list(filter(None, self._runtime.parallel([partial(self.get, each) for each in numbers])))

    def get(self, number: int) -> Change | None:
        if number in self._from_table:
            return self._from_table[number]
        if (asked := self._get(f"asked/{number}")) is None:
            return self._db.get(Change, change_key(number))
        ended = self._get(f"ended/{number}")
        return asked.completed_by(ended) if ended else asked

    def _index(self, change: Change, dag_ids: Iterable[str] = ()) -> None:
        # S3 lists only in rising order.
        tags = (_tag(field, getattr(change, field)) for field in SEARCHED)
        name = "-".join([f"{LAST_NUMBER - change.number:020}", *tags])
        new = {_index_of(dag_id) + name for dag_id in (None, change.dag_id, *dag_ids)} - self._indexed
        self._runtime.parallel([partial(self._add, each, "") for each in sorted(new)])
        self._indexed |= new

    def _list(self, dag_id: str | None, last: int) -> Iterator[tuple[int, set[str]]]:
        prefix = names.AUDIT_LOG_FOLDER + _index_of(dag_id)
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=prefix, StartAfter=f"{prefix}{LAST_NUMBER - last:020}"
        )
        for each in (each for page in pages for each in page.get("Contents", [])):
            if parts := INDEX_NAME.fullmatch(each["Key"].removeprefix(prefix)):
                yield LAST_NUMBER - int(parts[1]), set(parts[2].split("-"))

    def _list_table(self, dag_id: str | None, first: int, last: int, limit: int) -> list[Change]:
        within = change_key(first).name, change_key(last).name, False, limit
        if not dag_id:
            return list(map(Change.from_item, self._db.items(Kind.CHANGE, "", *within)))
        # Tasks cannot write the entries, but could put other items in their index.
        listed = self._db.listed(Kind.CHANGE.table, f"CHANGES#{dag_id}", *within)
        return self._db.get_all(Change, [key for key in listed if key.pk == change_key(0).pk])

    def _add(self, name: str, body: str) -> bool:
        """Add an object. Returns False if one has that name."""
        try:
            self._s3.put_object(
                Bucket=self._bucket,
                Key=names.AUDIT_LOG_FOLDER + name,
                Body=body.encode(),
                Metadata={"format": str(FORMAT_WRITTEN)},
                IfNoneMatch="*",
            )
        except ClientError as error:
            if error.response["Error"]["Code"] not in TAKEN:
                raise
            return False
        return True

    def _get(self, name: str) -> Change | None:
        key = names.AUDIT_LOG_FOLDER + name
        try:
            reply = self._s3.get_object(Bucket=self._bucket, Key=key)
            with reading(f"The object {key}", int(reply["Metadata"].get("format", FORMAT_WRITTEN))):
                return Change.model_validate_json(reply["Body"].read())
        except self._s3.exceptions.NoSuchKey:
            return None
        except UnreadableFormatError as error:
            # Nobody can remove it, so it must not keep the others from being listed.
            self._runtime.log.error(str(error), action="item_unreadable", item=[key])
            return None


def _index_of(dag_id: str | None) -> str:
    return f"index/{digest(dag_id) if dag_id else 'stack'}/"


def _tag(field: str, value: str | None) -> str:
    return digest(field, value or "", length=12)
