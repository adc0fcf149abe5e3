"""What is remembered of an object's events, so that a notification and a listing of it count once.

The two have no id in common: a listing lacks S3's sequencer, and a notification the object's LastModified.
So they are matched by ETag and time. The ETag alone will not do, as every `_SUCCESS` has the same.
"""

import re
from dataclasses import replace
from datetime import datetime, timedelta

from stillair.documents import Document, Instant, digest
from stillair.records.items import ExpiringRecord, Write, set_ttl
from stillair.records.keys import Key, Kind
from stillair.records.reading import Reader

# LastModified is in whole seconds, and may be rounded up.
ROUNDING = timedelta(seconds=1)


def object_key(content_id: str) -> Key:
    return Key(Kind.FAILURE, content_id)


def could_be_of(modified_at: datetime, notified_at: datetime) -> bool:
    """Whether a notification is late enough to be of that upload, which may have gone on for any time."""
    return notified_at > modified_at - ROUNDING


class ListedUpload(Document):
    modified_at: Instant
    # The listing became an event at this time. An upload that ended later needs an event of its own.
    at: Instant
    # This is the event id of the upload's one notification, once that has come.
    stands_for: str | None = None


class ReportedObject(ExpiringRecord):
    """What was reported of one object, ETag, asset and key. It lasts as long as SQS keeps a message."""

    content_id: str
    # This is S3's time in the latest notification that became an event.
    notified_at: Instant | None = None
    # This is the latest listing that became an event.
    listed: ListedUpload | None = None

    @property
    def key(self) -> Key:
        return object_key(self.content_id)

    def save(self) -> Write:
        write = super().save()
        return replace(write, actions=[*write.actions, set_ttl(self.at)])


EXAMPLES_PER_BUCKET = 64


class UnmatchedObject(ExpiringRecord):
    bucket: str
    object_key: str

    @property
    def key(self) -> Key:
        # Keys that differ only in their dates, counters and UUIDs take one another's place.
        shape = re.sub(r"[0-9A-Fa-f]+", "", self.object_key)
        place = int(digest(shape), 16) % EXAMPLES_PER_BUCKET
        return Key(Kind.FAILURE, f"s3://{self.bucket}", str(place))


def unmatched_objects(store: Reader, bucket: str) -> list[UnmatchedObject]:
    """Examples of the bucket's objects that no watcher matched, newest first."""
    examples = store.db.records(UnmatchedObject, Kind.FAILURE, f"s3://{bucket}")
    return sorted(examples, key=lambda example: example.at, reverse=True)
