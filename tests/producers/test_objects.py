"""From an object in a bucket to a run."""

import hashlib
import json
from datetime import timedelta
from urllib.parse import quote_plus

import pytest

from stillair import names
from stillair.actions.installing import widen_links
from stillair.events.assets import AssetEvent
from stillair.events.s3_notifications import content_id
from stillair.operations.events import replaying
from stillair.operations.events.history import show_event
from stillair.operations.events.sending import send_event
from stillair.records.dags import DagHead, dag_key, link_owner
from stillair.records.events import LogEntry
from stillair.records.items import Write
from stillair.records.keys import Kind
from stillair.records.s3_objects import EXAMPLES_PER_BUCKET, object_key, unmatched_objects
from tests.operating import Desk

CONSUMER = """
@task
def seen(triggering_asset_events=None):
    return [event.extra for events in triggering_asset_events.values() for event in events]

def consumer(name, pattern, key):
    asset = Asset(name, watchers=[S3Watcher(pattern, partition_key=key)])
    with DAG(name, schedule=PartitionedAssetTimetable(assets=asset) if key else [asset]):
        seen()
    return asset
"""
HOURLY = 'raw = consumer("raw", "s3://lake/raw/dt={day}/hour={hour}/_SUCCESS", "{day}T{hour}:00:00")\n'
FILES = 'consumer("files", "s3://lake/in/{name}.csv", "{name}")\n'


def record(key, sequencer="0A", bucket="lake", name="ObjectCreated:Put"):
    described = {"key": quote_plus(key, safe="/"), "size": 5, "eTag": "e", "sequencer": sequencer}
    s3 = {"bucket": {"name": bucket}, "object": described}
    return {"eventVersion": "2.1", "eventSource": "aws:s3", "eventName": name, "s3": s3}


def direct(*records):
    return {"Records": list(records)}


def bridged(key, sequencer="0a", kind="Object Created"):
    described = {"key": key, "size": 5, "etag": "e", "sequencer": sequencer}
    detail = {"version": "0", "bucket": {"name": "lake"}, "object": described}
    return {"version": "0", "id": "bridge-id", "source": "aws.s3", "detail-type": kind, "detail": detail}


def published(message, message_id="sns-id"):
    topic = "arn:aws:sns:us-east-1:123456789012:uploads"
    return {
        "Type": "Notification",
        "MessageId": message_id,
        "TopicArn": topic,
        "Message": json.dumps(message),
    }


def send(lab, *messages):
    for message in messages:
        send_event(lab.store, json.dumps(message))
    lab.settle()


def resend(lab):
    replaying.resend(lab.store, lab.rejected())
    lab.settle()


def keys(lab, dag_id):
    return sorted(run.partition_key for run in lab.runs(dag_id))


def test_an_object_put_in_a_bucket_starts_its_partition_and_each_upload_counts_once(lab):
    second_reader = 'with DAG("audit", schedule=PartitionedAssetTimetable(assets=raw)): seen()\n'
    markers = 'consumer("markers", "s3://lake/**/_SUCCESS", None)\n'
    lab.publish(CONSUMER + HOURLY + FILES + second_reader + markers)
    s3, marker = lab.stack.runtime.client("s3"), "raw/dt=2026-03-01/hour=05/_SUCCESS"

    s3.put_object(Bucket="lake", Key="raw/dt=2026-03-01/hour=05/part-0.parquet", Body=b"rows")
    s3.put_object(Bucket="lake", Key=marker, Body=b"ok")
    lab.settle()

    etag = hashlib.md5(b"ok").hexdigest()
    extra = {"bucket": "lake", "key": marker, "size": 2, "etag": etag, "version": None}
    assert lab.results("raw") == lab.results("audit") == [("2026-03-01T05:00:00", [extra])]
    assert lab.results("markers") == [(None, [extra])]

    s3.put_object(Bucket="lake", Key="in/a b+ü%41.csv", Body=b"same")
    s3.put_object(Bucket="lake", Key="in/a b+ü%41.csv", Body=b"same")
    s3.copy_object(Bucket="lake", Key="in/copy.csv", CopySource={"Bucket": "lake", "Key": marker})
    s3.delete_object(Bucket="lake", Key="in/copy.csv")
    s3.put_bucket_versioning(Bucket="lake", VersioningConfiguration={"Status": "Enabled"})
    upload = {"Bucket": "lake", "Key": "in/parts.csv"}
    upload["UploadId"] = s3.create_multipart_upload(**upload)["UploadId"]
    parts = [{"PartNumber": 1, "ETag": s3.upload_part(**upload, PartNumber=1, Body=b"x")["ETag"]}]
    version = s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})["VersionId"]
    lab.settle()

    assert keys(lab, "files") == ["a b+ü%41", "a b+ü%41", "copy", "parts"]
    assert dict(lab.results("files"))["parts"][0]["version"] == version
    assert lab.rejected() == []


def test_every_shape_of_one_upload_is_one_event_and_what_is_no_upload_is_none(new_lab):
    lab = new_lab(execute=False, schedulers=2)
    lab.publish(CONSUMER + FILES)
    key, test_event = "in/a b+c%41.csv", {"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "lake"}
    shapes = [direct(record(key)), bridged(key)]
    no_uploads = [
        test_event,
        direct(record("in/gone.csv", name="ObjectRemoved:Delete")),
        bridged("in/gone.csv", kind="Object Deleted"),
    ]
    send(lab, *shapes, *no_uploads, *map(published, shapes + no_uploads))
    assert keys(lab, "files") == ["a b+c%41"]

    several = [
        record("in/one.csv"),
        record("other"),
        record("x", name="ObjectTagging:Put"),
        record(key, "0B"),
    ]
    body = published({"asset": "files", "partition_key": "body"})
    send(lab, direct(*several), published(bridged("in/two.csv")), body, body)
    assert keys(lab, "files") == ["a b+c%41", "a b+c%41", "body", "one", "two"]
    assert show_event(lab.store, "sns-id").status == "delivered"
    assert lab.rejected() == [] and not [each for each in lab.logs if each.get("level") == "WARNING"]

    broken = {
        "s3.bucket.name: it is required": direct({"eventSource": "aws:s3", "eventName": "ObjectCreated:Put"}),
        "Record 2 is not from S3": direct(record("in/half.csv"), {"eventSource": "aws:sns"}),
        "the limit is 100": direct(*[record("in/many.csv")] * 101),
        "over S3's 1,024 bytes": bridged("k" * 1025),
        "detail.object.key": bridged("in/\ud800.csv"),
        "not JSON": published("", "other-id") | {"Message": "Hello \ud800"},
        "SubscribeURL": {"Type": "SubscriptionConfirmation", "TopicArn": "arn"},
    }
    send(lab, *broken.values())
    reasons = [each.reason for each in lab.rejected()]
    assert [sum(words in reason for reason in reasons) for words in broken] == [1] * len(broken), reasons
    assert len(lab.runs()) == 5


def test_notifications_that_a_user_configures_replace_the_local_ones(new_lab):
    lab = new_lab(execute=False)
    lab.publish(CONSUMER + FILES)
    s3, sns, sqs = map(lab.stack.runtime.client, ("s3", "sns", "sqs"))
    url = lab.stack.runtime.settings.queue_url(names.EVENTS_QUEUE)
    queue = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    topic = sns.create_topic(Name="uploads")["TopicArn"]
    for raw in ("true", "false"):
        subscription = sns.subscribe(
            TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes={"RawMessageDelivery": raw}
        )
        wiring = {"TopicConfigurations": [{"TopicArn": topic, "Events": ["s3:ObjectCreated:*"]}]}
        s3.put_bucket_notification_configuration(Bucket="lake", NotificationConfiguration=wiring)
        s3.put_object(Bucket="lake", Key=f"in/raw {raw}.csv", Body=b"")
        sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])
    lab.settle()

    assert (keys(lab, "files"), lab.rejected()) == (["raw false", "raw true"], [])


def test_a_refused_notification_works_when_it_is_sent_again_after_the_fix(new_lab):
    lab = new_lab(execute=False)
    send(lab, *(published(direct(record(f"in/{name}.csv"))) for name in ("first", "second")))
    resend(lab)
    (rejected,) = lab.rejected()
    assert "No published DAG watches the bucket 'lake'" in rejected.reason

    lab.publish(CONSUMER + FILES + 'consumer("long", "s3://lake/long/{a}-{b}", "{a}{b}")')
    resend(lab)
    assert (keys(lab, "files"), lab.rejected()) == (["first"], [])

    send(lab, direct(record("in/third.csv"), record("long/a-" + "b" * 300)))
    resend(lab)
    (rejected,) = lab.rejected()
    assert (rejected.asset, "is too long" in rejected.reason) == ("long", True)

    lab.publish(CONSUMER + FILES + 'consumer("long", "s3://lake/long/{a}-*", "{a}")')
    resend(lab)
    assert (keys(lab, "files"), keys(lab, "long"), lab.rejected()) == (["first", "third"], ["a"], [])


@pytest.mark.long
def test_a_wrong_pattern_floods_nothing_and_can_be_found_and_made_good(new_lab):
    lab = new_lab(execute=False)
    desk, s3 = Desk(lab), lab.stack.runtime.client("s3")
    lab.publish(CONSUMER + HOURLY.replace("dt=", "date="))
    marker, nasty = "raw/dt=2026-03-01/hour=05/_SUCCESS", "raw/\x1b[2J[bold]x"
    s3.put_object(Bucket="lake", Key=marker, Body=b"")
    parts = [record(f"raw/dt=2026-03-01/hour=05/part-{number:05}.parquet") for number in range(99)]
    send(lab, direct(*parts, record(nasty)))

    assert (lab.runs(), lab.rejected(), len(unmatched_objects(lab.store, "lake"))) == ([], [], 3)
    shown = desk.invoke("events", "objects", "s3://lake").stdout
    assert marker in shown and "'dt=2026-03-01' is not 'date={day}'" in shown
    assert "\x1b" not in shown and r"raw/\x1b[2J[bold]x" in shown
    assert "Did you mean 'lake'" in desk.refusal("events", "objects", "s3://lakes")

    lab.publish(CONSUMER + HOURLY)
    (tried,) = desk.ask("events", "objects", f"s3://lake/{marker}")["objects"]
    assert tried["events"] == [{"asset": "raw", "partition_key": "2026-03-01T05:00:00"}]
    s3.put_object(Bucket="lake", Key="raw/readme", Body=b"")
    assert desk.ask("events", "send-objects", "s3://lake/raw/", "--dry-run")["keys"] == [marker]
    lab.settle()
    assert lab.runs() == []
    for _ in range(2):
        desk.do("events", "send-objects", "s3://lake/raw/")
    assert keys(lab, "raw") == ["2026-03-01T05:00:00"]

    send(lab, direct(*(record("x" * length) for length in range(1, 101))))
    assert len(unmatched_objects(lab.store, "lake")) <= EXAMPLES_PER_BUCKET


def test_only_the_watchers_of_the_version_in_force_count(new_lab):
    lab = new_lab(execute=False)
    lab.publish(CONSUMER + FILES)
    dag = lab.store.dag(lab.store.db.get(DagHead, dag_key("files")).version.dag_hash)
    unpublished = dag.watchers[0].model_copy(update={"partition_key": "new-{name}"})
    # As a publication that died before its last write leaves it.
    widen_links(lab.store, dag, dag.model_copy(update={"watchers": [unpublished]}))
    send(lab, direct(record("in/a.csv")))
    assert keys(lab, "files") == ["a"]

    lab.publish(CONSUMER + FILES.replace("lake", "pond"))
    send(lab, direct(record("in/b.csv")), direct(record("in/c.csv", bucket="pond")))
    assert keys(lab, "files") == ["a", "c"]
    assert ["watches the bucket 'lake'" in each.reason for each in lab.rejected()] == [True]


@pytest.mark.long
def test_a_notification_and_a_listing_of_one_writing_are_one_event_in_either_order(new_lab):
    lab = new_lab(execute=False)
    lab.publish(CONSUMER + FILES)
    s3, held = lab.stack.runtime.client("s3"), []

    def write(name, is_notified=True):
        """Always the same bytes, as a marker has. A notification that is held back is in `held`."""
        lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(seconds=5))
        lab.stack.drop_messages = lambda queue, body: (
            queue == names.EVENTS_QUEUE and not is_notified and not held.append(json.loads(body))
        )
        s3.put_object(Bucket="lake", Key=f"in/{name}.csv", Body=b"")
        lab.stack.drop_messages = lambda queue, body: False
        lab.settle()

    def events_after_listing():
        Desk(lab).do("events", "send-objects", "s3://lake/in/")
        return "".join(keys(lab, "files"))

    write("a")
    write("b", is_notified=False)
    assert events_after_listing() == "ab"
    send(lab, held[0], held[0])
    assert events_after_listing() == "ab"

    write("a", is_notified=False)
    write("b")
    assert events_after_listing() == "aabb"
    # This one is new although the notification of the writing that was listed never came.
    write("a")
    assert events_after_listing() == "aaabb"

    # What an earlier release was notified of is only in the asset's history.
    write("c")
    write("d")
    write("d", is_notified=False)
    for entry in lab.store.db.records(LogEntry, Kind.LOG, link_owner("files")):
        event = lab.store.blobs.document(AssetEvent, entry.event)
        key = object_key(content_id(event.extra, "files", event.partition_key))
        lab.store.db.commit(Write(key, None, deletes=True))
    assert events_after_listing() == "aaabbcdd"
