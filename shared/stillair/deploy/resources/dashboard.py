"""A stack's dashboard. Its tables read no task's output, so they are cheap to refresh."""

import json
from collections.abc import Iterable, Mapping

from stillair import names
from stillair.deploy.cloudformation import STACK, Json, ref, resource, sub
from stillair.deploy.resources import alarms
from stillair.deploy.resources.alarms import SCHEDULER, Metric, function_of, own
from stillair.deploy.settings import Queue, Stage

REGION = "${AWS::Region}"
WIDTH, ROWS = 24, 50
GUIDE = (
    f"**{STACK}.** A red alarm says what to do: open it. For a failure, paste its `LogUrl` into the address "
    "bar. Tables with a `seen` column are updated every 5 minutes, so a row last seen before that is over. "
    f"From a terminal: `stillair doctor --stack {STACK}`."
)


def dashboard(stage: Stage, alarm_ids: Iterable[str]) -> Json:
    states = {
        "title": "Alarms",
        "sortBy": "stateUpdatedTimestamp",
        "alarms": [f"${{{each}.Arn}}" for each in alarm_ids],
    }
    widgets = [
        _widget("text", WIDTH, 2, markdown=GUIDE),
        _widget("alarm", WIDTH, 4, **states),
        *_of_stack(),
        *(widget for item in stage.queues.items() for widget in _of_queue(*item)),
    ]
    lines = ",\n".join(map(json.dumps, widgets))
    body = f'{{"start": "-PT12H", "widgets": [\n{lines}\n]}}\n'
    return resource(
        "AWS::CloudWatch::Dashboard", DashboardName=ref("AWS::StackName"), DashboardBody=sub(body)
    )


def _of_stack() -> list[Json]:
    outcomes = {
        "Tasks failed": own("TasksFailed"),
        "Deadlines missed": own("DeadlinesMissed"),
        "Events rejected": own("EventsRejected"),
        "Alerts undelivered": own("AlertsUndelivered"),
    }
    scheduler = {
        "Ticks (5 is healthy)": own("Ticks"),
        "Errors": own("SchedulerErrors"),
        "Crashes": alarms.of_function(SCHEDULER, "Errors"),
        "Throttles": alarms.of_function(SCHEDULER, "Throttles"),
    }
    backlog = {f"Waiting: {queue}": alarms.waiting(queue) for queue in names.OWN_QUEUES}
    backlog |= {f"Dead: {queue}": alarms.dead_letters(queue) for queue in names.OWN_QUEUES}
    failure = _latest("map_index partition_key try_number state error log_url")
    return [
        _graph("Is the scheduler alive?", scheduler),
        _graph("What went wrong?", outcomes),
        _graph("Does the scheduler keep up?", backlog),
        # A row for each task of a run, or one mapped task's thousand failures would hide all others.
        _table(
            "What failed?",
            'filter action = "task_failed" | stats max(@timestamp) as newest, count(*) as failures,'
            f" {failure} by dag_id, task_id, run_id | sort newest desc",
        ),
        _newest(
            "Failed runs",
            'action = "run_finished" and state = "failed"',
            "dag_id, run_id, partition_key, error",
        ),
        _last_seen("What is late?", "late", "dag_id, run_id", "partition_key minutes_late reason"),
        _last_seen(
            "Which queue is backed up?",
            "queue_busy",
            "queue",
            "running queued minutes reason dag_id task_id map_index partition_key run_id try_number",
        ),
        _last_seen(
            "Which pool is backed up?", "limit_busy", "gate", "slots used waiting_runs held_by next_in_line"
        ),
        _last_seen("Which partitions wait?", "partition_waiting", "dag_id, partition_key", "reason"),
        _newest(
            "What was rejected?",
            'action = "event_rejected"',
            "asset, partition_key, dag_id, reason, event_id",
        ),
        _newest("Errors", 'level = "ERROR"', "action, dag_id, run_id, error, message_id"),
        _table(
            "Busiest DAGs",
            'filter action = "run_started" | stats count(*) as runs by dag_id | sort runs desc',
            width=WIDTH // 3,
        ),
        _table(
            "Alerts",
            "filter ispresent(channel) | sort @timestamp desc"
            " | display @timestamp, action, channel, dag_id, task_id, run_id, reason",
            width=WIDTH - WIDTH // 3,
            group="notifier",
        ),
    ]


def _of_queue(name: str, queue: Queue) -> list[Json]:
    sqs, function = names.task_queue(name), function_of(name, queue)
    backlog = {"Waiting": alarms.waiting(sqs), "Dead": alarms.dead_letters(sqs)}
    trouble = {
        "Crashes": alarms.of_function(function, "Errors"),
        "Throttles": alarms.of_function(function, "Throttles"),
    }
    if queue.runs_on == "fargate":
        # ECS has no free metric for tasks that belong to no service.
        query = (
            f'filter action = "queue_busy" and queue = "{name}"'
            " | stats max(running) as containers, max(queued) as waiting by bin(5m)"
        )
        busy = _table(f"Queue {name}: how busy?", query, width=WIDTH // 3, view="timeSeries")
    else:
        workers = alarms.of_function(function, "ConcurrentExecutions", "Maximum")
        busy = _graph(f"Queue {name}: how busy?", {"Workers at once": workers})
    return [
        _graph(f"Queue {name}: messages", backlog | trouble),
        _graph(f"Queue {name}: oldest message, in seconds", {"Age": alarms.oldest(sqs)}),
        busy,
    ]


def _graph(title: str, lines: Mapping[str, Metric]) -> Json:
    drawn = [[*metric[:-1], {"stat": metric.statistic, "label": label}] for label, metric in lines.items()]
    axis = {"left": {"min": 0}}
    return _widget("metric", WIDTH // 3, 6, title=title, region=REGION, period=300, metrics=drawn, yAxis=axis)


def _newest(title: str, condition: str, columns: str) -> Json:
    return _table(title, f"filter {condition} | sort @timestamp desc | display @timestamp, {columns}")


def _last_seen(title: str, action: str, subject: str, columns: str) -> Json:
    """A table with each subject's latest line in the scheduler's five-minute status report."""
    stats = f"stats max(@timestamp) as seen, {_latest(columns)} by {subject}"
    return _table(title, f'filter action = "{action}" | {stats} | sort seen desc')


def _latest(columns: str) -> str:
    """A column cannot take the name of its own field."""
    return ", ".join(f"latest({column}) as {column.title().replace('_', '')}" for column in columns.split())


def _table(
    title: str, query: str, width: int = WIDTH, group: str = names.SCHEDULER_LOG, view: str = "table"
) -> Json:
    limit = f" | limit {ROWS}" if view == "table" else ""
    source = f"SOURCE '/stillair/{STACK}/{group}' | {query}{limit}"
    return _widget("log", width, 6, title=title, region=REGION, view=view, query=source)


def _widget(kind: str, width: int, height: int, **properties: object) -> Json:
    """With no position, CloudWatch puts each in the next place that is free."""
    return {"type": kind, "width": width, "height": height, "properties": properties}
