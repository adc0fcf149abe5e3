"""What a calendar costs. The archive's client can only query and read by key, so a scan would fail."""

from datetime import UTC, datetime, timedelta

import pytest

from stillair.operations.partitions.records import EVERY_KEY, read_records
from stillair.operations.partitions.subjects import find_subject

YEAR = [datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=number) for number in range(365 * 24)]


@pytest.mark.long
def test_a_year_of_a_dags_hours_takes_few_queries(archive):
    for start in YEAR:
        archive.ran("hour", f"{start:%Y-%m-%dT%H}", at=start)
    assert "■ 8,760 done\n" in archive.draw("hour", "--from", "2025", "--to", "2025")
    assert archive.requests.keys() == {"Query", "BatchGetItem"}
    assert archive.requests.total() <= 20
    assert archive.items_read < 3.05 * len(YEAR)


def test_a_year_of_an_assets_hours_takes_few_queries(archive):
    archive.emitted("ticks", *(f"{start:%Y-%m-%dT%H}:00:00" for start in YEAR[::2]))
    output = archive.draw("ticks", "--from", "2025", "--to", "2025")
    assert "■ 4,380 done   ○ 4,380 never seen\n" in output
    assert archive.requests.total() <= 10


def test_a_short_range_does_not_read_the_history_around_it(archive):
    for start in YEAR[:600]:
        archive.ran("hour", f"{start:%Y-%m-%dT%H}", at=start)
    assert "■ 24 done\n" in archive.draw("hour", "--from", "2025-01-10", "--to", "2025-01-10")
    # Three items for each hour, and the keys at both ends that show their shape.
    assert archive.items_read < 3 * 24 + 130


def test_keys_that_do_not_sort_by_time_are_read_without_the_history_between_them(archive):
    days = [datetime(2019, 1, 1, tzinfo=UTC) + timedelta(days=number) for number in range(2_000)]
    for day in days:
        archive.ran("european", f"{day:%d.%m.%Y}", at=day)
    states = archive.states("european", "--from", "2020-02", "--to", "2020-02")
    assert states == {f"{day:02}.02.2020": "done" for day in range(1, 30)}
    assert archive.items_read < 500


def test_an_assets_scattered_keys_are_found_whether_close_together_or_far_apart(archive):
    days = [datetime(2019, 1, 1) + timedelta(days=number) for number in range(0, 2_000, 2)]
    archive.emitted("invoices", *(f"{day:%d.%m.%Y}" for day in days))
    for first, last, most_read in (("2020-02", "2020-02", 250), ("2019", "2024", 1_100)):
        states = archive.states("invoices", "--from", first, "--to", last)
        wanted = {f"{day:%d.%m.%Y}" for day in days if first <= f"{day:%Y-%m}"[: len(first)] <= last}
        assert {key for key, state in states.items() if state == "done"} == wanted
        assert archive.items_read < most_read


def test_a_key_that_comes_round_for_ever_is_not_read_to_its_end(archive, monkeypatch):
    monkeypatch.setattr("stillair.operations.partitions.records.EVENTS_OF_A_KEY", 10)
    for start in YEAR[:500]:
        archive.emitted("regions", "eu", at=start)
    archive.emitted("regions", "asia", "us")
    subject = find_subject(archive.store, "regions")
    found = read_records(archive.store, subject, [EVERY_KEY], 100)
    assert list(found) == ["asia", "eu", "us"]
    assert found["eu"].event_times == [*YEAR[:10], YEAR[499]]
