"""The forms that an XCom backend may have. `tests/stack/test_teams_backends.py` has one on a stack."""

import json
from datetime import timedelta

import pytest

from stillair import DAG, task
from stillair.compat.xcoms import BaseXCom, XCom
from stillair.sdk.execution import xcom_backends as xcoms
from stillair.sdk.loading import folder
from tests.sdk.support import NOW, Services, other_run, returned, run, run_all


class OnlyTheValue(BaseXCom):
    """As in Airflow 2.0, which stored bytes."""

    @staticmethod
    def serialize_value(value):
        return BaseXCom.serialize_value({"wrapped": value, "password": "hidden"})

    @staticmethod
    def deserialize_value(result):
        assert isinstance(result.value, bytes)
        found = BaseXCom.deserialize_value(result)
        return found["wrapped"] if isinstance(found, dict) else f"fetched {found}"


class Binary(BaseXCom):
    @staticmethod
    def serialize_value(value, **ids):
        return b"\xff" + json.dumps(value).encode()

    @staticmethod
    def deserialize_value(result):
        return json.loads(result.value[1:]), result.task_id, result.key


class Setting(BaseXCom):
    @classmethod
    def set(cls, key, value, **ids):
        super().set(key, [value, ids["task_id"]], **ids)


class Reading(BaseXCom):
    @classmethod
    def get_one(cls, **ids):
        return "one", super().get_one(**ids)

    @classmethod
    def get_all(cls, **ids):
        return [("all", each) for each in super().get_all(**ids)]


class Querying(BaseXCom):
    @staticmethod
    def get_many(**ids):
        return []


@pytest.fixture
def use():
    def use(name, written_for=None):
        folder.current.settings.options.xcom_backend = name and f"{__name__}.{name}"
        folder.current.settings.written_for = written_for

    yield use
    xcoms._imported.cache_clear()


@pytest.fixture
def dag():
    with DAG("d") as dag:
        task(lambda value: print("Got", repr(value)), task_id="pull")(task(lambda: (1,), task_id="push")())
    return dag


@pytest.mark.parametrize(
    "name, written_for, shown, got",
    [
        ("OnlyTheValue", 2, {"wrapped": [1], "password": "hidden"}, "(1,)"),
        ("Binary", 3, "<4 bytes>", "([1], 'push', 'return_value')"),
        ("Setting", 3, [[1], "push"], "[(1,), 'push']"),
        ("Reading", 3, [1], "('one', (1,))"),
        ("Reading", 2, [1], "(1,)"),
    ],
)
def test_each_form_is_called_as_airflow_calls_it(use, dag, capsys, name, written_for, shown, got):
    use(name, written_for)

    assert returned(run_all(dag)["push"]) == shown
    assert f"Got {got}" in capsys.readouterr().out


def test_a_value_from_before_or_after_the_backend_was_set_is_still_read(use, dag, capsys):
    services = Services()
    services.stored["d", "run", "push"] = {"return_value": "s3://from/airflow"}
    use("OnlyTheValue", 2)
    run(dag, "pull", services)
    run(dag, "push", services)
    use(None, 2)
    run(dag, "pull", services)

    got = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Got")]
    assert got == ["Got 'fetched s3://from/airflow'", "Got (1,)"]


@pytest.mark.parametrize(
    "name, words",
    [
        ("Absent", "cannot be imported"),
        ("Services", "subclass of BaseXCom"),
        ("Querying", "overrides get_many"),
    ],
)
def test_a_backend_that_cannot_work_fails_the_task_before_its_code_runs(use, name, words):
    with DAG("d") as dag:
        task(lambda: pytest.fail("It ran."), task_id="t")()
    use(name)

    assert words in run(dag, "t").error


def test_only_a_tasks_own_xcoms_can_be_changed():
    with DAG("d") as dag:
        task(lambda: XCom.set("k", 1, task_id="other", dag_id="d", run_id="run"), task_id="t")()

    outcome = run(dag, "t")

    assert (outcome.result, outcome.xcoms) == ("failed_for_good", {})
    assert "only the XComs of the task instance that calls it" in outcome.error


def test_the_methods_can_be_awaited():
    own = {"task_id": "t", "dag_id": "d", "run_id": "run"}
    with DAG("d") as dag:

        @task
        async def t():
            await XCom.aset("k", 1, **own)
            return [await XCom.aget_one(key="k", **own), await XCom.aget_all(key="k", **own)]

        t()

    assert returned(run(dag, "t")) == [1, [1]]


@pytest.mark.parametrize("name", [None, "Reading"])
def test_the_class_gives_values_as_they_were_pushed_and_through_the_backend(use, name):
    own, value = {"task_id": "t", "dag_id": "d", "run_id": "run"}, [NOW, (1,), {2}]
    one, each = (("one", value), ("all", value)) if name else (value, value)
    with DAG("d") as dag:

        @task
        def t(ti):
            XCom.set("k", value, **own)
            assert (XCom.get_one(key="k", **own), XCom.get_all(key="k", **own)) == (one, [each])
            assert (ti.xcom_pull("t", key="k", map_indexes=None), ti.xcom_pull("t", key="k")) == (one, each)
            assert XCom.deserialize_value(XCom.get_many(key="k", task_ids="t").first()) == value

        t()
    use(name)

    assert run(dag, "t").error is None


def test_earlier_runs_are_read_latest_first_and_no_further_than_asked(use):
    services, day = Services(), timedelta(days=1)
    services.other_runs = [other_run(f"r{n}", logical_date=NOW + n * day) for n in (1, -1, -2, -3)]
    services.stored = {("d", each.run_id, "t"): {"k": each.run_id} for each in services.other_runs}
    services.previous_run = lambda state, dag_id, before: next(
        (each for each in services.other_runs if each.logical_date < before), None
    )
    with DAG("d") as dag:

        @task
        def t():
            rows = XCom.get_many(NOW, "k", "t", include_prior_dates=True)
            assert (rows.first().value, len(services.calls)) == ("r-1", 2)
            assert [row.value for row in rows] == ["r-1", "r-2", "r-3"]
            assert XCom.get_one(NOW - 1.5 * day, "k", "t", include_prior_dates=True) == "r-2"
            earlier = XCom.get_all(key="k", dag_id="d", task_id="t", run_id="r-2", include_prior_dates=True)
            assert earlier == ["r-2", "r-3"]
            with pytest.raises(AttributeError, match="no Airflow database"):
                rows.filter()

        t()
    use(None, 2)

    assert run(dag, "t", services, logical_date=NOW).error is None
