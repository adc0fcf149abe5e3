"""A stack's queues as SQS, Lambda and CloudWatch see them."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from stillair import names
from stillair.store.stack import Store

# SQS's metrics come a few minutes late.
METRIC_LAG = timedelta(minutes=10)


@dataclass(frozen=True)
class Depth:
    arn: str
    waiting: int
    in_flight: int
    dead: int


@dataclass(frozen=True)
class QueueTrigger:
    id: str
    function: str
    is_enabled: bool
    most_at_once: int | None


def all_queues(store: Store) -> list[str]:
    """Events first, as only they can be lost. A stack from before there were alerts has no queue for them."""
    prefix = names.resource(store.runtime.settings.stack, names.dead_letter_queue(""))
    listing = store.runtime.client("sqs").get_paginator("list_queues")
    # Without a page size, SQS gives one page and no token for the next.
    pages = listing.paginate(QueueNamePrefix=prefix, PaginationConfig={"PageSize": 1000})
    found = sorted(url.rpartition("/")[2].removeprefix(prefix) for url in pages.search("QueueUrls") if url)
    own = [names.EVENTS_QUEUE, names.WAKE_QUEUE, *{names.ALERTS_QUEUE}.intersection(found)]
    return own + [name for name in found if task_queue_of(name)]


def task_queue_of(queue: str) -> str | None:
    """The name that tasks use."""
    prefix = names.task_queue("")
    return queue.removeprefix(prefix) if queue.startswith(prefix) else None


def depths(store: Store, queues: list[str]) -> dict[str, Depth]:
    sqs, url = store.runtime.client("sqs"), store.runtime.settings.queue_url

    def depth(queue: str) -> Depth:
        live, dead = (
            sqs.get_queue_attributes(QueueUrl=url(name), AttributeNames=["All"])["Attributes"]
            for name in (queue, names.dead_letter_queue(queue))
        )
        counts = "ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"
        waiting, in_flight = (int(live[count]) for count in counts)
        return Depth(live["QueueArn"], waiting, in_flight, sum(int(dead[count]) for count in counts))

    return dict(zip(queues, store.runtime.parallel([partial(depth, each) for each in queues]), strict=True))


def trigger_of(store: Store, depth: Depth) -> QueueTrigger | None:
    reply = store.runtime.client("lambda").list_event_source_mappings(EventSourceArn=depth.arn)
    triggers = (
        QueueTrigger(
            each["UUID"],
            each["FunctionArn"].partition(":function:")[2],
            each["State"] not in ("Disabled", "Disabling", "Deleting"),
            each.get("ScalingConfig", {}).get("MaximumConcurrency"),
        )
        for each in reply["EventSourceMappings"]
    )
    return max(triggers, key=lambda trigger: trigger.is_enabled, default=None)


def oldest_seconds(store: Store, queues: list[str]) -> dict[str, float]:
    """By the latest reading. A queue that has been unused for hours has none."""
    runtime, now = store.runtime, store.runtime.now()

    def query(number: int, queue: str) -> dict[str, object]:
        dimension = {"Name": "QueueName", "Value": names.resource(runtime.settings.stack, queue)}
        metric = {
            "Namespace": "AWS/SQS",
            "MetricName": "ApproximateAgeOfOldestMessage",
            "Dimensions": [dimension],
        }
        return {"Id": f"q{number}", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Maximum"}}

    reply = runtime.client("cloudwatch").get_metric_data(
        MetricDataQueries=[query(*each) for each in enumerate(queues)],
        StartTime=now - METRIC_LAG,
        EndTime=now,
        ScanBy="TimestampDescending",
    )
    return {
        queues[int(each["Id"][1:])]: each["Values"][0]
        for each in reply["MetricDataResults"]
        if each["Values"]
    }
