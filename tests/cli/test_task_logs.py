import json
from datetime import UTC, datetime, timedelta

import pytest
from botocore.stub import Stubber
from click.testing import CliRunner

from stillair.cli.commands.tasks import logs
from stillair.engine.states import TaskState
from stillair.errors import NotFoundError
from stillair.local.stack import LocalStack
from stillair.operations.logs import reading
from stillair.operations.logs.reading import TaskLog
from stillair.records.results import TryRecord
from stillair.store.stack import Store

START = datetime(2031, 5, 6, 7, 8, 1, tzinfo=UTC)
GROUP = "/stillair/stillair-local/tasks-default"

DAGS = """
with DAG("d"):
    @task(retries=1, retry_delay=timedelta(hours=1), queue="heavy")
    def flaky(ti):
        print("try", ti.try_number)
        print('\\x1b[2J[bold]{"a": 1}')
        assert ti.try_number > 1, "not yet"

    @task
    def each(word):
        print("word", word)

    @task(trigger_rule="one_failed")
    def never(): ...

    flaky() >> never()
    each.expand(word=["a", "b"])
"""

SLOW = """
import os, time

with DAG("slow"):
    @task
    def wait(params):
        print("before")
        while not os.path.exists(params["gate"]):
            time.sleep(0.01)
        print("after")

    wait()
"""

SENSING = """
with DAG("sensing"):
    @task.sensor(mode="reschedule", poke_interval=600)
    def sense():
        print("poke")
        return datetime.now().hour > 7

    sense()
"""


def ask(lab, *arguments):
    return CliRunner().invoke(logs, arguments, env=lab.stack.environment, catch_exceptions=False)


@pytest.mark.long
def test_each_try_and_instance_has_its_own_lines(lab):
    lab.publish(DAGS)
    run_id, _ = lab.run("d").run_id, lab.run("d")

    latest, first = ask(lab, "d", run_id, "flaky"), ask(lab, "d", run_id, "flaky", "--try", "1", "--follow")
    assert latest.stdout.startswith('try 2\n\\x1b[2J[bold]{"a": 1}\n')
    assert latest.stderr == "Try 2: success\n"
    assert first.stdout.count("try 1\n") == 1
    assert "try 2" not in first.stdout
    assert "not yet" in first.stderr

    document = json.loads(ask(lab, "d", run_id, "each", "--map-index", "1", "--json").stdout)
    assert [line["text"] for line in document["lines"] if line["text"].startswith("word")] == ["word b"]
    assert (document["try"]["number"], document["log_group"]) == (1, GROUP)
    followed = ask(lab, "d", run_id, "each", "--map-index", "1", "--json", "--follow").stdout
    assert list(map(json.loads, followed.splitlines())) == document["lines"]

    with pytest.raises(NotFoundError, match=r"no try 3\. Choose one of: 1, 2"):
        ask(lab, "d", run_id, "flaky", "--try", "3", "--follow")
    with pytest.raises(NotFoundError, match=r"never has not run.*skipped"):
        ask(lab, "d", run_id, "never", "--follow")


@pytest.mark.long
def test_following_waits_for_the_start_and_shows_lines_while_the_task_runs(lab, tmp_path):
    lab.publish(SLOW)
    with lab.stack.paused():
        log = TaskLog(lab.store, "slow", lab.trigger("slow", gate=str(tmp_path / "gate")), "wait")
        assert log.is_yet_to_start()
        with pytest.raises(NotFoundError, match="--follow"):
            log.find_try()
    log.wait_for_start()
    lines = (line.text for line in log.follow(log.find_try()))
    assert next(lines) == "before"
    assert log.find_try().state is TaskState.RUNNING
    (tmp_path / "gate").touch()
    assert [text for text in lines if text in ("before", "after")] == ["after"]


def test_a_rescheduled_sensors_pokes_are_one_log(new_lab):
    lab = new_lab(start_at=START)
    lab.publish(SENSING)
    run_id = lab.run("sensing").run_id
    pokes = [record for record in lab.logs if record.get("output") == "poke"]
    assert ask(lab, "sensing", run_id, "sense").stdout.splitlines().count("poke") == len(pokes) > 1


class Scripted:
    """One try whose record and lines the test sets. Each sleep takes the next step."""

    def __init__(self, stack, monkeypatch, run_id='a" || $.x = "*'):
        self.record = TryRecord(
            number=2, state=TaskState.RUNNING, queue="default", worker="one", started_at=START
        )
        self.ids = {"dag_id": "d", "run_id": run_id, "task_id": "t", "try_number": 2}
        self.steps, self.seconds, self.queries = [], 0, []
        self.client = stack.runtime.client("logs")
        self.client.meta.events.register(
            "provide-client-params.*.FilterLogEvents", lambda params, **_: self.queries.append(dict(params))
        )
        self._stack = stack
        monkeypatch.setattr(reading, "tries_of", lambda *_: (self.record.state, [self.record]))
        monkeypatch.setattr(stack.runtime, "sleep", self._sleep)
        monkeypatch.setattr(stack.runtime, "elapsed", lambda: self.seconds)
        self.log = TaskLog(Store(stack.runtime), "d", run_id, "t")

    def _sleep(self, seconds):
        self.seconds += seconds
        if self.steps:
            self.steps.pop(0)()

    def entry(self, text, **fields):
        return json.dumps({"action": "task_output", "output": text, **self.ids, **fields})

    def put(self, text, second=0, stream="one", **fields):
        logbook = self._stack._hub.logbook
        logbook._now = lambda: START.timestamp() + second
        logbook.keep(GROUP, stream, self.entry(text, **fields))

    def end(self, second):
        self.record.state, self.record.ended_at = TaskState.FAILED, START + timedelta(seconds=second)

    def read(self):
        return [line.text for line in self.log.read(self.log.find_try())]

    def follow(self, *steps):
        self.steps = list(steps)
        return [line.text for line in self.log.follow(self.log.find_try())]


@pytest.fixture
def scripted(monkeypatch):
    with LocalStack(deliver=False, start_at=START) as stack:
        yield Scripted(stack, monkeypatch)


def test_only_the_stream_and_time_are_searched_and_ids_stay_text(scripted):
    scripted.put("too early", -600)
    scripted.put("mine", 1)
    scripted.put("another stream", 2, stream="two")
    scripted.put("mine too", 3, map_index=-1)
    for other in ({"run_id": "b"}, {"try_number": 1}, {"map_index": 0}, {"action": "lease_lost"}):
        scripted.put("not mine", 4, **other)
    scripted.put("too late", 600)
    scripted.end(5)

    assert scripted.read() == ["mine", "mine too"]
    [query] = scripted.queries
    assert query["filterPattern"] == '{ ($.dag_id = "d") && ($.task_id = "t") && ($.try_number = 2) }'
    scripted.record.reschedules = 1
    assert scripted.read() == ["mine", "another stream", "mine too"]


def test_empty_pages_and_lambdas_own_lines_are_passed_over(scripted):
    messages = ("START RequestId: 1", "[1]", scripted.entry("found"))
    events = [{"eventId": text, "logStreamName": "one", "timestamp": 1, "message": text} for text in messages]
    with Stubber(scripted.client) as stubber:
        stubber.add_response("filter_log_events", {"events": [], "nextToken": "a"})
        stubber.add_response("filter_log_events", {"events": events, "nextToken": "b"})
        stubber.add_response("filter_log_events", {"events": []})
        stubber.add_client_error("filter_log_events", "ResourceNotFoundException")
        assert scripted.read() == ["found"]
        assert scripted.read() == []
        stubber.assert_no_pending_responses()


def test_following_gives_repeated_and_late_lines_once_each(scripted):
    lines = scripted.follow(
        lambda: scripted.put("same", 10),
        lambda: scripted.put("same", 10),
        lambda: scripted.put("much later", 500),
        lambda: scripted.put("overtaken", 490),
        lambda: scripted.end(501),
        lambda: scripted.put(None, 501, action="task_finished", state="failed"),
        lambda: scripted.put("last", 500),
    )
    assert lines == ["same", "same", "much later", "overtaken", "last"]
    assert len(scripted.queries) == 8
    assert scripted.queries[-1]["startTime"] > (START.timestamp() + 400) * 1000


def test_following_ends_when_a_dead_worker_never_logs_its_end(scripted):
    assert scripted.follow(lambda: scripted.end(1), lambda: scripted.put("dying words")) == ["dying words"]
    assert scripted.seconds == 2 + reading.LINGER_SECONDS


def test_following_a_sensor_of_40_streams_takes_one_request_a_poll_and_slows_when_it_is_quiet(scripted):
    scripted.record.workers, scripted.record.reschedules = [f"s{each}" for each in range(40)], 40
    for stream in scripted.record.workers:
        scripted.put(stream, stream=stream)

    lines = scripted.follow(*[lambda: None] * 140, lambda: scripted.end(0))

    assert lines == scripted.record.workers
    assert len(scripted.queries) < scripted.seconds / 4
    assert scripted.queries[-1]["startTime"] > (START.timestamp() + 60) * 1000


def test_a_read_outlasts_throttling_and_a_missing_stream_and_paces_its_pages(scripted, monkeypatch):
    monkeypatch.setattr(scripted._stack.runtime, "jitter", lambda: 0)
    scripted.record.workers, scripted.record.reschedules = ["one", "yet to come"], 1
    found = {"eventId": "1", "logStreamName": "one", "timestamp": 1, "message": scripted.entry("found")}
    with Stubber(scripted.client) as stubber:
        stubber.add_client_error("filter_log_events", "ResourceNotFoundException")
        for page in range(10):
            stubber.add_client_error("filter_log_events", "ThrottlingException")
            stubber.add_response("filter_log_events", {"events": [], "nextToken": str(page)})
        stubber.add_response("filter_log_events", {"events": [found]})
        assert scripted.read() == ["found"]
    assert scripted.seconds > 10 / 5
    assert (scripted.queries[-1]["nextToken"], "logStreamNames" in scripted.queries[-1]) == ("9", False)
