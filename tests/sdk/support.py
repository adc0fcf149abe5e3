"""A stack in memory, as far as task code can tell."""

import json
from datetime import UTC, datetime, timedelta

from stillair.documents import Payload
from stillair.engine.instances import instance_name, split_name
from stillair.engine.states import RunState, RunType
from stillair.engine.tries import DEFERRAL, HANDED_OVER, RETURN_VALUE, RunFacts, RunSummary, TryRequest
from stillair.events.assets import AssetEvent, SerializedAsset
from stillair.sdk.execution.logs import log_to_output
from stillair.sdk.execution.running import run_task
from stillair.sdk.loading.serializing import serialize_dag
from stillair.sdk.serializing.xcom import plain_value

NOW = datetime(2026, 3, 1, 12, 34, 56, tzinfo=UTC)


def event(name, minute=0, uri=None, **fields):
    asset = SerializedAsset(name=name, uri=uri or name)
    return AssetEvent(id=f"{name}-{minute}", asset=asset, timestamp=NOW + timedelta(minutes=minute), **fields)


class Services:
    def __init__(self, triggering=(), history=(), assets=()):
        self.stored = {}
        self.triggering = list(triggering)
        self.history = list(history)
        self.assets = list(assets)
        self.calls = []
        self.mapped = {}
        self.other_runs = []
        self.rendered = []
        self.pushed = {}
        self.state = {}
        self.labels = []

    def show_rendered(self, fields):
        self.rendered.append(fields)

    def show_label(self, label):
        self.labels.append(label)

    def asset_state(self, asset, key):
        return None

    def xcom_keys(self, output):
        return list(json.loads(output.text) if output else self.pushed)

    def push_xcom(self, key, text):
        self.pushed[key] = text

    def pushed_xcom(self, key):
        return self.pushed.get(key, b"")

    def task_state(self, key):
        return self.state.get(key)

    def set_task_state(self, key, entry):
        self.state = {} if key is None else self.state | {key: entry}

    def outputs(self, dag_id, run_id, instances):
        self.calls.append(("outputs", instances))
        return self._outputs(dag_id, run_id, lambda name: name in instances)

    def mapped_outputs(self, dag_id, run_id, task_id):
        return self._outputs(dag_id, run_id, lambda name: split_name(name)[0] == task_id)

    def _outputs(self, dag_id, run_id, is_wanted):
        stored = self.stored | {
            (*place[:2], instance_name(place[2], at)): each
            for place, instances in self.mapped.items()
            for at, each in instances.items()
        }
        return {
            name: Payload(text=json.dumps(xcoms))
            for (*run, name), xcoms in stored.items()
            if run == [dag_id, run_id] and xcoms and is_wanted(name)
        }

    def previous_run(self, state):
        self.calls.append(("previous_run", state))
        return next((each for each in reversed(self.other_runs) if state in (None, each.state)), None)

    def runs(self, dag_id, run_ids, logical_dates):
        return [
            each for each in self.other_runs if each.run_id in run_ids or each.logical_date in logical_dates
        ]

    def triggering_events(self):
        self.calls.append(("triggering_events",))
        return self.triggering

    def past_events(self, selector, after, before, ascending, limit):
        self.calls.append(("past_events", ascending, limit))
        events = [
            each
            for each in self.history
            if selector.selects(each.asset.name, each.asset.uri, each.aliases)
            and (after or each.timestamp) <= each.timestamp <= (before or each.timestamp)
        ]
        return sorted(events, key=lambda each: each.timestamp, reverse=not ascending)[:limit]

    def find_asset(self, selector):
        self.calls.append(("find_asset", selector.label))
        return next((asset for asset in self.assets if selector.selects(asset.name, asset.uri, [])), None)


def other_run(run_id, state=RunState.SUCCESS, **fields):
    return RunSummary(
        dag_id="other", run_id=run_id, run_type=RunType.MANUAL, run_after=NOW, state=state, **fields
    )


def request(dag, task_id, conf=None, try_number=1, **facts):
    own = {name: facts.pop(name) for name in TryRequest.model_fields.keys() & facts.keys()}
    run = RunFacts(
        **{"dag_id": dag.dag_id, "run_id": "run", "run_type": RunType.MANUAL, "run_after": NOW, **facts}
    )
    return TryRequest(
        run=run,
        run_started_at=NOW,
        conf=conf or {},
        task_id=task_id,
        try_number=try_number,
        started_at=NOW,
        **own,
    )


def run(dag, task_id, services=None, **details):
    """One try, whose XComs later tries with the same services can pull."""
    services = services or Services()
    asked = request(dag, task_id, **details)
    if not asked.memo.keys() & {DEFERRAL, HANDED_OVER}:
        services.pushed = {}
    log_to_output()
    outcome = run_task(dag, asked, services)
    outcome = type(outcome).model_validate_json(outcome.to_json())
    outcome.xcoms = {key: json.loads(text) for key, text in services.pushed.items()}
    place = (dag.dag_id, asked.run.run_id, task_id)
    if asked.map_index < 0:
        services.stored[place] = outcome.xcoms
    else:
        services.mapped.setdefault(place, {})[asked.map_index] = outcome.xcoms
    return outcome


def run_all(dag, services=None, **details):
    """Every task in order, whatever became of those before it."""
    services = services or Services()
    return {task.task_id: run(dag, task.task_id, services, **details) for task in serialize_dag(dag).tasks}


def returned(outcome):
    assert outcome.result == "success", outcome.error
    return plain_value(outcome.xcoms.get(RETURN_VALUE))


def upstream(dag):
    return {task.task_id: task.upstream for task in serialize_dag(dag).tasks}
