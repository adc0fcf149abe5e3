"""Following a try by tokens, while its lines arrive in an order that the test sets."""

from datetime import timedelta

import pytest

from stillair import limits
from stillair.engine.states import TaskState
from stillair.local.stack import LocalStack
from stillair.operations.log_pages import read_page
from stillair.store.stack import Store
from tests.cli.test_task_logs import START, Scripted


class Follower(Scripted):
    token = None

    def next(self, has_time=True, number=2):
        instance = "d", self.ids["run_id"], "t", -1
        page = read_page(Store(self._stack.runtime), instance, number, self.token, lambda: has_time)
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
    assert log.next(has_time=False) == ["a"]
    log.put("later", 20, stream="two")
    assert log.next() == ["b", "c", "later"]
    log.put("overtaken", 1.001)
    assert (log.next(), log.next()) == (["overtaken"], [])
    assert log.queries[-1]["startTime"] >= (START.timestamp() + 19) * 1000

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


def test_a_dead_workers_log_ends_and_the_next_tries_is_awaited(log):
    log.end(0)
    assert (log.next(), bool(log.token)) == ([], True)
    log.put("dying words")
    log._stack.clock.jump_to(START + timedelta(minutes=1))
    assert (log.next(), log.token) == (["dying words"], None)

    log.record.state = TaskState.UP_FOR_RETRY
    assert (log.next(number=3), bool(log.token)) == ([], True)
