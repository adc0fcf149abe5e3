"""What the scheduler is told about limits, priorities, setups and teardowns."""

import json
import random
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pendulum
import pytest

from stillair import DAG, EmptyOperator, chain
from stillair.sdk.authoring.setup_teardown import context_wrapper
from stillair.sdk.loading.files import load_file
from stillair.sdk.loading.serializing import serialize_dag
from tests.sdk.support import upstream


def empties(names):
    return [EmptyOperator(task_id=name) for name in names.split()]


def test_the_recorded_dags_have_airflows_dependencies():
    folder = Path(__file__).parent / "recorded"
    recorded = json.loads((folder / "expected.json").read_bytes())

    report = load_file(folder / "dags.py", folder).report

    assert sorted(each.serialized.dag_id for each in report.dags) == sorted(recorded)
    for form in (each.serialized for each in report.dags):
        assert {each.task_id: each.upstream for each in form.tasks} == recorded[form.dag_id]["upstream"]
        setups = {each.task_id: each.required_setups for each in form.tasks if each.required_setups}
        assert setups == recorded[form.dag_id]["required_setups"]


def test_the_arguments_reach_the_form():
    shared = {"pool": "db", "pool_slots": 2, "task_concurrency": 3, "wait_for_downstream": True}
    options = {"dag_concurrency": 5, "dagrun_timeout": timedelta(minutes=1), "on_failure_callback": print}
    with DAG("d", default_args=shared, **options) as dag:
        EmptyOperator(task_id="t", max_active_tis_per_dagrun=4, on_retry_callback=[print])
        EmptyOperator(task_id="u", on_success_callback=print)
    form = serialize_dag(dag)
    t, u = form.tasks

    assert (form.concurrency, form.max_active_tasks, form.timeout_seconds) == (5, 16, 60)
    assert (t.pool, t.pool_slots, t.max_active_in_dag, t.max_active_in_run) == ("db", 2, 3, 4)
    assert (t.depends_on_past, t.wait_for_downstream) == (True, True)
    assert (form.callbacks, t.callbacks, u.callbacks, u.is_empty) == (["failure"], ["retry"], [], False)


@pytest.mark.parametrize(
    "zone, name",
    [
        (None, "UTC"),
        (pendulum.timezone("Asia/Tokyo"), "Asia/Tokyo"),
        (timezone(timedelta(hours=-5.5)), "-05:30"),
    ],
)
def test_the_zone_is_the_start_dates(zone, name):
    assert serialize_dag(DAG("d", start_date=datetime(2026, 1, 1, tzinfo=zone))).timezone == name


@pytest.mark.parametrize(
    "line, words",
    [
        ("t(pool=3)", "pool's name"),
        ("t(pool_slots=0)", "1 or more"),
        ("t().pool_slots = 0", "1 or more"),
        ("t(priority_weight='high')", "whole number"),
        ("t(weight_rule='heavy')", "downstream, upstream, absolute"),
        ("t(max_active_tis_per_dag=0)", "1 or more"),
        ("t(on_failure_callback='notify')", "function itself"),
        ("t().as_setup().as_teardown()", "both a setup and a teardown"),
        ("t().on_failure_fail_dagrun = True", "not a teardown"),
        ("t().as_setup() >> t('u', trigger_rule='all_done')", "all_success"),
        ("with t(): pass", "Only setups or only teardowns"),
        ("teardown(task(print, trigger_rule='all_done'))()", "cannot have a trigger_rule"),
        ("setup(task_group(print))", "task group cannot"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(load, line, words):
    prelude = "t = lambda name='t', **options: EmptyOperator(task_id=name, **options)\n"

    (error,) = load(f"{prelude}with DAG('d'):\n    {line}").report.errors

    assert words in error.message


@pytest.mark.parametrize("seed", range(5))
def test_a_priority_counts_each_relative_once(seed):
    chance = random.Random(seed)
    with DAG("d") as dag:
        for number in range(40):
            rule, earlier = chance.choice(["downstream", "upstream", "absolute"]), dag.tasks
            new = EmptyOperator(
                task_id=f"t{number}", weight_rule=rule, priority_weight=chance.randint(-99, 999)
            )
            chance.sample(earlier, min(number, 3)) >> new

    for form in serialize_dag(dag).tasks:
        task = dag.get_task(form.task_id)
        others = (
            [] if task.weight_rule == "absolute" else task.get_flat_relatives(task.weight_rule == "upstream")
        )
        assert form.priority == sum(each.priority_weight for each in [task, *others])


@pytest.mark.parametrize("weight, priority", [(2**31 - 1, 2**31 - 1), (-(10**30), -(2**31))])
def test_a_priority_fits_in_32_bits(weight, priority):
    with DAG("d", default_args={"priority_weight": weight}) as dag:
        chain(*empties("a b"))

    assert [each.priority for each in serialize_dag(dag).tasks] == [priority, priority]


def test_a_setup_covers_the_tasks_before_its_teardown_or_all_if_it_has_none():
    with DAG("d") as dag:
        login, create, first, second, delete, after = empties("login create first second delete after")
        chain(login.as_setup(), create, first, second, delete.as_teardown(setups=create), after)

    assert {each.task_id: (each.required_setups, each.cleared_with) for each in serialize_dag(dag).tasks} == {
        "login": ([], []),
        "create": ([], ["delete"]),
        "first": (["login"], ["create", "delete", "login"]),
        "second": (["create", "login"], ["create", "delete", "login"]),
        "delete": ([], []),
        "after": (["login"], ["login"]),
    }


def test_a_block_may_have_several_teardowns_and_take_in_a_task():
    with DAG("d") as dag:
        start, early, one, two = empties("start early one two")
        with start.as_setup() >> context_wrapper([one.as_teardown(), two.as_teardown()]) as block:
            block.add_task(early)
            early >> EmptyOperator(task_id="late")

    ends = ["late", "start"]
    assert upstream(dag) == {"start": [], "early": ["start"], "late": ["early"], "one": ends, "two": ends}
