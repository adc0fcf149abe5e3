"""The schedules recorded from Airflow, read back from their stored form as the scheduler does."""

import json
from datetime import datetime, timedelta

from dateutil.relativedelta import relativedelta

from stillair import schedules
from stillair.schedules import Bounds, from_serialized, timetable_for, to_serialized, upcoming
from tests.conformance import vectors

NAMES = {**vars(schedules), "datetime": datetime, "timedelta": timedelta, "relativedelta": relativedelta}


def planned(case):
    timetable = timetable_for(eval(case["schedule"], NAMES), case["timezone"])
    stored = from_serialized(json.loads(json.dumps(to_serialized(timetable))))
    assert stored == timetable
    start, end, now = (
        case[key] and datetime.fromisoformat(case[key]) for key in ("start_date", "end_date", "now")
    )
    return [
        run.model_dump(mode="json") for run in upcoming(stored, Bounds(start, end, case["catchup"]), now, 8)
    ]


def test_every_recorded_schedule():
    # `schedule=None` has no timetable; the SDK handles it.
    cases = [case for case in vectors("schedules") if case["schedule"] != "None"]
    assert cases
    assert [(case["schedule"], case["start_date"]) for case in cases if planned(case) != case["runs"]] == []
