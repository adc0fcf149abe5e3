import pytest

from stillair import DAG, Asset, get_current_context, task
from stillair.sdk.exceptions import AirflowFailException
from stillair.sdk.execution.instance import DagRun, TaskInstance
from stillair.sdk.loading import folder
from stillair.sdk.models.task_instance import StoredInstance
from tests.sdk.support import Services, returned, run


@pytest.mark.parametrize(
    "template, value, labels, error",
    [
        ("{{ name }}", 1, ["set"], None),
        ("{{ name }}", 0, ["set"], "ZeroDivisionError"),
        ("{{ task.op_kwargs.value }}{{ name | default('') }}", 1, ["1", "1set"], None),
        ("{{ nope }}", 1, [], "'nope' is undefined (in map_index_template)"),
        ("{{ nope }}", 0, [], "ZeroDivisionError"),
        ("a\udcff", 1, ["a\\udcff"], None),
        (None, 1, [], None),
    ],
)
def test_an_instance_is_labelled_before_and_after_it_runs(template, value, labels, error):
    with DAG("d") as dag:

        @task(map_index_template=template)
        def body(value):
            get_current_context()["name"] = "set"
            return 1 / value

        body.expand(value=[value])

    services = Services()
    outcome = run(dag, "body", services, map_index=0)

    assert services.labels == labels
    assert error in outcome.error if error else outcome.result == "success"


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ({"task_ids": "plain", "key": None}, "last"),
        ({"task_ids": ["plain"], "key": None}, [12, "last"]),
        ({"key": "part"}, [10, 20]),
        ({"key": "part", "map_indexes": 1}, 20),
        ({"key": "only"}, ["one"]),
        ({"key": "rows"}, 12),
        ({"key": "nope", "default": 3}, 3),
    ],
)
def test_airflow_2_pulls_any_key_and_from_mapped_tasks(monkeypatch, arguments, expected):
    monkeypatch.setattr(folder.current.settings, "written_for", 2)
    with DAG("d", schedule=None) as dag:
        pull = task(task_id="pull")(lambda ti: ti.xcom_pull(**arguments))()
        [task(task_id="plain")(lambda: 1)(), task(task_id="mapped")(lambda x: x).expand(x=[1, 2])] >> pull
    services = Services()
    services.stored["d", "run", "plain"] = {"rows": 12, "return_value": "last"}
    services.mapped["d", "run", "mapped"] = {0: {"part": 10, "only": "one"}, 1: {"part": 20}}

    assert returned(run(dag, "pull", services)) == expected


@pytest.mark.parametrize(
    "use, words",
    [
        (lambda store: store.get("k"), "has 2 assets"),
        (lambda store: store[Asset("c")], "Add it to inlets="),
        (lambda store: store[Asset("a")].set("k", None), "Use delete('k')"),
        (lambda store: store[Asset("a")].set("k", "x" * 70_000), "the limit is 65,536"),
        (lambda store: store[Asset("a")].delete(""), "is empty"),
    ],
)
def test_a_wrong_use_of_an_assets_state_says_what_to_do(use, words):
    with DAG("d") as dag:
        uses = task(task_id="t", inlets=[Asset("a")], outlets=[Asset("b")])
        uses(lambda asset_state_store: use(asset_state_store))()

    assert words in run(dag, "t").error


def test_runs_cannot_be_read_outside_a_task_but_can_be_built():
    for read in (lambda: DagRun.find("d"), lambda: TaskInstance.get_dr_count("d")):
        with pytest.raises(AirflowFailException, match="Move this code into a task"):
            read()
    assert DagRun(dag_id="d", run_id="r", conf={"a": 1}).conf == {"a": 1}


def test_an_instance_made_by_hand_does_not_pass_for_a_stacks(monkeypatch):
    with DAG("d"):
        instance = StoredInstance(task(task_id="t")(lambda: None)().operator, run_id="r")
    assert instance.current_state() is None

    monkeypatch.setattr("stillair.sdk.connections.secrets.installed.backend", object())
    for read in (instance.current_state, instance.dag_run.get_task_instances):
        with pytest.raises(AirflowFailException, match="Move this code into a task"):
            read()
