"""A worker that stalls past its lease must not store messages that a later turn may have stored."""

import pytest

from stillair.engine.serialized import RetryPolicy
from stillair.engine.watchers import WatchedTrigger
from stillair.records.jobs import Job
from stillair.records.messages import WatcherOrder
from stillair.records.results import Workplace
from stillair.records.watchers import turn_key
from stillair.store.database import LostRaceError
from stillair.worker.watching import TurnServices


def test_a_turn_that_has_lost_its_lease_stores_no_message(lab, monkeypatch):
    monkeypatch.setattr("stillair.store.database.TRIES", 2)
    lab.publish('with DAG("d", schedule=Asset("orders")): EmptyOperator(task_id="t")\n')
    store, now = lab.store, lab.store.runtime.now()
    job = Job.from_item(store.db.update(Job(turn_key("w")).queue_afresh(1, now)))
    job = Job.from_item(store.db.update(job.claim_if_queued(Workplace(queue="q", log_stream="s"), now)))
    trigger = WatchedTrigger(dag_id="d", root="", file="", asset="orders", name="w", assets=["orders"])
    services = TurnServices(store, WatcherOrder(kind="watch", watcher_id="w", triggers=[trigger]), job)

    services.store_event(0, "in time", ["first"])
    store.db.update(job.lose_if_silent(RetryPolicy(), store.blobs, now))
    with pytest.raises(LostRaceError):
        services.store_event(0, "too late", ["second"])

    assert services.stored_messages(["first", "second"]) == ["first"]
