"""Stillair's own classes in stored values: the first release's are read, and no file's place is stored."""

import dataclasses
import json
import sys
from enum import Enum
from importlib import import_module
from operator import attrgetter

import pytest
from pydantic import BaseModel

import stillair
from stillair import compat
from stillair.compat.modules import MODULES
from stillair.engine.tries import DEFERRAL
from stillair.sdk.class_paths import class_at, path_of
from stillair.sdk.exceptions import XComNotFound
from stillair.sdk.models.dag_run import DagRun
from stillair.sdk.serializing import airflow_format, serde, xcom
from stillair.sdk.triggers.base import TriggerEvent
from tests.sdk.recorded import first_release
from tests.sdk.support import returned, run

RECORDED = json.loads(first_release.RECORDING.read_text())


@pytest.fixture(autouse=True)
def airflows_names():
    compat.install()


@pytest.mark.parametrize("name", RECORDED["xcoms"])
def test_an_xcom_of_the_first_release_is_read_whole(name):
    value, expected = xcom.decode(RECORDED["xcoms"][name]), first_release.values()[name]

    assert (type(value), value) == (type(expected), expected)


def test_an_events_run_of_the_first_release_is_a_dag_run():
    source = xcom.decode(RECORDED["source_dag_run"])

    assert (type(source), source.dag_id, source.run_id) == (DagRun, "shop", "monday")


def test_the_built_in_triggers_are_stored_as_the_first_release_stored_them():
    for stored, trigger in zip(RECORDED["deferrals"], first_release.triggers(), strict=True):
        rebuilt = class_at(stored["trigger"])(**xcom.decode(stored["trigger_arguments"]))

        assert type(rebuilt) is type(trigger)
        assert rebuilt.serialize() == (stored["trigger"], trigger.serialize()[1])


def test_a_task_that_the_first_release_deferred_goes_on_past_the_sleep_that_it_served(monkeypatch):
    class Waiter(stillair.BaseOperator):
        def done(self, context, event, alias):
            return [event, alias.name]

    monkeypatch.setitem(sys.modules, "napping", first_release.napping())
    with stillair.DAG("d") as dag:
        Waiter(task_id="t")

    assert returned(run(dag, "t", memo={DEFERRAL: RECORDED["asleep"]})) == ["orders", "anything"]


def test_what_is_stored_does_not_say_where_a_class_is(monkeypatch):
    asset, rule = stillair.Asset("a"), stillair.RetryRule(XComNotFound)
    values = [*first_release.values().values(), TriggerEvent(1), stillair.Param(1), stillair.RetryAction.FAIL]

    def stored():
        paths = [trigger.serialize()[0] for trigger in first_release.triggers()]
        others = stillair.Param(1).dump(), rule.serialize(), airflow_format.serialize(asset)
        return xcom.encode("all", values), paths, others

    before = stored()
    for value in (*values, *first_release.triggers(), XComNotFound("d", "t", "k")):
        if type(value).__module__.startswith("stillair."):
            monkeypatch.setattr(type(value), "__module__", "stillair.elsewhere")

    assert stored() == before
    assert list(map(type, xcom.decode(before[0]))) == list(map(type, values))
    assert serde.deserialize(before[2][2]) == asset
    assert stillair.RetryRule.deserialize(before[2][1]).matches(XComNotFound("d", "t", "k"))


def test_each_class_that_users_can_import_and_store_is_found_by_its_name():
    sources = {(name, "stillair") for name in stillair.__all__}
    sources |= {pair for names in MODULES.values() for pair in names.items()}
    mistaken = set()
    for name, source in sources:
        module, _, own_name = source.partition(":")
        if module.startswith("stillair") and not module.endswith("sql_operators"):
            kind = attrgetter(own_name or name)(import_module(module))
            if _can_be_stored(kind) and class_at(path_of(kind)) is not kind:
                mistaken.add(kind)

    # It comes back as the SDK's, which is equal to it and passes for it.
    assert mistaken == {import_module("airflow.models").Connection}


def _can_be_stored(kind):
    if not isinstance(kind, type) or "cannot_run" in vars(kind):
        return False
    return dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | Enum) or hasattr(kind, "serialize")
