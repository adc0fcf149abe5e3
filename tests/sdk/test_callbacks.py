import os
import signal
from datetime import timedelta

import pytest

from stillair import DAG, AirflowFailException, AirflowSkipException, BaseNotifier, Param, PythonOperator
from stillair.engine.tries import CallbackRequest
from stillair.sdk.execution.running import run_callback
from tests.sdk.support import NOW, Services, other_run, request, returned, run


def dag_noting_in(notes, body, **options):
    def noting(kind):
        return lambda context: notes.append((kind, context["ti"].state, str(context.get("exception"))))

    kinds = ("execute", "success", "failure", "retry", "skipped")
    with DAG("d", default_args={f"on_{kind}_callback": noting(kind) for kind in kinds}) as dag:
        PythonOperator(task_id="t", python_callable=body, retries=1, **options)
    return dag


def raising(error):
    def body(*arguments):
        raise error

    return body


@pytest.mark.parametrize(
    "body, details, last",
    [
        (lambda: 1, {}, ("success", "success", "None")),
        (raising(AirflowSkipException("idle")), {}, ("skipped", "skipped", "idle")),
        (raising(ValueError("x")), {}, ("retry", "up_for_retry", "x")),
        (raising(ValueError("x")), {"try_number": 2}, ("failure", "failed", "x")),
        (raising(ValueError("x")), {"try_number": 2, "max_tries": 3}, ("retry", "up_for_retry", "x")),
        (raising(AirflowFailException("x")), {}, ("failure", "failed", "x")),
    ],
)
def test_the_callback_is_that_of_the_ending(body, details, last):
    notes = []

    outcome = run(dag_noting_in(notes, body), "t", **details)

    assert notes == [("execute", "running", "None"), last]
    assert outcome.ran_callbacks


def test_wrong_params_reach_the_callback():
    notes = []

    run(dag_noting_in(notes, print, params={"n": Param(1, type="integer")}), "t", conf={"n": "one"})

    assert [kind for kind, _, _ in notes] == ["retry"]


@pytest.mark.parametrize(
    "error", [ValueError("broken"), SystemExit("broken"), AirflowSkipException("broken")]
)
def test_a_callback_that_raises_changes_nothing(error, capsys):
    seen = []
    callbacks = dict.fromkeys(("on_execute_callback", "on_success_callback"), (raising(error), seen.append))

    assert returned(run(dag_noting_in([], lambda: 1, **callbacks), "t")) == 1
    assert len(seen) == 2
    assert "broken" in capsys.readouterr().err


def test_a_task_that_is_told_to_stop_leaves_its_callbacks_to_the_worker():
    def body():
        try:
            os.kill(os.getpid(), signal.SIGTERM)
        except BaseException:
            raise ValueError("disguised") from None

    notes = []
    dag = dag_noting_in(notes, body)
    dag.get_task("t").on_kill = lambda: notes.append(["on_kill"])

    assert not run(dag, "t").ran_callbacks
    assert [note[0] for note in notes] == ["execute", "on_kill"]


def test_a_dead_tasks_callback_gets_the_reason_as_its_exception():
    notes = []
    dag = dag_noting_in(notes, print)

    outcome = run_callback(
        dag, CallbackRequest(kind="failure", request=request(dag, "t"), reason="killed"), None
    )

    assert (outcome.result, notes) == ("success", [("failure", "failed", "killed")])


@pytest.mark.parametrize("task_id", ["t", ""])
def test_a_dags_callbacks_all_run_and_the_first_error_is_reported(task_id):
    seen = []
    dag = dag_noting_in([], print)
    dag.on_failure_callback = [raising(ValueError("first")), seen.append]

    asked = CallbackRequest(kind="dag_failure", request=request(dag, task_id), reason="timed_out")
    outcome = run_callback(dag, asked, None)

    assert (outcome.result, outcome.error) == ("failed_for_good", "ValueError: first")
    assert [(each["reason"], each["dag_run"].state, "ti" in each) for each in seen] == [
        ("timed_out", "failed", bool(task_id))
    ]


def test_a_notifier_is_rendered_anew_for_each_use():
    sent = []

    class Chat(BaseNotifier):
        template_fields = ("text",)

        def __init__(self, text):
            self.text = text

        def notify(self, context):
            sent.append(self.text)

    chat = Chat("{{ ti.task_id }} is {{ ti.state }}")
    run(dag_noting_in([], print, on_execute_callback=chat, on_success_callback=chat), "t")

    assert sent == ["t is running", "t is success"]


@pytest.mark.parametrize("has_one", [False, True])
def test_the_last_success_is_asked_for_once_however_it_is_read(has_one):
    def body(text, prev_start_date_success, **context):
        end = context["prev_end_date_success"]
        return [text, prev_start_date_success is None, end, (NOW - end).days if end else None]

    services, day = Services(), NOW - timedelta(days=2)
    services.other_runs = [other_run("before", started_at=day, ended_at=day)] if has_one else []
    dag = dag_noting_in([], body, op_args=["{{ prev_end_date_success | ds }}"])

    expected = ["2026-02-27", False, day.isoformat(), 2] if has_one else ["None", True, None, None]
    assert returned(run(dag, "t", services)) == expected
    assert services.calls == [("previous_run", "success")]
