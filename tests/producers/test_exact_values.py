"""An extra or a conf arrives as it was sent, or its sender is told why it cannot."""

import io
import json
import re
from datetime import date
from decimal import Decimal

import pytest

from stillair import send_event
from stillair.operations.events import sending
from stillair.operations.events.sending import read_events
from tests.api.support import Client
from tests.harness import tasks_of
from tests.operating import Desk

INEXACT_TEXT = {
    "NaN": "is NaN",
    "-Infinity": "is -Infinity",
    "1e999": "64-bit float",
    "1e-999": "64-bit float",
    "1e99999999999999999999": "64-bit float",
    "12345678901234567.89": "64-bit float",
    '{"a": 1, "a": 2}': "given twice",
}
EXACT = {
    "v": [2**64 + 1, -(10**40), 1.0, -0.0, 1e22, 5e-324, 0.1 + 0.2, True, None, "nan", "é\0😀", {"": {}}]
}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (float("nan"), "is NaN"),
        (float("inf"), "is Infinity"),
        ({1: "a"}, "has a key of type int"),
        ({None: "a"}, "has a key of type NoneType"),
        (date(2026, 3, 1), "is of type date"),
        (Decimal("1.5"), "is of type Decimal"),
        ({1}, "is of type set"),
        pytest.param(10**5000, "has over 4,300 digits", id="huge"),
    ],
)
def test_send_event_says_which_value_would_change(value, words):
    with pytest.raises(ValueError, match=re.escape(f"the value at ['v'][0] {words}")):
        send_event("raw", extra={"v": [value]}, stack="s", client=object())


@pytest.mark.parametrize(("text", "words"), INEXACT_TEXT.items())
def test_a_file_of_events_says_which_line_would_change(text, words):
    with pytest.raises(ValueError, match=f"f, line 1: .*{words}"):
        read_events(io.BytesIO(f'{{"asset": "a", "extra": {{"v": {text}}}}}'.encode()), "f", "p")


def test_a_float_may_be_written_with_more_digits_than_it_needs():
    file = io.BytesIO(b'{"asset": "a", "extra": {"v": [0.10000000000000001, 1.10000000000000000000, 0e0]}}')
    assert json.loads(read_events(file, "f", "p")[0].body)["extra"] == {"v": [0.1, 1.1, 0.0]}


def test_every_way_in_keeps_a_value_or_refuses_it(lab):
    lab.publish(f"""
        raw, EXACT = Asset("raw"), {EXACT!r}

        with DAG("reader", schedule=[raw]):
            @task
            def seen(dag_run=None, triggering_asset_events=None):
                return repr(dag_run.conf or triggering_asset_events[raw][0].extra)
            seen()

        with DAG("writer"):
            @task(outlets=[raw])
            def emit(extra):
                yield Metadata(raw, extra)
            emit.override(task_id="exact")(EXACT)

            @task(outlets=[raw])
            def keyed(outlet_events=None):
                outlet_events[raw].extra = {{"by_hour": {{1: "a", "1": "b"}}}}
            keyed()
            TriggerDagRunOperator(task_id="conf", trigger_dag_id="reader", conf={{"by_hour": {{1: "a"}}}})
        """)
    desk, api = Desk(lab), Client(lab)

    tasks = tasks_of(lab.run("writer"))
    assert all("['by_hour'] has a key of type int" in tasks[name].reason for name in ("keyed", "conf"))
    lab.send("raw", extra=EXACT)
    desk.ask("dags", "trigger", "reader", "--conf", json.dumps(EXACT))
    api.ok("POST", "/api/v2/dags/reader/dagRuns", {"conf": EXACT})
    api.ok("POST", "/api/stillair/v1/events", {"events": [{"asset": "raw", "extra": EXACT}]})
    lab.settle()
    assert [value for _, value in lab.results("reader")] == [repr(EXACT)] * 5

    with pytest.raises(ValueError, match="is NaN"):
        lab.trigger("reader", v=float("nan"))
    for number, (text, words) in enumerate(INEXACT_TEXT.items()):
        given = f'{{"v": {text}}}'
        assert words in desk.refusal("dags", "trigger", "reader", "--conf", given)
        assert words in desk.refusal("events", "send", "raw", "--extra", given)
        assert words in api.call("POST", "/api/v2/dags/reader/dagRuns", f'{{"conf": {given}}}'.encode()).text
        sending.send_event(lab.store, f'{{"id": {number}, "asset": "raw", "extra": {given}}}')
    lab.settle()
    reasons = {int(each.id): each.reason for each in lab.rejected()}
    assert all(words in reasons[number] for number, words in enumerate(INEXACT_TEXT.values()))
    assert len(lab.runs("reader")) == 5
