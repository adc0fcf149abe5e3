"""Following a try by tokens, while its lines arrive in an order that the test sets."""

from datetime import timedelta

import pytest
from botocore.stub import Stubber

from stillair import limits
from stillair.engine.states import TaskState
from stillair.local.stack import LocalStack
from stillair.operations.logs.pages import TOKEN_CHARACTERS, read_page
from stillair.store.stack import Store
from tests.cli.test_task_logs import START, Scripted


class Follower(Scripted):
    token = None

    def next(self, seconds=20, number=2):
        instance = "d", self.ids["run_id"], "t", -1
        page = read_page(Store(self._stack.runtime), instance, number, self.token, self.seconds + seconds)
        self.token = page.token
        return [line.text for line in page.lines]


@pytest.fixture
def log(monkeypatch):
    with LocalStack(deliver=False, start_at=START) as stack:
        yield Follower(stack, monkeypatch)


def test_lines_of_one_millisecond_and_late_lines_of_another_stream_come_once(log, monkeypatch):
    log.record.workers, log.record.reschedules = ["one", "two"], 1
    assert log.next() == []
    for text in "abc":
        log.put(text, 1.001)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "LOG_PAGE_BYTES", 1)
        assert log.next() == ["a"]
    log.put("later", 20, stream="two")
    assert log.next() == ["b", "c", "later"]
    log.put("overtaken", 1.001)
    assert (log.next(), log.next()) == (["overtaken"], [])
    assert len(log.queries) == 5

    # From here the try has had too many streams to list.
    log.record.workers, log.record.worker = [], None
    monkeypatch.setattr(limits, "LOG_PAGE_BYTES", 1)
    log.put("d", 21, stream="three")
    log.put("e", 21, stream="three")
    log.end(22)
    assert [log.next(), log.next(), log.next()] == [["d"], ["e"], []]
    assert log.token
    log.put(None, 22, stream="three", action="task_finished", state="failed")
    assert (log.next(), log.token) == ([], None)


def test_empty_pages_and_throttling_end_a_reply_in_time_and_the_next_goes_on_from_there(log):
    def event(text):
        at = int(START.timestamp() * 1000)
        return {"eventId": text, "logStreamName": "one", "timestamp": at, "message": log.entry(text)}

    log.end(0)
    log._stack.clock.jump_to(START + timedelta(hours=1))
    with Stubber(log.client) as stubber:
        for number, events in enumerate([[event("a")], *[[]] * 9]):
            stubber.add_response("filter_log_events", {"events": events, "nextToken": str(number)})
        stubber.add_client_error("filter_log_events", "ThrottlingException")
        stubber.add_response("filter_log_events", {"events": [event("b")]})
        assert [log.next(seconds=1), log.next(seconds=1), log.next(seconds=0)] == [["a"], [], []]
        assert log.seconds < 3
        assert (log.next(), log.token) == (["b"], None)
    assert [query.get("nextToken") for query in log.queries] == [None, *"0123456789", "9"]


def test_a_sensor_of_many_streams_takes_one_request_a_page_and_a_short_token(log):
    log.record.worker, log.record.reschedules = None, 300
    pokes = [f"poke {number}" for number in range(300)]
    for number, poke in enumerate(pokes):
        log.put(poke, number, stream=poke)
    assert (log.next(), log.next(), len(log.queries)) == (pokes, [], 2)
    assert len(log.token) < TOKEN_CHARACTERS / 2

    log._stack.clock.jump_to(START + timedelta(hours=2))
    assert (log.next(), log.next()) == ([], [])
    assert log.queries[-1]["startTime"] > (START.timestamp() + 3600) * 1000


def test_a_dead_workers_log_ends_and_the_next_tries_is_awaited(log):
    log.end(0)
    assert (log.next(), bool(log.token)) == ([], True)
    log.put("dying words")
    log._stack.clock.jump_to(START + timedelta(minutes=1))
    assert (log.next(), log.token) == (["dying words"], None)

    log.record.state = TaskState.UP_FOR_RETRY
    assert (log.next(number=3), bool(log.token)) == ([], True)
