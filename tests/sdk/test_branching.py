from datetime import datetime, time, timedelta

import pendulum
import pytest
import time_machine

from stillair import (
    DAG,
    BaseOperator,
    BranchDateTimeOperator,
    BranchDayOfWeekOperator,
    EmptyOperator,
    LatestOnlyOperator,
    SkipMixin,
    WeekDay,
    task,
)
from stillair.sdk.loading.serializing import serialize_dag
from tests.sdk.support import NOW, returned, run

EITHER = {"task_id": "t", "follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no"}
TOKYO = pendulum.datetime(2026, 1, 1, tz="Asia/Tokyo")


def empties(*names):
    return [EmptyOperator(task_id=name) for name in names]


@pytest.mark.parametrize(
    "choice, words", [("typo", "no task or group"), (True, "chose True"), ([1], "chose 1")]
)
def test_a_choice_that_names_no_task_fails_the_branch(choice, words):
    with DAG("d") as dag:
        task.branch(task_id="t")(lambda: choice)() >> empties("a")

    outcome = run(dag, "t")

    assert words in outcome.error
    assert outcome.skips == []


def test_a_branch_skips_no_teardown():
    with DAG("d") as dag:
        task.branch(task_id="t")(lambda: None)() >> [*empties("a"), EmptyOperator(task_id="z").as_teardown()]

    assert run(dag, "t").skips == ["a"]


@pytest.mark.parametrize("fails", [False, True])
def test_an_operator_of_ones_own_skips_tasks_if_it_succeeds(fails):
    class Gate(BaseOperator, SkipMixin):
        def execute(self, context):
            self.skip(context["ti"], self.get_flat_relatives(upstream=False))
            assert not fails

    with DAG("d") as dag:
        Gate(task_id="t") >> EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")

    assert run(dag, "t").skips == ([] if fails else ["a", "b"])


@pytest.mark.parametrize("runs, skips, result", [(1, 0, "success"), (0, 0, "skipped"), (1, 1, "skipped")])
def test_run_if_and_skip_if_both_count(runs, skips, result):
    with DAG("d") as dag:

        @task.run_if(lambda context: runs)
        @task.skip_if(lambda context: skips)
        @task.bash
        def t():
            return "true"

        t()

    assert run(dag, "t").result == result


@pytest.mark.parametrize(
    "lower, upper, expected",
    [
        # It is 21:34 in Tokyo.
        (time(21), time(22), "yes"),
        (time(12), time(13), "no"),
        (time(21), time(2), "yes"),
        (time(23), time(22), "no"),
        (time(22), time(2), "no"),
        (None, datetime(2026, 3, 1, 21), "no"),
        (NOW, None, "yes"),
    ],
)
def test_a_time_range_is_read_in_the_dags_zone(lower, upper, expected):
    with DAG("d", start_date=TOKYO) as dag:
        options = {"target_lower": lower, "target_upper": upper, "use_task_logical_date": True}
        BranchDateTimeOperator(**EITHER, **options) >> empties("yes", "no")

    assert returned(run(dag, "t", logical_date=NOW)) == expected


@pytest.mark.parametrize("by_logical_date, expected", [(False, "yes"), (True, "no")])
def test_the_present_week_day_is_the_dags(by_logical_date, expected):
    with DAG("d", start_date=TOKYO) as dag:
        options = {"week_day": ["monday", WeekDay.FRIDAY], "use_task_logical_date": by_logical_date}
        BranchDayOfWeekOperator(**EITHER, **options) >> empties("yes", "no")

    with time_machine.travel(NOW.replace(hour=16)):
        assert returned(run(dag, "t", logical_date=NOW)) == expected


@pytest.mark.parametrize("schedule", ["@daily", timedelta(days=1)])
@pytest.mark.parametrize("hours_later, skips", [(1, []), (23, []), (25, ["a"])])
def test_a_run_is_the_latest_until_the_next_is_due(schedule, hours_later, skips):
    with DAG("d", schedule=schedule) as dag:
        LatestOnlyOperator(task_id="t") >> empties("a")
    tick = NOW.replace(hour=0, minute=0, second=0)
    facts = dict.fromkeys(("run_after", "logical_date", "data_interval_start", "data_interval_end"), tick)

    with time_machine.travel(tick + timedelta(hours=hours_later)):
        assert run(dag, "t", run_type="scheduled", **facts).skips == skips


def test_the_old_names_of_trigger_rules_work():
    with DAG("d") as dag:
        EmptyOperator(task_id="a", trigger_rule="none_failed_or_skipped")
        EmptyOperator(task_id="b").trigger_rule = "dummy"

    assert [each.trigger_rule for each in serialize_dag(dag).tasks] == [
        "none_failed_min_one_success",
        "always",
    ]
