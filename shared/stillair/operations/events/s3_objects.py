"""What a stack makes of a bucket's objects, and reporting those that S3 did not.

A listing has no sequencer, so it is matched with a notification by ETag and time, for 14 days. Its times are
in whole seconds, so it cannot tell a notified object from a rewrite with the same bytes within two seconds.
That rewrite's own notification still counts.
"""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote_plus

from stillair import limits
from stillair.documents import Document, Instant
from stillair.errors import LimitError, NotFoundError, StillairError
from stillair.events.assets import AssetEvent
from stillair.events.s3_notifications import BUCKET_PATTERN, EVENT_ID_PREFIX, LISTING_FIELD, content_id
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.operations.dags.serialized import read_dags
from stillair.operations.dags.state import live_heads
from stillair.operations.wording import suggestion
from stillair.records.assets import AssetDirectory
from stillair.records.dags import link_owner
from stillair.records.events import LogEntry
from stillair.records.keys import Kind, stamp
from stillair.records.s3_objects import ROUNDING, unmatched_objects
from stillair.store.stack import Store


class WatcherView(Document):
    asset: str
    pattern: str
    partition_key: str | None


class MatchView(Document):
    asset: str
    partition_key: str | None


class ObjectView(Document):
    key: str
    # When S3 reported the object and no watcher matched it.
    unmatched_at: Instant | None
    # The events that the object would give now, or why it would give none.
    events: list[MatchView]
    reason: str | None


class BucketView(Document):
    bucket: str
    watchers: list[WatcherView]
    objects: list[ObjectView]


def split_address(address: str) -> tuple[str, str]:
    bucket, _, key = address.removeprefix("s3://").partition("/")
    if not re.fullmatch(BUCKET_PATTERN, bucket) or len(key) > limits.OBJECT_KEY_BYTES:
        raise StillairError(f"{limits.shorten(address, 100)!r} is not s3://BUCKET or s3://BUCKET/KEY.")
    return bucket, key


def show_objects(store: Store, bucket: str, key: str) -> BucketView:
    """Show that one object or, with no key, the stored examples of objects that matched nothing."""
    watchers, examples = AssetDirectory(store).watchers_of(bucket), unmatched_objects(store, bucket)
    if not (watchers or examples):
        raise _unwatched(store, bucket)
    keys = {key: None} if key else {each.object_key: each.at for each in examples}
    objects = []
    for each, at in keys.items():
        events, reason = _matches(watchers, each)
        objects.append(ObjectView(key=each, unmatched_at=at, events=events, reason=reason))
    views = [WatcherView(asset=w.asset, pattern=w.address, partition_key=w.partition_key) for w in watchers]
    return BucketView(bucket=bucket, watchers=views, objects=objects)


def notifications_for(store: Store, bucket: str, prefix: str) -> dict[str, str]:
    """Write a notification for each object under the prefix that a watcher matches, by its key."""
    watchers = AssetDirectory(store).watchers_of(bucket)
    if not watchers:
        raise _unwatched(store, bucket)
    matches = [
        (each, _matches(watchers, each["Key"]))
        for each in _list(store, bucket, prefix)
        if any(watcher.watches(each["Key"]) for watcher in watchers)
    ]
    if not matches:
        return {}
    since = min(listed["LastModified"] for listed, _ in matches) - ROUNDING
    assets = {match.asset for _, (events, _) in matches for match in events}
    history, notifications = _event_times(store, assets, since), {}
    for listed, (events, _) in matches:
        extra = {"bucket": bucket, "key": listed["Key"], "etag": listed["ETag"].strip('"')}
        names = (content_id(extra, match.asset, match.partition_key) for match in events)
        earlier = {name: history[name].isoformat() for name in names if name in history}
        notifications[listed["Key"]] = _notification(bucket, listed, earlier)
    return notifications


def _event_times(store: Store, assets: set[str], since: datetime) -> dict[str, datetime]:
    """Return when the latest event for each object came, by `content_id`."""
    times = {}
    for asset in assets:
        for entry in map(LogEntry.from_item, store.db.items(Kind.LOG, link_owner(asset), stamp(since))):
            if entry.event_id.startswith(EVENT_ID_PREFIX):
                event = store.blobs.document(AssetEvent, entry.event)
                times[content_id(event.extra, asset, event.partition_key)] = event.timestamp
    return times


def _list(store: Store, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    count = 0
    listing = store.runtime.client("s3").get_paginator("list_objects_v2")
    for page in listing.paginate(Bucket=bucket, Prefix=prefix):
        count += len(page.get("Contents", []))
        if count > limits.LISTED_OBJECTS:
            raise LimitError(
                f"s3://{bucket}/{prefix} has over {limits.LISTED_OBJECTS:,} objects. Give a longer prefix."
            )
        yield from page.get("Contents", [])


def _notification(bucket: str, listed: dict[str, Any], earlier: dict[str, str]) -> str:
    described = {"key": quote_plus(listed["Key"]), "size": listed["Size"], "eTag": listed["ETag"].strip('"')}
    record = {
        "eventSource": "aws:s3",
        "eventName": "ObjectCreated:Put",
        # With no sequencer, this and the ETag make the id, so that sending it again counts once.
        "eventTime": listed["LastModified"].isoformat(),
        "s3": {"bucket": {"name": bucket}, "object": described},
        LISTING_FIELD: earlier,
    }
    return json.dumps({"Records": [record]})


def _matches(watchers: list[SerializedS3Watcher], key: str) -> tuple[list[MatchView], str | None]:
    if not watchers:
        return [], "No published DAG watches the bucket."
    events, reason = [], None
    for watcher in (each for each in watchers if each.watches(key)):
        try:
            events.append(MatchView(asset=watcher.asset, partition_key=watcher.partition_key_of(key)))
        except LimitError as error:
            reason = f"For {watcher.asset}: {error}"
    if events or reason:
        return events, reason
    nearest = max(watchers, key=lambda watcher: watcher.key_pattern.difference(key)[0])
    return [], f"For {nearest.asset}, {nearest.key_pattern.difference(key)[1]}."


def _unwatched(store: Store, bucket: str) -> NotFoundError:
    dags = read_dags(store, live_heads(store))
    known = {watcher.bucket for dag in dags for watcher in dag.watchers}
    fix = suggestion(bucket, known) if known else " Give an asset an S3Watcher."
    return NotFoundError(f"No published DAG watches the bucket {bucket!r}.{fix}")
