"""A stack's alarms, and the metrics that they and the dashboard read. Names may hold `${...}`, for `Fn::Sub`.

An alarm is paid for by the metrics that it reads. `docs/how-to/operate.md` quotes the descriptions.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from stillair import names
from stillair.deploy.cloudformation import STACK, Json, logical_id, ref, resource, sub
from stillair.deploy.queue_settings import Queue
from stillair.deploy.settings import Stage
from stillair.limits import OLD_MESSAGE_SECONDS

SCHEDULER = "${Scheduler}"


class Metric(NamedTuple):
    namespace: str
    name: str
    dimension: str
    value: str
    statistic: str


def own(name: str, statistic: str = "Sum") -> Metric:
    return Metric(names.METRICS_NAMESPACE, name, names.METRICS_DIMENSION, STACK, statistic)


def of_function(function: str, name: str, statistic: str = "Sum") -> Metric:
    return Metric("AWS/Lambda", name, "FunctionName", function, statistic)


def of_queue(queue: str, name: str) -> Metric:
    return Metric("AWS/SQS", name, "QueueName", names.resource(STACK, queue), "Maximum")


def waiting(queue: str) -> Metric:
    return of_queue(queue, "ApproximateNumberOfMessagesVisible")


def oldest(queue: str) -> Metric:
    return of_queue(queue, "ApproximateAgeOfOldestMessage")


def dead_letters(queue: str) -> Metric:
    return waiting(names.dead_letter_queue(queue))


PERIOD_SECONDS = 300
# The status report comes every 5 minutes, and one that is lost or late must not end an alarm.
REPORT_PERIOD_SECONDS = 3 * PERIOD_SECONDS
# How late a metric may come. SQS documents its delay, for a queue that has been inactive.
LATE_SECONDS = 300
LATE_SECONDS_OF_SQS = 900
# A new stack's first tick and status report, and their metric, come within this time of the alarm.
WARM_UP_MINUTES = 15
DOCTOR = f"stillair doctor --stack {STACK}"
THROTTLED = (
    f"Work is delayed, and none is lost. Run: {DOCTOR}. Raise Lambda's concurrent executions in Service "
    "Quotas, or lower the queues' concurrency in stillair.toml."
)


@dataclass(frozen=True)
class Alarm:
    title: str
    meaning: str
    action: str
    metrics: list[Metric]
    threshold: float = 1
    # The expression names the metrics m0, m1 and so on. Without one, the greatest of them counts.
    expression: str | None = None
    # So many periods must breach.
    periods: int = 1
    period_seconds: int = PERIOD_SECONDS
    is_for_silence: bool = False
    # Otherwise the minutes before the stack was made, or upgraded, would count against it.
    warms_up: bool = False

    @property
    def periods_read(self) -> int:
        """The newest periods are empty, or filled with zeros, until their metrics come. So more are read."""
        if self.is_for_silence:
            return self.periods
        is_of_sqs = any(each.namespace == "AWS/SQS" for each in self.metrics)
        return self.periods + (LATE_SECONDS_OF_SQS if is_of_sqs else LATE_SECONDS) // self.period_seconds

    def resource(self) -> Json:
        queries = [_query(f"m{at}", metric, self.period_seconds) for at, metric in enumerate(self.metrics)]
        if len(queries) > 1:
            # Gaps are filled, since CloudWatch does not say what MAX makes of them.
            filled = ", ".join(f"FILL({each['Id']}, 0)" for each in queries)
            greatest = f"MAX([{filled}])"
            queries.append({"Id": "result", "Label": self.title, "Expression": self.expression or greatest})
        queries[-1]["ReturnData"] = True
        warm_up = {
            "WarmUpPeriodDurationInMinutes": WARM_UP_MINUTES,
            "OnlyStartEvaluatingAfterWarmUpPeriodEnds": True,
        }
        return resource(
            "AWS::CloudWatch::Alarm",
            AlarmName=sub(f"{STACK}: {self.title}"),
            AlarmDescription=sub(f"{self.meaning} {self.action}"),
            Metrics=queries,
            ComparisonOperator="LessThanThreshold"
            if self.is_for_silence
            else "GreaterThanOrEqualToThreshold",
            Threshold=self.threshold,
            EvaluationPeriods=self.periods_read,
            DatapointsToAlarm=self.periods,
            WarmUpConfiguration=warm_up if self.warms_up else None,
            TreatMissingData="breaching" if self.is_for_silence else "notBreaching",
            AlarmActions=[ref("Topic")],
        )


def function_of(name: str, queue: Queue) -> str:
    """The name of the function that reads a task queue, for `Fn::Sub`."""
    return f"${{{logical_id('Tasks', name)}{'Launcher' if queue.runs_on == 'fargate' else 'Worker'}}}"


def alarms_of(stage: Stage) -> dict[str, Alarm]:
    """The alarms, by logical id."""
    alarms = _of_stack(stage) + [each for item in stage.queues.items() for each in _of_queue(stage, *item)]
    return {logical_id("Alarm", alarm.title): alarm for alarm in alarms}


def _of_stack(stage: Stage) -> list[Alarm]:
    return [
        Alarm(
            "scheduler silent",
            "The minute tick has not run for 5 minutes, so schedules start no runs and nothing is repaired.",
            # As it names the function, the alarm is made after that, and is deleted before it.
            f"Run: {DOCTOR}. With only AWS's console: enable the EventBridge schedule "
            f"{names.resource(STACK, names.TICK_SCHEDULE)} of {SCHEDULER}, and see Errors on the "
            f"dashboard {STACK}. Remove any reserved concurrency from that function. Work then catches up "
            "by itself.",
            [own("Ticks")],
            periods=5,
            period_seconds=60,
            is_for_silence=True,
            warms_up=True,
        ),
        Alarm(
            "status report silent",
            "No status report has finished for 20 minutes, so no alarm tells of dead letters or of a "
            "stalled queue.",
            f"Run: {DOCTOR}. With only AWS's console: enable the EventBridge schedule "
            f"{names.resource(STACK, names.REPORT_SCHEDULE)} of {SCHEDULER}, and look for that function's "
            "timeouts in its log. If it times out or runs out of memory, raise the `MemorySize` of "
            "`Scheduler` in template.yaml.",
            # A tick sends 1 and a report 0, which saves paying for another metric.
            [own("Ticks", "Minimum")],
            periods=4,
            warms_up=True,
        ),
        Alarm(
            "scheduler errors",
            "The scheduler keeps failing at something. Other work goes on.",
            f"Errors on the dashboard {STACK} names the DAG or run, and the cause. Run: {DOCTOR}.",
            [own("SchedulerErrors")],
            periods=3,
        ),
        Alarm(
            "dead letters",
            "A message has run out of tries. If it is an event, runs wait until it is sent again.",
            f"Run: stillair dead-letters list --stack {STACK}. That gives each one's reason. Once it is "
            "fixed, run `resend` in place of `list`, or `discard` for one that can never work.",
            [own("DeadLetters", "Maximum")],
            period_seconds=REPORT_PERIOD_SECONDS,
        ),
        Alarm(
            "old messages",
            "Events, results or alerts have waited 20 minutes for the scheduler or the notifier.",
            f"Run: {DOCTOR}. With only AWS's console: in Lambda, enable the SQS triggers of {SCHEDULER} "
            "and ${Notifier}.",
            list(map(oldest, names.OWN_QUEUES)),
            threshold=OLD_MESSAGE_SECONDS,
        ),
        Alarm(
            "stalled queue",
            "A task has waited long, and its queue's workers start nothing or Fargate gives it no container.",
            f"The dashboard {STACK} names the queue, the task and Fargate's reason. Run: {DOCTOR}. "
            "The doctor's probe says what the workers cannot reach.",
            [own("MinutesStalled", "Maximum")],
            threshold=stage.alerting.alarms.wait_minutes,
            period_seconds=REPORT_PERIOD_SECONDS,
        ),
        Alarm(
            "scheduler throttled",
            "Lambda keeps throttling the scheduler.",
            THROTTLED,
            [of_function(SCHEDULER, "Throttles")],
            periods=2,
        ),
        Alarm(
            "tables throttled",
            "DynamoDB keeps throttling the stack.",
            f"Work is delayed, and none is lost. See what is so busy with: stillair workers --stack {STACK}. "
            f"To slow it, run: stillair parallelism 16 --stack {STACK}.",
            [own("TableThrottles")],
            periods=2,
        ),
        Alarm(
            "runaway invocations",
            "The scheduler has run far more often than expected in an hour, which costs money. DAGs or "
            "producers may be starting one another in a loop.",
            f"Stop tasks with: stillair hold --stack {STACK}. Busiest DAGs on the dashboard {STACK} "
            "names the DAG: pause it, then run `release`. If the load is meant, raise invocations_an_hour "
            "in stillair.toml.",
            [of_function(SCHEDULER, "Invocations")],
            threshold=stage.alerting.alarms.invocations_an_hour,
            period_seconds=3600,
        ),
        Alarm(
            "alerts undelivered",
            "An alert about a DAG could not be sent, so someone has not heard of a failure.",
            f"Read it, and why, with: stillair alerts list --stack {STACK}. Fix the channel, and run: "
            f"stillair alerts test --stack {STACK}.",
            [own("AlertsUndelivered")],
        ),
    ]


def _of_queue(stage: Stage, name: str, queue: Queue) -> list[Alarm]:
    sqs, function = names.task_queue(name), function_of(name, queue)
    old_messages = Alarm(
        f"queue {name} old messages",
        f"Tasks have waited long for a worker of the queue {name}: it has too few, or none.",
        f"Run: {DOCTOR}. With only AWS's console: in Lambda, enable the SQS trigger of {function}. If its "
        "workers are all busy, raise the queue's concurrency in stillair.toml.",
        [oldest(sqs)],
        threshold=stage.alerting.alarms.wait_minutes * 60,
    )
    if queue.runs_on == "fargate":
        # A launcher needs as little of Lambda's quota as the scheduler, whose alarm stands for both.
        return [old_messages]
    return [
        # The message of a task that runs on Lambda, or whose worker died, is old without waiting.
        replace(old_messages, metrics=[waiting(sqs), oldest(sqs)], expression="IF(m0 > 0, m1, 0)"),
        Alarm(
            f"queue {name} throttled",
            f"Lambda keeps throttling the queue {name}.",
            THROTTLED,
            [of_function(function, "Throttles")],
            periods=2,
        ),
    ]


def _query(query_id: str, metric: Metric, seconds: int) -> Json:
    dimension = {"Name": metric.dimension, "Value": sub(metric.value)}
    identity = {"Namespace": metric.namespace, "MetricName": metric.name, "Dimensions": [dimension]}
    return {
        "Id": query_id,
        "MetricStat": {"Metric": identity, "Period": seconds, "Stat": metric.statistic},
        "ReturnData": False,
    }
