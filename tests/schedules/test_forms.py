"""The stored form. A change to an expected form here is a change of format."""

import json
from datetime import UTC, timedelta, timezone
from zoneinfo import ZoneInfo

import pendulum
import pytest
from dateutil.relativedelta import FR, relativedelta

from stillair.errors import UnreadableFormatError
from stillair.schedules import (
    CronDataIntervalTimetable,
    CronPartitionTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    from_serialized,
    timetable_for,
    to_serialized,
)
from tests.schedules.support import NEW_YORK, runs_of, times

CASES = [
    (timetable_for("@once", "UTC"), "@once", {"kind": "once"}),
    (timetable_for("@continuous", "UTC"), "@continuous", {"kind": "continuous"}),
    (
        CronTriggerTimetable("@daily", NEW_YORK, interval=timedelta(hours=1), run_immediately=timedelta(0)),
        "@daily (America/New_York)",
        {
            "kind": "cron_trigger",
            "cron": "@daily",
            "timezone": NEW_YORK,
            "interval": {"seconds": 3600},
            "run_immediately": {"seconds": 0},
        },
    ),
    (
        MultipleCronTriggerTimetable("0 6 * * *", "@weekly", timezone="UTC", run_immediately=True),
        "0 6 * * *; @weekly (UTC)",
        {
            "kind": "multiple_cron_trigger",
            "crons": ["0 6 * * *", "@weekly"],
            "timezone": "UTC",
            "interval": {"seconds": 0},
            "run_immediately": True,
        },
    ),
    (
        CronDataIntervalTimetable(expression="0 6 * * *", timezone=timezone(timedelta(hours=-3))),
        "intervals of 0 6 * * * (UTC-03:00)",
        {"kind": "cron_data_interval", "cron": "0 6 * * *", "timezone": -10_800},
    ),
    (
        CronPartitionTimetable("@daily", timezone="UTC", run_offset=-1, key_format="%Y%m%d"),
        "partitions of @daily (UTC), offset -1",
        {
            "kind": "cron_partition",
            "cron": "@daily",
            "timezone": "UTC",
            "run_immediately": False,
            "run_offset": -1,
            "key_format": "%Y%m%d",
        },
    ),
    (
        timetable_for(timedelta(days=2), NEW_YORK),
        "every 2 days",
        {"kind": "delta_trigger", "delta": {"seconds": 172_800}, "interval": {"seconds": 0}},
    ),
    (
        DeltaDataIntervalTimetable(relativedelta(months=1, day=31, weekday=FR(-1), hour=0)),
        "intervals of relativedelta(months=+1, day=31, weekday=FR(-1), hour=0)",
        {
            "kind": "delta_data_interval",
            "delta": {"relative": {"months": 1, "day": 31, "hour": 0, "weekday": [4, -1]}},
        },
    ),
    (
        EventsTimetable(times("2024-02-01T09:00+09:00"), restrict_to_events=True),
        "1 event",
        {
            "kind": "events",
            "event_dates": ["2024-02-01T00:00:00+00:00"],
            "restrict_to_events": True,
            "description": None,
        },
    ),
]


@pytest.mark.parametrize(("timetable", "summary", "form"), CASES, ids=[form["kind"] for *_, form in CASES])
def test_round_trip(timetable, summary, form):
    assert json.loads(json.dumps(to_serialized(timetable))) == form
    restored = from_serialized(form)
    assert [other for other, *_ in CASES if other == restored] == [timetable]
    assert restored.caption == summary
    assert runs_of(restored, "2024-01-01", 4) == runs_of(timetable, "2024-01-01", 4) != []


@pytest.mark.parametrize(
    ("zone", "stored"),
    [
        (pendulum.timezone(NEW_YORK), NEW_YORK),
        (ZoneInfo(NEW_YORK), NEW_YORK),
        ("utc", "UTC"),
        (UTC, "UTC"),
        (pendulum.UTC, "UTC"),
        (pendulum.FixedTimezone(19_800), 19_800),
        (19_800, 19_800),
    ],
)
def test_a_zone_is_stored_as_its_name_or_offset(zone, stored):
    assert to_serialized(timetable_for("@daily", zone))["timezone"] == stored


@pytest.mark.parametrize(
    "form",
    [{"kind": "lunar"}, {"kind": "once", "jitter": 5}, {"kind": "delta_trigger", "delta": {"fortnights": 1}}],
)
def test_a_form_from_a_newer_release_is_refused_not_misread(form):
    with pytest.raises(UnreadableFormatError, match="Upgrade"):
        from_serialized(form)
