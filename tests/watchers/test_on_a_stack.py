"""Watchers on a local stack."""

import json

import pytest

from stillair.events.assets import AssetSelector
from stillair.local.testing.tester import DagTester
from stillair.names import TABLES
from stillair.operations.dags import state as dags
from stillair.operations.events.watchers import list_watchers
from stillair.records.assets import past_events
from stillair.records.keys import Kind
from tests.api.support import Client
from tests.harness import stillair, stillair_here, tasks_of, write_dag
from tests.watchers.support import OWN_QUEUE_TRIGGER, TeamsQueue, write_module

PASSWORD = "hunter2-hunter2"
DAGS = """
from airflow.sdk import AssetWatcher
from own import Queued

def watched(name):
    return Asset(name, watchers=[AssetWatcher(name=f"{{name}}_queue", trigger=Queued({url!r}, {password!r}))])

orders = watched("orders")
with DAG("load", schedule=[orders]):
    @task
    def read(triggering_asset_events):
        return [event.extra for event in triggering_asset_events[orders]]
    read()

with DAG("audit", schedule=[orders, watched("copies")]):
    EmptyOperator(task_id="t")
"""


@pytest.fixture
def queue(lab, tmp_path):
    write_module(lab.folder, tmp_path / "steps", OWN_QUEUE_TRIGGER)
    return TeamsQueue(lab.stack.runtime.client("sqs"))


def payloads(lab, asset="orders"):
    events = past_events(lab.store, AssetSelector(name=asset), None, None, True, None)
    return [event.extra["payload"] for event in events]


def turns(lab):
    return sum(record.get("action") == "watcher_turn_finished" for record in lab.logs)


def command(lab, *words):
    return stillair_here(*words, env=lab.stack.environment)


@pytest.mark.long
def test_a_queue_starts_its_consumers_for_as_long_as_one_is_published_and_unpaused(lab, queue):
    large = "x" * 100_000
    queue.send("a", large)
    lab.publish(DAGS.format(url=queue.url, password=PASSWORD))
    lab.settle()
    (run,) = lab.runs("load")
    assert tasks_of(run)["read"].return_value == [{"from_trigger": True, "payload": ["a", large]}]
    assert (payloads(lab, "copies"), len(lab.runs("audit")), len(queue), turns(lab)) == (
        [["a", large]],
        1,
        0,
        1,
    )
    assert [(each.name, each.dag_ids, each.state) for each in list_watchers(lab.store)] == [
        ("copies_queue", ["audit"], "watching"),
        ("orders_queue", ["audit", "load"], "watching"),
    ]

    dynamodb, settings = lab.stack.runtime.client("dynamodb"), lab.stack.runtime.settings
    stored = [dynamodb.scan(TableName=settings.table(table))["Items"] for table in TABLES]
    assert PASSWORD not in json.dumps([stored, lab.logs], default=str)
    assert "polling as user=***" in command(lab, "watchers", "logs", "orders").stdout

    dags.set_paused(lab.store, "audit", True)
    queue.send("b")
    lab.pass_minutes()
    assert (payloads(lab)[1:], payloads(lab, "copies")[1:]) == ([["b"]], [])

    dags.set_paused(lab.store, "load", True)
    lab.settle()
    before = turns(lab)
    queue.send("c")
    lab.pass_minutes(6)
    assert (turns(lab), len(queue), list_watchers(lab.store)[0].state) == (before, 1, "off")
    dags.set_paused(lab.store, "load", False)
    lab.settle()
    assert payloads(lab)[2:] == [["c"]]

    other = TeamsQueue(lab.stack.runtime.client("sqs"), "other")
    other.send("d")
    lab.publish(DAGS.format(url=other.url, password=None))
    queue.send("e")
    lab.pass_minutes(2)
    assert (payloads(lab)[3:], len(queue)) == ([["d"]], 1)

    assert command(lab, "dags", "rollback", "load", "--yes").returncode == 0
    lab.settle()
    assert payloads(lab)[4:] == [["e"]]

    for dag_id in ("audit", "load"):
        assert command(lab, "dags", "delete", dag_id, "--yes").returncode == 0
    lab.settle()
    assert [key for _, key in lab.store.db.due() if key.kind is Kind.WATCHER] == []


@pytest.mark.long
def test_a_worker_that_dies_at_any_step_loses_no_message_and_repeats_none(new_lab, tmp_path):
    lab = new_lab(expect_errors=True)
    write_module(lab.folder, tmp_path / "steps", OWN_QUEUE_TRIGGER)
    queue, sent = TeamsQueue(lab.stack.runtime.client("sqs")), []
    lab.publish(DAGS.format(url=queue.url, password=None))
    for step, is_stored, left in [
        ("received", False, 1),
        ("asked to delete", False, 1),
        ("stored", True, 1),
        ("deleted", True, 0),
    ]:
        (tmp_path / "steps" / step).touch()
        queue.send(step)
        while (tmp_path / "steps" / step).exists():
            lab.pass_minutes()
        assert ([step] in payloads(lab), len(queue)) == (is_stored, left), step
        # It comes again in a batch with another.
        queue.send(f"after {step}")
        sent += [step, f"after {step}"]
        lab.pass_minutes(3)
        assert sorted(body for each in payloads(lab) for body in each) == sorted(sent), step
        assert len(queue) == 0
    lab.settle()
    read = [event for run in lab.runs("load") for event in tasks_of(run)["read"].return_value]
    assert sorted(body for event in read for body in event["payload"]) == sorted(sent)


@pytest.mark.long
def test_a_failing_trigger_backs_off_is_named_everywhere_and_stops_no_other(lab, queue):
    missing = queue.url.replace("orders", "missing")
    lab.publish(DAGS.format(url=missing, password=None))
    lab.publish(
        DAGS.format(url=queue.url, password=None)
        .replace('"orders"', '"fine"')
        .replace('"load"', '"l"')
        .split('with DAG("audit"')[0],
        "more.py",
    )
    queue.send("a")
    lab.pass_minutes(5)
    failing = next(each for each in list_watchers(lab.store) if each.asset == "orders")
    assert payloads(lab, "fine") == [["a"]]
    assert (
        (failing.next_turn_at - failing.last_turn_at).total_seconds() == 10 * 2 ** (failing.failures - 1) > 60
    )
    for words in ("why load", "doctor --no-probe", "watchers list", "lineage", "watchers logs orders_queue"):
        said = command(lab, *words.split())
        assert "orders_queue" in said.stdout + said.stderr, words
        assert "QueueDoesNotExist" in said.stdout + said.stderr, words
    (asset,) = Client(lab).get("/api/v2/assets", name_pattern="orders")["assets"]
    assert [(each["name"], each["state"], each["error"]) for each in asset["watchers"]] == [
        ("orders_queue", "failing", failing.error)
    ]
    assert "Did you mean 'orders'" in command(lab, "watchers", "logs", "ordrs").stderr

    TeamsQueue(lab.stack.runtime.client("sqs"), "missing").send("b")
    lab.pass_minutes(6)
    assert (payloads(lab), {each.state for each in list_watchers(lab.store)}) == ([["b"]], {"watching"})


@pytest.mark.long
def test_a_role_that_may_not_read_the_queue_is_told_where_to_allow_it(lab, queue):
    # These tests' stacks check the roles only for what has the stack's name.
    forbidden = TeamsQueue(lab.stack.runtime.client("sqs"), f"{lab.stack.name}-orders")
    lab.publish(DAGS.format(url=forbidden.url, password=None))
    error = list_watchers(lab.store)[0].error
    assert ("sqs:ReceiveMessage on arn" in error, "`allow` under [queues.default]" in error) == (True, True)
    lab.stack.denied.clear()


@pytest.mark.long
def test_a_yaml_dag_and_one_in_another_file_share_a_stream(lab, tmp_path):
    (lab.folder / "a.yaml").write_text(f"""
a:
  schedule:
    - name: a
      watchers:
        - __type__: airflow.sdk.AssetWatcher
          name: a
          trigger:
            __type__: airflow.providers.standard.triggers.file.DirectoryFileDeleteTrigger
            directory: {tmp_path}
            filename: a
  tasks:
    t: {{operator: airflow.operators.empty.EmptyOperator}}
""")
    for name in "ab":
        (tmp_path / name).touch()
    lab.publish(f"""
        from airflow.providers.standard.triggers.file import DirectoryFileDeleteTrigger
        from airflow.sdk import AssetWatcher

        watcher = AssetWatcher("b", DirectoryFileDeleteTrigger(directory="{tmp_path}", filename="b"))
        with DAG("declares"):
            EmptyOperator(task_id="t", inlets=[Asset("b", watchers=[watcher])])
        with DAG("b", schedule=[Asset.ref(name="b")]):
            EmptyOperator(task_id="t")
    """)
    lab.settle()
    assert (sorted(run.dag_id for run in lab.runs()), turns(lab)) == (["a", "b"], 1)


@pytest.mark.long
def test_the_fixture_gives_watchers_their_turns_as_it_settles(tmp_path):
    folder = tmp_path / "dags"
    with DagTester(tmp_path) as tester:
        queue = TeamsQueue(tester.client("sqs"))
        write_dag(folder, DAGS.format(url=queue.url, password=None))
        write_module(folder, tmp_path / "steps", OWN_QUEUE_TRIGGER)
        tester.publish(folder)
        queue.send(*map(str, range(25)))
        tester.settle()
        assert (len(queue), bool(tester.runs("load"))) == (0, True)
        queue.send("later")
        before = len(tester.runs("load"))
        tester.advance(tester.now.replace(year=tester.now.year + 1))
        assert len(tester.runs("load")) == before + 1


@pytest.mark.long
def test_run_ends_though_a_trigger_fires_for_ever(tmp_path):
    source = f"""
    from airflow.providers.standard.triggers.file import FileDeleteTrigger
    from airflow.sdk import AssetWatcher
    from airflow.triggers.base import BaseEventTrigger, TriggerEvent

    class Always(BaseEventTrigger):
        def serialize(self):
            return "dags.Always", {{}}

        async def run(self):
            yield TriggerEvent(1)

    day = datetime(2026, 1, 1)
    with DAG("daily", schedule="@daily", start_date=day, end_date=day, catchup=True):
        BashOperator(task_id="flag", bash_command="touch {tmp_path}/flag")
    for name, trigger in (("always", Always()), ("flagged", FileDeleteTrigger("{tmp_path}/flag"))):
        with DAG(name, schedule=[Asset(name, watchers=[AssetWatcher(name, trigger)])]):
            EmptyOperator(task_id="t")
    """
    done = stillair("run", write_dag(tmp_path / "dags", source).parent, "--json")
    started = [run["dag_id"] for run in json.loads(done.stdout)["runs"]]
    assert (done.returncode, started.count("flagged"), "always" in started) == (0, 1, True)
    assert "The watcher always of always still fired" in done.stdout + done.stderr


@pytest.mark.long
def test_a_bad_message_is_named_and_slows_no_other_and_a_task_deletes_its_own_at_once(lab, queue, tmp_path):
    parsing = OWN_QUEUE_TRIGGER.replace("entries = [", "[int(m['Body']) for m in messages]; entries = [")
    write_module(lab.folder, tmp_path / "steps", parsing.replace("                return\n", ""))
    other = TeamsQueue(lab.stack.runtime.client("sqs"), "other")
    other.send("own")
    queue.send("1", "one and a half", "2")
    lab.publish(f"""
        import boto3
        from airflow.sdk import AssetWatcher
        from own import Queued

        watcher = AssetWatcher("w", Queued({queue.url!r}))
        with DAG("load", schedule=[Asset("orders", watchers=[watcher])]):
            @task
            def empty():
                sqs = boto3.client("sqs")
                for message in sqs.receive_message(QueueUrl={other.url!r}).get("Messages", []):
                    sqs.delete_message(QueueUrl={other.url!r}, ReceiptHandle=message["ReceiptHandle"])
            empty()
    """)
    lab.pass_minutes(8)
    (watcher,) = list_watchers(lab.store)
    assert (payloads(lab), len(queue), len(other)) == ([["1"], ["2"]], 1, 0)
    assert ("failed on the message" in watcher.trouble, watcher.failures > 4) == (True, True)
    assert (watcher.next_turn_at - watcher.last_turn_at).total_seconds() <= 60
