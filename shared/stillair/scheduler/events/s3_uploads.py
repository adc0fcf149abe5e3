"""Turning what S3 reports into events, for the assets whose watchers match."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from stillair import limits
from stillair.errors import LimitError, NotFoundError
from stillair.events.assets import AssetEvent
from stillair.events.s3_notifications import Notification, Upload, content_id
from stillair.records.assets import AssetDirectory
from stillair.records.events import StoredEvent, event_key
from stillair.records.items import Write
from stillair.records.s3_objects import (
    ROUNDING,
    ListedUpload,
    ReportedObject,
    UnmatchedObject,
    could_be_of,
    object_key,
)
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.events.delivery import Received, keep_event, keep_refusal
from stillair.store.database import LostRaceError
from stillair.store.stack import Store


def take_in_notification(
    agenda: Agenda, directory: AssetDirectory, message: Received, notification: Notification
) -> None:
    for kind in notification.others:
        agenda.store.runtime.log.info(
            "S3 reported something that is no new object",
            action="notification_ignored",
            kind=limits.shorten(kind, 100),
        )
    settled = [upload.id for upload in notification.uploads if _take_in(agenda, directory, message, upload)]
    is_all_settled = len(settled) == len(notification.uploads)
    _withdraw_refusals(agenda.store, [*settled, message.id] if is_all_settled else settled)


def _take_in(agenda: Agenda, directory: AssetDirectory, message: Received, upload: Upload) -> bool:
    """Turn an upload into events. Returns False if it is refused for any asset."""
    watchers = directory.watchers_of(upload.bucket, upload.key)
    if not watchers:
        _note_unmatched(agenda.store, upload)
    if not directory.is_watched(upload.bucket):
        _refuse_bucket(agenda.store, message, upload)
        return False
    events: dict[str, AssetEvent] = {}
    is_whole = True
    for watcher in watchers:
        try:
            key, asset = watcher.partition_key_of(upload.key), directory.resolve(watcher.asset)
        except (LimitError, NotFoundError) as error:
            reason = f"{upload.address} matches {watcher.address}, but gives no event. {error}"
            keep_refusal(agenda.store, message, upload.id, reason, asset=watcher.asset)
            is_whole = False
            continue
        event_id = upload.event_id(asset.name, key)
        events[event_id] = AssetEvent(
            id=event_id, asset=asset, timestamp=agenda.now(), partition_key=key, extra=upload.extra
        )
    for event in events.values():
        keep_event(agenda, directory, message, event, partial(_note_if_new, agenda.store, upload, event))
    return is_whole


def _note_if_new(store: Store, upload: Upload, event: AssetEvent) -> list[Write] | None:
    """The write that remembers this upload, or None if a listing or a notification has given its event."""
    name, now = content_id(event.extra, event.asset.name, event.partition_key), event.timestamp
    known, time = store.db.get(ReportedObject, object_key(name)), upload.time or now
    reported = known or ReportedObject(content_id=name, at=now)
    reported.at, listed = now, reported.listed
    if upload.listing is not None:
        # The item may have expired, and release f2b3b9a wrote none. The asset's history then tells.
        notified_at = reported.notified_at if known else upload.listing.get(name)
        if notified_at and could_be_of(time, notified_at):
            return None
        reported.listed = ListedUpload(modified_at=time, at=now)
    elif listed and listed.stands_for in (None, event.id) and _is_the_one_listed(upload, time, listed):
        listed.stands_for = event.id
        store.db.commit(reported.save())
        return None
    else:
        reported.notified_at = max(time, reported.notified_at or time)
    return [reported.save()]


def _is_the_one_listed(upload: Upload, time: datetime, listed: ListedUpload) -> bool:
    """In doubt an upload is taken for a new one, since an event too many does less harm than one too few."""
    ended_by = time + ROUNDING if upload.is_time_cut else time
    return could_be_of(listed.modified_at, time) and ended_by <= listed.at


def _note_unmatched(store: Store, upload: Upload) -> None:
    """This is no refusal, since many files that no pattern wants may lie beside each marker that one does."""
    store.db.commit(
        UnmatchedObject(bucket=upload.bucket, object_key=upload.key, at=store.runtime.now()).put()
    )
    store.runtime.log.info("No watcher matches an object", action="object_unmatched", object=upload.address)


def _refuse_bucket(store: Store, message: Received, upload: Upload) -> None:
    reason = (
        f"No published DAG watches the bucket {upload.bucket!r}, which reported {upload.key!r}. Give an "
        "asset an S3Watcher, or stop the bucket's notifications. Only the first of each day is kept: "
        "`stillair events send-objects` sends the rest."
    )
    keep_refusal(store, message, f"s3-{upload.bucket}-{store.runtime.now():%Y-%m-%d}", reason)


def _withdraw_refusals(store: Store, ids: list[str]) -> None:
    """Delete refusals from before a fix. A notification's events have their own ids, and replace none."""
    for stored in store.db.get_all(StoredEvent, [event_key(each) for each in dict.fromkeys(ids)]):
        if stored.refusal:
            with suppress(LostRaceError):  # Another scheduler has done it.
                store.db.commit(stored.delete())
                store.blobs.of(stored.key).delete(filter(None, [stored.content.blob]))
