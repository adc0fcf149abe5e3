from datetime import UTC, datetime

import pytest

from stillair.engine.retries import next_try_at, state_after
from stillair.engine.serialized import RetryPolicy
from stillair.engine.tries import TryOutcome

ENDED = datetime(2026, 3, 1, tzinfo=UTC)


def delay(policy, try_number, task="a"):
    return (next_try_at(policy, try_number, ENDED, task) - ENDED).total_seconds()


@pytest.mark.parametrize(
    ("result", "try_number", "state"),
    [
        ("failed", 2, "up_for_retry"),
        ("failed", 3, "failed"),
        ("failed_for_good", 1, "failed"),
        ("skipped", 1, "skipped"),
    ],
)
def test_only_an_ordinary_failure_with_retries_left_is_retried(result, try_number, state):
    assert state_after(TryOutcome(result=result), RetryPolicy(retries=2), try_number) == state


def test_without_backoff_every_delay_is_the_same():
    assert [delay(RetryPolicy(delay_seconds=7), n) for n in (1, 5)] == [7, 7]


def test_backoff_grows_by_its_factor_and_spreads_tasks_apart():
    policy = RetryPolicy(delay_seconds=10, backoff=3)
    delays = {delay(policy, 3, task) for task in "abcdef"}
    assert len(delays) == 6
    assert all(90 <= each < 180 for each in delays)


def test_backoff_is_capped_however_many_tries_there_were():
    assert delay(RetryPolicy(backoff=2, max_delay_seconds=600), 100_000) == 600
    assert delay(RetryPolicy(backoff=1e6), 100_000) == 24 * 3600
