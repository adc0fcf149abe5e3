"""Record a stack midway: `python -m tests.formats.record tests/formats/recorded/NAME.json`.

Add a recording when a release stores something new. Never replace one that has been released.
"""

import json
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from stillair.engine.claims import PARALLELISM, pool_gate, runs_gate
from stillair.engine.containers import ContainerSpec
from stillair.engine.human_input import User
from stillair.engine.long_tasks import TaskMove
from stillair.engine.states import RunState
from stillair.events.assets import AssetEvent
from stillair.folders.settings import FolderSettings
from stillair.local.play import publish_locally
from stillair.local.settle import Watchers
from stillair.local.stack import LocalStack
from stillair.local.template import CONTAINERS_QUEUE
from stillair.operations.backups.suspending import change_parallelism
from stillair.operations.cutover import backlog
from stillair.operations.cutover.backlog import Owed
from stillair.operations.cutover.moves import MovedHead
from stillair.operations.events import history, replaying
from stillair.operations.events.watchers import list_watchers
from stillair.operations.partitions import by_hand
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.definitions import Sending, send_definition
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.publishing import Memory, Options
from stillair.operations.runs import backfills, human_input
from stillair.operations.runs.amending import apply_plans
from stillair.operations.runs.clearing import Clear, plan_clear
from stillair.operations.runs.marking import plan_run_mark
from stillair.operations.runs.selecting import RunFilter
from stillair.operations.stack import pools
from stillair.records.alerts import (
    AddressedAlert,
    Alert,
    AlertMessage,
    LineageBatch,
    Notice,
    Outbox,
    PastAlertMessage,
    Trial,
)
from stillair.records.assets import AssetDirectory
from stillair.records.backfills import BackfillOptions
from stillair.records.containers.record import Container, ContainerMessage
from stillair.records.containers.request import ContainerRequest
from stillair.records.dags import Readmission, dag_key
from stillair.records.gates import Suspension
from stillair.records.health import DeadlineCheck, FailedRun, Heartbeat, Late, ProbeAnswer
from stillair.records.jobs import Job, task_key
from stillair.records.keys import Kind
from stillair.records.messages import JobMessage
from stillair.records.results import Workplace
from stillair.records.runs import Run
from stillair.records.s3_objects import ReportedObject, UnmatchedObject
from stillair.records.staleness import PeriodTimer
from stillair.records.watchers import Receipt
from stillair.rules.gates.spreading import plan_spread
from stillair.rules.plan import Plan
from stillair.rules.runs import timers
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention import expire_run
from stillair.scheduler.watchers import ask_for_turns
from stillair.store.asset_states import AssetState
from stillair.store.executor import Executor
from stillair.store.failures import record_failures, record_step_failures
from tests.api.support import USER, Client
from tests.formats import snapshots
from tests.harness import Lab

LINEAGE_EVENT = {"run": {"facets": {"stillair": {"dag_id": "midway", "run_id": "run"}}}}


def finish_some_work(lab):
    pools.set_pool(lab.store, "narrow", 2)
    with lab.stack.paused():
        publish_locally(lab.stack, check(lab.stack.runtime, lab.folder), Options("recorded", pause_new=False))
        Watchers(lab.store)
    lab.send("months", "2026-01", "2026-02", "2026-03", "2026-04", "junk")
    lab.send("days", "2025-12-31")
    lab.send("dismissed")
    history.dismiss(lab.store, [each for each in lab.rejected() if each.asset == "dismissed"])
    lab.send("months", "2025-07")
    by_hand.drop(lab.store, by_hand.plan_dropping(lab.store, "rollup", "2025-Q3"))
    lab.send("unknown")
    lab.send("halves", "left", "right", "left")
    assert lab.run("guarded", lab.stack.clock.now()).state == "success"
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(days=2))
    runtime = lab.stack.runtime
    with mock.patch.object(runtime, "_settings", replace(runtime.settings, run_retention_days=1)):
        expire_run(Agenda(lab.store, {}, 60), next(lab.store.db.records(Run, Kind.RUN, "daily")))


def definition(task_id):
    bash = {"operator": "airflow.operators.bash.BashOperator", "bash_command": "true", "owner": "data"}
    return {"sent": {"doc_md": "# Sent", "tasks": {task_id: bash}}}


def use_the_api(lab):
    api = Client(lab)
    api.ok("PUT", "/api/stillair/v1/definitions/sent", definition("first"))
    api.ok("POST", "/api/v2/dags/sent/dagRuns", {"dag_run_id": "by-api", "note": "A note"})
    lab.settle()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "broken.py").write_text("import stillair.absent")
        publish_locally(lab.stack, check(lab.stack.runtime, Path(folder)), Options("broken"))


SHELVED = """
from airflow.sdk import DAG, task

with DAG("shelved"):
    task(lambda: (1, 2), task_id="echo")()

with DAG("labelled"):
    task(lambda x: x, task_id="each", map_index_template="{{ task.op_kwargs.x }}").expand(x=["a"])
"""
POLICIES = """
from airflow.listeners import hookimpl
from airflow.listeners.listener import get_listener_manager

def task_instance_mutation_hook(ti, dag_run):
    ti.priority_weight = 3 if dag_run.conf.get("urgent") else 1 + bool(ti.try_number)

class Listener:
    @hookimpl
    def on_dag_run_success(self): ...

get_listener_manager().add_listener(Listener())
"""


def use_backends(lab):
    config = {
        "core": {"xcom_backend": "shelf.Shelf"},
        "secrets": {"backend": "airflow.secrets.local_filesystem.LocalFilesystemBackend"},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shelved.py").write_text(SHELVED)
        Path(folder, "airflow_local_settings.py").write_text(POLICIES)
        Path(folder, "shelf.py").write_text("from airflow.sdk import BaseXCom\nclass Shelf(BaseXCom): pass")
        layout, options = Layout(FolderSettings(config=config)), Options("shelved", pause_new=False)
        # Its DAGs are carried to another bundle, get a version, and then follow their source as under `dev`.
        saves = [("a.txt", None), ("b.txt", None), ("shelved.py", memory := Memory()), ("c.txt", memory)]
        for file, remembered in saves:
            with Path(folder, file).open("a") as saved:
                saved.write("\n")
            checked = check(lab.stack.runtime, Path(folder), layout=layout)
            publish_locally(lab.stack, checked, options, remembered)
    assert lab.run("shelved", urgent=True).state == lab.run("labelled").state == "success"


def stop_more_midway(lab):
    """Returns the messages that were on their way."""
    store, messages = lab.store, []

    def hold_back(is_held):
        lab.stack.wait_until_idle()
        lab.stack.drop_messages = lambda queue, body: (
            is_held(queue, body) and not messages.append((queue, body))
        )

    asking, deferring = lab.trigger("asking"), lab.trigger("deferring")
    hold_back(
        lambda queue, body: (
            queue != "wake" and any(each in body for each in ("echo", "EVALUATION", "CALLBACK", "WATCHER"))
        )
    )
    apply_plans(store, plan_clear(store, Clear(RunFilter("shelved"))))
    apply_plans(store, plan_run_mark(store, "deferring", deferring, RunState.SUCCESS))
    lab.stack.wait_until_idle()
    for gate in (PARALLELISM, pool_gate("narrow"), runs_gate("midway")):
        Executor(store).follow(plan_spread, gate)
    for dag_id in ("midway", "midway", "producer"):
        lab.trigger(dag_id)
    ask_for_turns(store, list_watchers(store)[0].id, 1)
    plan = backfills.plan_backfill(store, "daily", "2025-12-30", "2025-12-31", BackfillOptions(), {})
    backfills.start_backfill(store, plan, USER)
    redoing = BackfillOptions(reprocess_behavior="completed")
    backfills.start_backfill(
        store, backfills.plan_backfill(store, "backfilled", *["2025-12-31"] * 2, redoing, {})
    )
    hold_back(lambda queue, body: True)

    claimed = next(JobMessage.from_body(body) for _, body in messages if "echo#" in body)
    workplace = Workplace(queue="default", log_stream="dead")
    store.db.commit(Job(claimed.job, attempt=claimed.attempt).claim_if_queued(workplace, store.runtime.now()))
    apply_plans(store, plan_clear(store, Clear(RunFilter("rollup"))))
    store.db.commit(
        Readmission(dag_id="rollup", changed_at=store.runtime.now(), due_at=store.runtime.now()).save()
    )
    by_hand.start_refresh(store, by_hand.plan_refresh(store))
    replaying.replay(store, "rollup", [each.id for each in lab.rejected() if each.dag_id])
    send_definition(store, Sending("sent", json.dumps(definition("second")).encode(), True, False, "arn"), 0)
    record_failures(store, {"a message": ValueError("no good")})
    lab.post("months", "2026-05", id="on its way")
    human_input.answer_request(store, ("asking", asking, "gate", 0), User.signed_by(USER), ["Approve"], {})
    return messages


def store_a_run_as_a_large_one(store):
    def page(known):
        plan, run = Plan(), known.db.get(Run, key)
        timers.page_timers(known, plan, run)
        assert run.progress.timer_pages
        plan.commit(run.save())
        return plan

    key = next(run.key for run in store.db.records(Run, Kind.RUN, "midway") if run.progress.timers)
    with (
        mock.patch.multiple(timers, TIMERS_IN_A_PAGE=1, NEAR_TIMERS=1),
        mock.patch.object(Run, "inline_bytes", 600),
    ):
        Executor(store).follow(page)
    record_step_failures(store, {key: ValueError("no good")})


def stop_a_cutover_midway(store):
    now, head = store.runtime.now(), store.db.get(MovedHead, dag_key("moved"))
    asset = AssetDirectory(store).resolve("quarters")
    event = AssetEvent(id="airflow-1", asset=asset, timestamp=now, partition_key="2026-01")
    with mock.patch.object(backlog, "ADMITTING_SECONDS", -1):
        assert not backlog.deliver(store, "moved", [Owed(event, {"2026-02"})])
    head.cutover, head.misses_events_after, head.has_backlog = "switching", now, True
    store.db.commit(head.save())


def leave_alerts_on_their_way(store):
    now = store.runtime.now()
    alert = Alert(occasion="failure", at=now, dag_id="midway", task_id="echo", log_url="https://example.com")
    addressed = [AddressedAlert(alert=alert, channels=["topic"]).model_dump(mode="json")]
    dispatch = AlertMessage(id="sent", alerts=[alert], tries=1)
    for record in (
        Notice(id="notice", alerts=store.blobs.pack(addressed), due_at=now),
        Outbox(channel="topic", waiting=[alert], sending=dispatch, not_before=now),
        LineageBatch(id="lineage", events=store.blobs.pack([LINEAGE_EVENT]), send_at=now),
        PeriodTimer(dag_id="copy", within=now, due_at=now),
        DeadlineCheck(rule="rule", deadline=now),
    ):
        store.db.commit(record.save())
    for record in (
        PastAlertMessage(at=now, channel="topic", dispatch=dispatch),
        UnmatchedObject(at=now, bucket="lake", object_key="part-0"),
        ReportedObject(at=now, content_id="content", notified_at=now),
        Receipt(at=now, message="message"),
        Trial(id="trial", at=now),
        Late(dag_id="daily", deadline=now, reason="It is late."),
        Heartbeat(at=now, can_be_suspended=True),
        AssetState(asset="months", name="watermark", value="2026-04"),
        FailedRun(at=now, dag_id="midway", run_id="deleted"),
        ProbeAnswer(id="probe", at=now, release="0"),
    ):
        store.db.commit(record.put())


def leave_a_move_and_a_container(store):
    """The container's try has ended, and the launcher has yet to remove it. Returns its message."""
    now, head = store.runtime.now(), store.db.get(MovedHead, dag_key("daily"))
    (task,) = store.dag(head.version.dag_hash).tasks
    head.moves[task.task_id] = TaskMove(cause="limit", at=now, seconds=1800, run_id="deleted")
    container = Container(
        job=task_key("daily", "deleted", task.task_id),
        name="0" * 16,
        try_number=1,
        queue=CONTAINERS_QUEUE,
        request=ContainerRequest(spec=ContainerSpec(image="alpine", command=["true"]), variables=["DAY"]),
        created_at=now,
        state="stopped",
        exit_code=0,
        due_at=now,
    )
    store.db.commit(head.save(), container.save())
    return ContainerMessage(container=container.key).to(container.queue)[:2]


def leave_a_killed_backups_suspension(store):
    lapsed = Suspension(owner="backup", until=store.runtime.now())
    change_parallelism(store, lambda gate: gate.model_copy(update={"suspension": lapsed}))


def main(path):
    with LocalStack(start_at=datetime(2026, 1, 5, tzinfo=UTC)) as stack:
        lab = Lab(stack, Path(__file__).with_name("dags"), [])
        finish_some_work(lab)
        use_the_api(lab)
        use_backends(lab)
        messages = stop_more_midway(lab)
        store_a_run_as_a_large_one(lab.store)
        stop_a_cutover_midway(lab.store)
        leave_alerts_on_their_way(lab.store)
        messages.append(leave_a_move_and_a_container(lab.store))
        leave_a_killed_backups_suspension(lab.store)
        recording = {
            "time": stack.clock.now().isoformat(),
            "messages": messages,
            **snapshots.take(stack.runtime),
        }
    Path(path).write_text(
        json.dumps(recording | {"shapes": snapshots.shapes()}, indent=0, sort_keys=True) + "\n"
    )


if __name__ == "__main__":
    main(sys.argv[1])
