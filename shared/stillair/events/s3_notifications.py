"""What AWS's services send to the events queue: S3's notifications, bare or from SNS or EventBridge.

Only new objects count, since an event says that data is there and a run cannot be taken back. An event's id
is made from the bucket, key, version and sequencer, and the asset and partition key. So a repeat counts once,
even by another route. S3's own keys are URL-encoded. EventBridge's are taken as they are: S3's guide does not
say, and AWS's Powertools library documents them as not encoded.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote_plus

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stillair import limits
from stillair.documents import JsonObject, digest
from stillair.events.bodies import BadEventError, explain, read_json
from stillair.times import parse_time

# This allows more than S3 does for a new bucket, as old ones have capitals and underscores.
BUCKET_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]"
TEST_EVENT = "s3:TestEvent"
LISTING_FIELD = "stillairListing"
EVENT_ID_PREFIX = "s3-"

_Label = Annotated[str, Field(max_length=1024)]
_Bucket = Annotated[str, Field(pattern=f"^{BUCKET_PATTERN}$")]


@dataclass(frozen=True)
class Upload:
    """One writing of one object."""

    bucket: str
    key: str
    size: int | None
    etag: str | None
    version: str | None
    # What tells this writing from others of the same key.
    mark: str
    # When S3 finished the writing or, in a listing, the object's LastModified.
    time: datetime | None = None
    # That time has no fraction, as in EventBridge's events, so the writing may be up to a second later.
    is_time_cut: bool = False
    # Only `events send-objects` sets this: when the stack last had such an event, by `content_id`.
    listing: dict[str, datetime] | None = None

    @property
    def address(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def id(self) -> str:
        return f"{EVENT_ID_PREFIX}{digest(self.bucket, self.key, self.version or '', self.mark, length=24)}"

    @property
    def extra(self) -> JsonObject:
        return {name: getattr(self, name) for name in ("bucket", "key", "size", "etag", "version")}

    def event_id(self, asset: str, partition_key: str | None) -> str:
        return f"{self.id}-{digest(asset, partition_key or '', length=12)}"


def content_id(extra: JsonObject, asset: str, partition_key: str | None) -> str:
    """An id that the events share for all writings of an object with the same content."""
    described = (str(extra.get(name)) for name in ("bucket", "key", "etag"))
    return f"object-{digest(*described, asset, partition_key or '')}"


@dataclass
class Notification:
    uploads: list[Upload] = field(default_factory=list)
    # S3's names for all else that it reports, such as deletions and its test event.
    others: list[str] = field(default_factory=list)


def _usable_time(text: object) -> datetime:
    """At the calendar's ends, the scheduler's comparisons of this time would overflow."""
    if (time := parse_time(text)).year not in limits.YEARS:
        raise ValueError(f"give a year from {limits.YEARS[0]} to {limits.YEARS[-1]}")
    return time


class _FromAws(BaseModel):
    """AWS adds fields without notice, so those that are not known are passed over."""

    model_config = ConfigDict(defer_build=True)


class _Object(_FromAws):
    key: str = Field(min_length=1)
    size: int | None = Field(None, ge=0, lt=2**63)
    etag: _Label | None = Field(None, validation_alias=AliasChoices("eTag", "etag"))
    version: _Label | None = Field(None, validation_alias=AliasChoices("versionId", "version-id"))
    sequencer: _Label | None = None

    def upload(
        self,
        bucket: str,
        key: str,
        time: str | None,
        message_id: str,
        listing: dict[str, datetime] | None = None,
    ) -> Upload:
        if len(key.encode()) > limits.OBJECT_KEY_BYTES:
            raise BadEventError(f"The object's key is over S3's {limits.OBJECT_KEY_BYTES:,} bytes.")
        version = None if self.version == "null" else self.version
        # A sequencer is a hexadecimal number, however it is written. Stand-ins for S3 may give none.
        mark = (self.sequencer or "").upper().lstrip("0") or version or f"{self.etag} {time or message_id}"
        written_at = None
        with suppress(ValueError):
            written_at = _usable_time(time)
        return Upload(
            bucket, key, self.size, self.etag, version, mark, written_at, "." not in (time or "."), listing
        )


class _Record(_FromAws):
    time: _Label | None = Field(None, validation_alias="eventTime")
    bucket: _Bucket = Field(validation_alias=AliasPath("s3", "bucket", "name"))
    object: _Object = Field(validation_alias=AliasPath("s3", "object"))
    listing: dict[str, Annotated[datetime, BeforeValidator(_usable_time)]] | None = Field(
        None, validation_alias=LISTING_FIELD
    )


class _BridgeEvent(_FromAws):
    time: _Label | None = None
    bucket: _Bucket = Field(validation_alias=AliasPath("detail", "bucket", "name"))
    object: _Object = Field(validation_alias=AliasPath("detail", "object"))


_Shape = TypeVar("_Shape", bound=_FromAws)


def open_envelope(fields: object) -> tuple[object, object]:
    """Return what was published to an SNS topic, and SNS's id for it. Anything else is returned as it is."""
    match fields:
        case {"Type": "Notification", "TopicArn": _, "Message": str(message), "MessageId": message_id}:
            # Parsing the envelope may have left half of a surrogate pair, which `shorten` escapes again.
            return read_json(limits.shorten(message, limits.EVENT_BYTES)), message_id
        case {"Type": "SubscriptionConfirmation", "TopicArn": _}:
            raise BadEventError(
                "SNS asks whether this queue should be subscribed to a topic. If so, open the SubscribeURL "
                "that `stillair events show ID --json` gives."
            )
    return fields, None


def read_notification(fields: object, message_id: str) -> Notification | None:
    """Return None if the message is not from S3."""
    match fields:
        case {"asset": _}:
            return None
        case {"Event": event} if event == TEST_EVENT:
            return Notification(others=[TEST_EVENT])
        case {"Records": [_, *_] as records}:
            return _read_records(records, message_id)
        case {"source": "aws.s3", "detail-type": "Object Created"}:
            created = _read(_BridgeEvent, fields)
            # Unlike S3's own notifications, EventBridge's have the key as it is.
            upload = created.object.upload(created.bucket, created.object.key, created.time, message_id)
            return Notification([upload])
        case {"source": "aws.s3", "detail-type": str(kind)}:
            return Notification(others=[kind])
    return None


def _read_records(records: list[Any], message_id: str) -> Notification:
    if len(records) > limits.RECORDS_PER_NOTIFICATION:
        raise BadEventError(
            f"The notification has {len(records):,} records; the limit is "
            f"{limits.RECORDS_PER_NOTIFICATION}. Split it."
        )
    notification = Notification()
    for number, fields in enumerate(records, 1):
        match fields:
            case {"eventSource": "aws:s3", "eventName": str(name)} if name.startswith("ObjectCreated:"):
                record = _read(_Record, fields)
                key = unquote_plus(record.object.key)
                notification.uploads.append(
                    record.object.upload(record.bucket, key, record.time, message_id, record.listing)
                )
            case {"eventSource": "aws:s3", "eventName": str(name)}:
                notification.others.append(name)
            case _:
                raise BadEventError(
                    f'Record {number} is not from S3: it needs "eventSource": "aws:s3" and an "eventName".'
                )
    return notification


def _read(shape: type[_Shape], fields: object) -> _Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise BadEventError(f"S3's notification cannot be read. {explain(error)}") from None
