"""A stack's dashboard. Only its last three widgets read the logs that hold tasks' output.

Task code can write to its queue's log group, and so can forge a time. It cannot forge a failure, since
those are read from the scheduler's log alone. A try's time runs from its first start, so it includes a
sensor's waits, and a try whose worker died has none.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

from stillair import names
from stillair.deploy.cloudformation import STACK, Json, ref, resource, sub
from stillair.deploy.queue_settings import Queue
from stillair.deploy.resources import alarms
from stillair.deploy.resources.alarms import SCHEDULER, Metric, function_of, own
from stillair.deploy.settings import Stage

REGION = "${AWS::Region}"
WIDTH, ROWS = 24, 50
GUIDE = (
    f"**{STACK}.** A red alarm says what to do: open it. For a failure, paste its `LogUrl` into the address "
    "bar. Tables with a `seen` column are updated every 5 minutes, so a row last seen before that is over. "
    f"From a terminal: `stillair doctor --stack {STACK}`."
)
TIMES_GUIDE = (
    "**Times, in seconds.** Choose a longer period to see a trend, and give a DAG or a task at the top to "
    "narrow the graphs. Each of the three widgets below scans all that tasks printed in the period, at "
    "$0.005 a GB, so leave automatic refresh off."
)
# CloudWatch puts what a viewer types, a regular expression, in place of each word.
VARIABLES = {"DAG": "DAG_PATTERN", "Task": "TASK_PATTERN"}
CHOSEN_DAG, CHOSEN_TASK = "dag_id like /^(DAG_PATTERN)$/", "task_id like /^(TASK_PATTERN)$/"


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
        *_most_failing(),
        *_slowest(stage),
    ]
    lines = ",\n".join(map(json.dumps, widgets))
    variables = json.dumps([_variable(*each) for each in VARIABLES.items()])
    body = f'{{"start": "-PT12H", "variables": {variables}, "widgets": [\n{lines}\n]}}\n'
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
        "Throttles by DynamoDB": own("TableThrottles"),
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
            groups=["notifier"],
        ),
    ]


def _most_failing() -> list[Json]:
    """Only the scheduler logs a failure, in a group to which no task can write."""
    span = "min(@timestamp) as oldest, max(@timestamp) as newest"
    return [
        _table(
            "Most failing DAGs",
            f'filter action = "run_finished" and state = "failed" | stats count(*) as failed_runs, {span}'
            " by dag_id | sort failed_runs desc",
            width=WIDTH // 2,
        ),
        _table(
            "Most failing tasks",
            'filter action = "task_failed" | stats count(*) as failed_tries,'
            f' sum(strcontains(state, "failed")) as with_no_retry_left, {span}'
            " by dag_id, task_id | sort failed_tries desc",
            width=WIDTH // 2,
        ),
        _table(
            "Failures by the hour",
            f'filter {CHOSEN_DAG} and ((action = "run_finished" and state = "failed")'
            f' or (action = "task_failed" and {CHOSEN_TASK}))'
            ' | stats sum(strcontains(action, "run_finished")) as failed_runs,'
            ' sum(strcontains(action, "task_failed")) as failed_tries by bin(1h)',
            view="timeSeries",
        ),
    ]


def _slowest(stage: Stage) -> list[Json]:
    """A worker logs the end of each try, and that of a run whose last step it takes."""
    workers = [names.task_queue(name) for name in stage.queues]
    both = [names.SCHEDULER_LOG, *workers]

    def ranking(title: str, action: str, seconds: str, subject: str, groups: list[str]) -> Json:
        stats = (
            f"avg({seconds}) as mean, max({seconds}) as longest, earliest({seconds}) as oldest,"
            f" latest({seconds}) as newest, count(*) as times"
        )
        query = f'filter action = "{action}" and ispresent({seconds}) | stats {stats} by {subject}'
        return _table(title, f"{query} | sort mean desc", width=WIDTH // 2, groups=groups)

    return [
        _widget("text", WIDTH, 2, markdown=TIMES_GUIDE),
        ranking("Slowest DAGs", "run_finished", "run_seconds", "dag_id", both),
        ranking("Slowest tasks", "task_finished", "try_seconds", "dag_id, task_id", workers),
        _table(
            "Times by the hour",
            f'filter {CHOSEN_DAG} and (action = "run_finished"'
            f' or (action = "task_finished" and {CHOSEN_TASK}))'
            " | stats avg(run_seconds) as mean_run, max(run_seconds) as longest_run,"
            " avg(try_seconds) as mean_try, max(try_seconds) as longest_try by bin(1h)",
            groups=both,
            view="timeSeries",
        ),
    ]


def _variable(label: str, word: str) -> Json:
    kind = {"type": "pattern", "pattern": word, "inputType": "input"}
    return kind | {"id": label.lower(), "label": label, "defaultValue": ".*", "visible": True}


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
    title: str,
    query: str,
    width: int = WIDTH,
    groups: Sequence[str] = (names.SCHEDULER_LOG,),
    view: str = "table",
) -> Json:
    limit = f" | limit {ROWS}" if view == "table" else ""
    sources = "".join(f"SOURCE '/stillair/{STACK}/{group}' | " for group in groups)
    return _widget("log", width, 6, title=title, region=REGION, view=view, query=sources + query + limit)


def _widget(kind: str, width: int, height: int, **properties: object) -> Json:
    """With no position, CloudWatch puts each in the next place that is free."""
    return {"type": kind, "width": width, "height": height, "properties": properties}
