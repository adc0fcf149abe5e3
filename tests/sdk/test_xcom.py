import dataclasses
import json
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from stillair import DAG, Asset, Connection, TriggerRule, limits, task
from stillair.sdk.serializing.serde import deserialize, serialize
from stillair.sdk.serializing.xcom import TYPE_KEY, decode, encode, plain_value
from tests.sdk.support import Services, returned, run, run_all


@attrs.frozen
class Depot:
    _code: str
    size: int = attrs.field(init=False, default=3)


@attrs.define
class Shipment:
    depot: Depot
    details: dict


class Colour(Enum):
    RED = (255, 0, 0)


def round_trip(value):
    return decode(json.loads(json.dumps(encode("k", value), allow_nan=False)))


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)


@settings(max_examples=50)
@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_json_is_stored_as_itself(value):
    assert encode("k", value) == decode(value) == plain_value(value) == value


@pytest.mark.parametrize(
    "value",
    [
        datetime(2024, 1, 1, 1, 2, 3, 4),
        datetime(2024, 1, 1, tzinfo=UTC),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2))),
        datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
        pendulum.datetime(2024, 11, 3, 1, 30, tz="America/New_York", fold=0),
        pendulum.naive(2024, 1, 1),
        date(2024, 2, 29),
        pendulum.date(2024, 2, 29),
        timedelta(days=-1, microseconds=5),
        (1, (2, [frozenset({3})])),
        {1, 2},
        Decimal("1.10"),
        UUID(int=1),
        -math.inf,
        {TYPE_KEY: "tuple", "value": [1]},
        Asset("a", "s3://b/k", extra={"n": 1}),
        pendulum.timezone("Europe/Oslo"),
        pendulum.FixedTimezone(-3600),
        ZoneInfo("Asia/Tokyo"),
        Shipment(Depot("north"), {"at": date(2024, 1, 1)}),
        Colour.RED,
        Connection("db", uri="postgres://u:p@h/s?a=1"),
    ],
    ids=repr,
)
def test_other_values_come_back_alike(value):
    back = round_trip(value)

    assert (type(back), str(back)) == (type(value), str(value))
    assert back == value or isinstance(value, pendulum.FixedTimezone)
    assert str(deserialize(json.loads(json.dumps(serialize(value))))) == str(value)


def test_keys_and_text_enums_become_text():
    assert json.dumps(encode("k", {1: TriggerRule.ALWAYS})) == '{"1": "always"}'


def test_a_value_is_shown_without_its_tags():
    @dataclasses.dataclass
    class Day:
        when: date
        hours: tuple

    assert plain_value(encode("k", Day(date(2024, 1, 1), (1, 2)))) == {"when": "2024-01-01", "hours": [1, 2]}


def test_a_class_of_the_dag_file_passes_between_loads(load):
    source = """
        from dataclasses import dataclass, field
        from pydantic import BaseModel
        class Owner(BaseModel):
            name: str
        @dataclass(frozen=True)
        class Table:
            owner: Owner
            rows: int = field(init=False, default=2)
        with DAG("d"):
            made = task(lambda: Table(Owner(name="me")), task_id="make")()
            task(lambda table: table == Table(Owner(name="me")), task_id="use")(made)
        """
    services = Services()
    run(load(source).dags["d"], "make", services)

    assert returned(run(load(source).dags["d"], "use", services)) is True


def holding_itself():
    value = []
    value += [value, value]
    return value


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: {"a": [object()]}, "type object"),
        (lambda: b"bytes", "type bytes"),
        (lambda: "\ud800", "surrogate"),
        (lambda: "x" * 2000, "the limit is 1,000"),
        (holding_itself, "nested"),
    ],
)
def test_a_value_that_cannot_be_stored_fails_the_task(make, words, monkeypatch):
    monkeypatch.setattr(limits, "XCOM_BYTES", 1000)
    with DAG("d") as dag:
        task(make, task_id="t")()

    outcome = run(dag, "t")

    assert (outcome.result, outcome.xcoms) == ("failed", {})
    assert "XCom 'return_value'" in outcome.error
    assert words in outcome.error


def test_arguments_are_fetched_in_one_call_and_not_rendered():
    with DAG("d") as dag:
        a, b = task(lambda: "{{ 1 }}", task_id="a")(), task(lambda: None, task_id="b")()
        task(lambda *values: list(values), task_id="use")(a, {"k": [b, a]}, f"<{a}>")
    services = Services()

    assert returned(run_all(dag, services)["use"]) == ["{{ 1 }}", {"k": [None, "{{ 1 }}"]}, "<{{ 1 }}>"]
    assert services.calls == [("outputs", ["a", "b"])]


def test_a_missing_key_is_none_only_with_multiple_outputs():
    use = task(lambda value: [value])
    with DAG("d") as dag:
        use.override(task_id="lenient")(task(lambda: {"a": 1}, task_id="many", multiple_outputs=True)()["b"])
        use.override(task_id="strict")(task(lambda: {"a": 1}, task_id="one")()["a"])
        task(lambda: [1], task_id="not_a_dict", multiple_outputs=True)()
        task(lambda: 1, task_id="silent", do_xcom_push=False)()

    outcomes = run_all(dag)

    assert outcomes["many"].xcoms == {"a": 1, "return_value": {"a": 1}}
    assert returned(outcomes["lenient"]) == [None]
    assert "multiple_outputs=True" in outcomes["strict"].error
    assert "must return a dict" in outcomes["not_a_dict"].error
    assert returned(outcomes["silent"]) is None


class Report(BaseModel):
    rows: int = Field(0, serialization_alias="rowCount")
    owner: str = Field("", alias="ownerName")


def test_a_models_aliases_lose_nothing_whether_it_was_stored_by_name_or_by_alias():
    stored = encode("k", Report(rows=41, ownerName="me"))
    by_alias = {name: each for name, each in stored.items() if name != "by"} | {"value": {"ownerName": "me"}}

    assert decode(stored) == Report(rows=41, ownerName="me")
    assert decode(by_alias).owner == "me"
