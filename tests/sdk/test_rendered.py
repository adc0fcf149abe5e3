import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from stillair import DAG, BashOperator, PythonOperator, limits, literal, task
from stillair.sdk.execution.lazy import Lazy
from tests.sdk.support import Services, run, run_all


def shown(**arguments):
    with DAG("d") as dag:
        PythonOperator(task_id="t", python_callable=lambda *_, **__: None, op_kwargs=arguments)
    services = Services()
    assert run(dag, "t", services).result == "success"
    (fields,) = services.rendered
    return fields["op_kwargs"]


class Hostile:
    def __repr__(self):
        raise SystemExit

    __str__ = __repr__


@dataclass
class Login:
    user: str
    password: str


def test_values_become_json_without_running_their_code():
    assert shown(
        run="{{ run_id }}",
        day=date(2026, 3, 1),
        odd=[float("nan"), 2**70, Decimal("1.50"), "\udc80", {1: None}],
        hostile=Hostile(),
        lazy=literal(Lazy(pytest.fail)),
        login=Login("ann", "hunter2"),
    ) == {
        "run": "run",
        "day": "2026-03-01",
        "odd": ["nan", str(2**70), "1.50", "\\udc80", {"1": None}],
        "hostile": "<Hostile>",
        "lazy": "<Lazy>",
        "login": {"user": "ann", "password": "***"},
    }


def test_a_value_that_cannot_be_described_does_not_fail_the_task():
    assert shown(number=10**5000) == "<not shown: ValueError>"


def endless():
    loop = []
    loop += [loop, loop, loop]
    return loop


@pytest.mark.parametrize(
    "value",
    ["x" * 50_000, "x" * 5_000_000, list(range(100_000)), dict.fromkeys(map(str, range(9_999))), endless()],
    ids=["text", "huge text", "list", "dict", "cycle"],
)
def test_a_field_is_bounded(value):
    assert len(json.dumps(shown(value=literal(value)))) < 1.5 * limits.RENDERED_FIELD_CHARACTERS


def test_json_text_is_redacted_before_it_is_cut():
    assert shown(body=json.dumps({"token": "hunter2", "rest": "x" * 9_000}))["body"].startswith(
        '{"token": "***", "rest": "xxx'
    )


def test_a_sensitive_value_is_hidden_wherever_it_went():
    with DAG("d", params={"api_key": "from-params"}) as dag:
        BashOperator(
            task_id="t",
            bash_command=": {{ params.api_key }} {{ dag_run.conf.db.password }} from-env {{ run_id }}",
            env={"MY_TOKEN": "from-env"},
        )
        task(lambda user, password: None, task_id="login")("ann", "hunter2")
    services = Services()
    run_all(dag, services, conf={"db": {"password": "from-conf"}})
    assert {"bash_command": ": *** *** *** run", "env": {"MY_TOKEN": "***"}} in services.rendered
    assert {"op_args": ["ann", "***"]} in services.rendered


def test_a_result_that_is_kept_out_of_logs_stays_out():
    with DAG("d") as dag:
        quiet = task(lambda: "hunter2", task_id="quiet", show_return_value_in_logs=False)()
        task(lambda value: None, task_id="use")(quiet)
        each = task(lambda n: "hunter2", task_id="each", show_return_value_in_logs=False).expand(n=[1])
        task(lambda value: None, task_id="gather")(each)
    services = Services()
    for task_id in ("quiet", "use", "gather"):
        assert run(dag, task_id, services).result == "success"
    assert services.rendered == [{"op_args": "***"}] * 2


def test_nothing_is_kept_of_empty_fields_or_a_resumed_try():
    with DAG("d") as dag:
        task(lambda: None, task_id="plain")()
        task(lambda day: None, task_id="resumed")("{{ run_id }}")
    services = Services()
    run(dag, "plain", services)
    run(dag, "resumed", services, reschedule_count=1)
    assert services.rendered == []


@pytest.mark.parametrize("status", [0, 1])
def test_an_operator_can_have_its_fields_shown_again_as_it_ends(status):
    class Compiling(BashOperator):
        def execute(self, context):
            self.overwrite_rtif_after_execution, self.env = True, {"compiled": "yes"}
            return super().execute(context)

    with DAG("d") as dag:
        Compiling(task_id="t", bash_command=f"exit {status}")
    services = Services()
    run(dag, "t", services)
    assert [fields.get("env") for fields in services.rendered] == [None, {"compiled": "yes"}]
