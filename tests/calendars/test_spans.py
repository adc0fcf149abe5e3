"""Reading by spans, where pages end at any item."""

from random import Random

import pytest

from stillair.records.backfills import LatestRun
from stillair.records.dags import link_owner
from stillair.records.events import history_by_key
from stillair.records.keys import Kind
from stillair.store.spans import get_many, items_within, listed_orders, listed_within

NAMES = [f"{number:04}" for number in range(1_000)]


def fill(archive, names, padding=0):
    archive.put(*(LatestRun(dag_id="d", partition_key=name, run_id="r" * padding) for name in names))
    return archive.store.db


def shorten_pages(archive):
    archive.weather.rates, archive.weather.is_stormy = {"short page": 0.8}, True


def test_each_item_in_any_span_comes_once_and_in_order(archive):
    names, chance = NAMES[:60:2], Random(0)
    db, group = fill(archive, names), history_by_key(link_owner("a"))
    archive.emitted("a", *names)
    shorten_pages(archive)
    for count in (0, 1, 2, 3, 5, 8) * 4:
        ends = [sorted(chance.choices(["", *NAMES[:64]], k=2)) for _ in range(count)]
        spans = [(low, f"{high}$") for low, high in ends]
        expected = [name for name in names if any(low <= name <= high for low, high in spans)]
        assert [item.sk for item in items_within(db, Kind.LATEST, "d", spans)] == expected
        assert [item.gsi2sk[:4] for item in listed_within(db, "partitions", group, spans)] == expected
    assert archive.weather.seen["short page"] > 20
    assert [order[:4] for order in listed_orders(db, "partitions", group, ("", "0009"), False, 3)] == [
        *("0008", "0006", "0004")
    ]


def test_a_long_gap_between_spans_is_leapt(archive):
    db = fill(archive, NAMES[:100], padding=100_000)
    found = items_within(db, Kind.LATEST, "d", [("0000", "0001"), ("0098", "0099")])
    assert ([item.sk for item in found], archive.requests) == (NAMES[:2] + NAMES[98:100], {"Query": 2})


@pytest.mark.parametrize(
    ("wanted", "requests"),
    [
        (NAMES[:100], {"BatchGetItem": 1}),
        (NAMES[200:700], {"Query": 1}),
        (NAMES[::5], {"Query": 3, "BatchGetItem": 2}),
    ],
)
def test_names_are_queried_while_they_lie_close_and_otherwise_read_in_batches(archive, wanted, requests):
    db = fill(archive, [name for name in NAMES if name != wanted[5]])
    found = get_many(db, LatestRun, Kind.LATEST, "d", wanted * 2)
    assert archive.requests == requests
    assert {name: each.partition_key for name, each in found.items()} == {
        name: name for name in wanted if name != wanted[5]
    }
    shorten_pages(archive)
    assert get_many(db, LatestRun, Kind.LATEST, "d", wanted) == found
