"""The state that the calendar gives each partition. It is noon on 10 March 2026."""

from datetime import timedelta

from stillair.partitions import DateVerdict
from stillair.records.partitions import Correction, Dropped, Staleness
from tests.calendars.archive import NOW

LONG_AGO = NOW - timedelta(days=200)


def corrected(key):
    stale = Staleness(since=NOW)
    stale.note(Correction(asset="rides", partition_key=key), NOW)
    return stale


def one_of_each(archive):
    archive.ran("day", "2026-03-02")
    archive.ran("day", "2026-03-03", "running")
    archive.ran("day", "2026-03-04", "failed")
    archive.waits("day", "2026-03-05", "rides", 17, 24)
    archive.ran("day", "2026-03-06", stale=corrected("2026-03-06T05"))
    dropped = Dropped(at=NOW, reason="It was dropped.", verdict=DateVerdict(date=NOW, why="anchor"))
    archive.waits("day", "2026-03-07", "rides", 1, 24, dropped=dropped)


def test_a_calendar_shows_each_state_and_what_needs_attention(archive):
    one_of_each(archive)
    assert archive.draw("day", "--to", "2026-03-11").splitlines() == [
        "DAG day: by day in Europe/Berlin, 2026-03-02 to 2026-03-11",
        "",
        "March 2026",
        "Mo  Tu  We  Th  Fr  Sa  Su",
        "                         1",
        " 2■  3►  4X  5◐  6~  7/  8○",
        " 9○ 10· 11· 12  13  14  15",
        "16  17  18  19  20  21  22",
        "23  24  25  26  27  28  29",
        "30  31",
        "",
        "■ 1 done   ► 1 running   X 1 failed   ◐ 1 waiting   ~ 1 stale   / 1 given up",
        "○ 2 never seen   · 2 not due",
        "",
        "Needs attention",
        "  X 2026-03-04  failed              The partition's newest run failed.",
        "  ~ 2026-03-06  stale               An event has come since the partition's run: "
        "rides 2026-03-06T05.",
        "  / 2026-03-07  given up            Events have come since the partition was given up.",
        "  ◐ 2026-03-05  waiting (17 of 24)  rides has 17 of the 24 keys needed.",
        "  ○ 2026-03-08  never seen          and 1 more, to 2026-03-09",
        "",
        "Look further",
        "  stillair partitions show day 2026-03-04",
        "  stillair why day 2026-03-04",
        "  stillair partitions refresh --dry-run day",
    ]


def test_the_json_has_each_partition_and_the_counts(archive):
    one_of_each(archive)
    calendar = archive.ask("list", "day", "--from", "2026-03-05", "--to", "2026-03-05")
    assert calendar.pop("partitions") == [
        {
            "partition_key": "2026-03-05",
            "state": "waiting",
            "start": "2026-03-04T23:00:00+00:00",
            "series": [],
            "dag_id": "day",
            "run_id": None,
            "have": 17,
            "needed": 24,
            "reason": "rides has 17 of the 24 keys needed.",
        }
    ]
    assert {state: count for state, count in calendar.pop("counts").items() if count} == {"waiting": 1}
    assert calendar == {
        "kind": "dag",
        "name": "day",
        "unit": "day",
        "timezone": "Europe/Berlin",
        "first": "2026-03-04T23:00:00+00:00",
        "last": "2026-03-05T22:59:59.999999+00:00",
        "delimiter": None,
        "is_truncated": False,
        "notes": [],
    }


def test_a_run_under_way_or_failed_counts_before_being_stale(archive):
    for key, state in (("eu", "queued"), ("uk", "success"), ("us", "failed")):
        archive.ran("region", key, state, stale=corrected(key))
    assert archive.states("region") == {"eu": "running", "uk": "stale", "us": "failed"}


def test_an_asset_is_done_by_its_event_and_otherwise_as_its_producer_is(archive):
    one_of_each(archive)
    archive.ran("day", "2026-03-01")
    archive.emitted("totals", "2026-03-01", "2026-03-06", "2026-03-08")
    assert list(archive.states("totals", "--to", "2026-03-08").values()) == [
        *("done", "never_seen", "running", "failed", "waiting", "stale", "given_up", "done")
    ]
    assert "emitted no event" in archive.ask("show", "totals", "2026-03-02")["reason"]

    # One from the run before it failed, and two from elsewhere.
    archive.emitted("totals", "2026-03-04", "2026-03-05", "2026-03-07")
    states = archive.states("totals", "--from", "2026-03-04", "--to", "2026-03-07")
    assert list(states.values()) == ["done", "done", "stale", "done"]


def test_keys_whose_events_have_expired_are_not_taken_for_never_seen(archive):
    archive.ran("day", "2025-08-01", at=LONG_AGO, has_expired=True)
    archive.ran("month", "2025-08", at=LONG_AGO, has_expired=True)

    def states(asset, day):
        return set(archive.states(asset, "--from", day, "--to", day).values())

    assert (states("totals", "2025-08-01"), states("rides", "2025-08-01")) == ({"done"}, {"done"})
    assert states("rides", "2025-08-02") == {"never_seen"}
    # The month needs only 20 of its days, so its run proves nothing about one.
    assert states("sums", "2025-08-01") == {"expired"}


def test_a_schedule_expects_its_ticks_from_its_start_date_until_now(archive):
    states = archive.states("cron", "--from", "2026-03-09", "--to", "2026-03-11T00:00")
    assert list(states)[:2] == ["2026-03-09T00:00:00", "2026-03-09T06:00:00"]
    assert list(states.values()) == ["not_due"] * 2 + ["never_seen"] * 6 + ["not_due"]


def test_many_of_one_state_do_not_hide_another(archive):
    for hour in range(12):
        archive.ran("hour", f"2026-03-10T{hour:02}", "failed")
    archive.ran("hour", "2026-03-09T23", stale=corrected("k"))
    attention = archive.draw("hour").partition("Needs attention\n")[2].splitlines()
    assert [line.split()[1] for line in attention[:2] + attention[7:8]] == [
        *("2026-03-10T11", "2026-03-10T10", "2026-03-09T23")
    ]
    assert attention[8] == "  and 5 more"
