import json
from datetime import datetime

from tests.operating import Desk
from tests.simulation.folders import Folder
from tests.simulation.scenes import states
from tests.simulation.specs import MONTHS, Dag, Task
from tests.why.support import sitting

QUICK = [Task("t", seconds=0)]
QUARTER = Dag("quarter", [Task("t", seconds=0, outlets=["sums"])], inputs=["months"], mapper="rollup")
YEAR = Dag("year", QUICK, inputs=["sums"], mapper="year")


def consumer(inputs, arguments, dag_id="d"):
    assets = " & ".join(f"Asset({each!r})" for each in inputs)
    schedule = f"PartitionedAssetTimetable({assets}, {arguments})"
    return Dag(dag_id, QUICK, inputs=inputs, mapper="identity", schedule=schedule)


def test_a_missing_key_is_followed_to_the_silent_producer():
    with sitting(QUARTER) as at:
        at.send("months", "2026-01", "2026-03")
        text = at.why("quarter", "2026-Q1")
        assert "• Partition 2026-Q1 has 2 of the 3 keys of months. Missing: 2026-02." in text
        assert "No DAG produces months" in text
        assert "The last event, 2026-03, came at 2026-12-31 23:58:36 UTC" in text
        assert "The partition_date will be 2026-01-01 00:00 UTC" in text

        at.paste(text, "If the data is there")
        assert at.json("quarter", "2026-Q1")["state"] == "success"


def test_a_run_that_went_without_keys_names_them():
    with sitting(QUARTER) as at:
        at.send("months", "2026-01")
        at.do("partitions fire quarter 2026-Q1 --yes")
        assert "The run went without 2026-02 and 2026-03 of months." in at.why("quarter", "2026-Q1")
        assert "'months' is an asset" in at.refusal("months")


def test_the_calendar_of_a_paused_consumer_says_that_it_is_paused():
    with sitting(QUARTER) as at:
        assert "paused" not in at.terminal.run("partitions", "quarter").output
        at.do("dags pause quarter")
        assert "The DAG is paused" in at.terminal.run("partitions", "quarter").output
        assert "The DAG is paused" in at.terminal.run("partitions", "show", "quarter", "x").output


def test_a_missing_key_is_followed_through_two_dags_to_the_failed_task():
    def clean(fails):
        # What a body does is not in the file, and a new version needs a difference there.
        task = Task("scrub", seconds=0, outlets=["months"], fails=fails, priority=1 + fails)
        return Dag("clean", [task], inputs=["raw"], mapper="identity")

    with sitting(clean(False), QUARTER, YEAR) as at:
        at.send("raw", *MONTHS[:5])
        at.world.now_do(lambda operator: operator.publish(Folder([clean(True), QUARTER, YEAR])))
        at.send("raw", MONTHS[5])
        assert at.codes("year", "2026") == ["keys_missing", "producer"] * 2 + ["task_failed"]
        failed = at.cause("task_failed", "year", "2026")["subject"]
        assert (failed["dag_id"], failed["partition_key"], failed["task_id"]) == ("clean", "2026-06", "scrub")

        at.world.now_do(lambda operator: operator.publish(Folder([clean(False), QUARTER, YEAR])))
        at.paste(at.why("year", "2026"), "Run it again")
        assert states(at.world, "year") == {"2026": "success"}


def test_a_producer_whose_keys_have_another_form_is_not_said_to_wait_for_the_key():
    with sitting(QUARTER, Dag("again", QUICK, inputs=["sums"], mapper="rollup")) as at:
        at.send("months", *MONTHS[:3])
        assert "did not send 2026-01 to 2026-03" in at.cause("producer", "again", "2026-Q1")["message"]
        assert "cannot read the key '2026-Q1'" in at.cause("events_rejected", "again", "2026-Q1")["message"]


def test_an_event_that_the_mapper_rejected_is_named_and_can_be_resent():
    wrong, right = (
        consumer(["a"], f"None, StartOfDayMapper(input_format={each!r})") for each in ("%Y", "%Y%m%d")
    )
    with sitting(wrong) as at:
        at.send("a", "20260301")
        assert "The mapper rejected 1 event: a 20260301." in at.why("d", "2026-03-01")
        at.world.now_do(lambda operator: operator.publish(Folder([right])))
        at.paste(at.why("d"), "Once the mapper is fixed")
        assert states(at.world, "d") == {"2026-03-01": "success"}


def test_a_rejected_event_is_blamed_only_where_it_may_be_what_is_lacking():
    own = Dag("own", QUICK, inputs=["months"], mapper="own rollup")
    with sitting(QUARTER, own, Dag("plain", QUICK, inputs=["months"])) as at:

        def refused(**fields):
            at.world.operator.send(json.dumps({"asset": "months", "extra": "no object", **fields}))
            at.wait()

        at.send("months", "2026-01", "2026-04", "nonsense", "2026/01", "2026/05")
        refused(partition_key="2026-07")
        assert (
            at.codes("quarter", "2026-Q1")
            == at.codes("own", "2026-Q1")
            == ["keys_missing", "silent_producer"]
        )
        assert "events_rejected" not in at.codes("own", "2026-Q4") + at.codes("plain")
        assert at.codes("quarter", "2026-Q2") == ["keys_missing", "silent_producer", "events_rejected"]
        assert "1 event: months 2026/05." in at.why("quarter", "2026-Q2")
        assert at.codes("quarter", "2026-Q3")[1:] == ["keys_missing", "events_rejected", "silent_producer"]
        assert "nonsense" in at.why("quarter")

        refused()
        assert "events_rejected" in at.codes("plain")
        assert "events_rejected" not in at.codes("quarter", "2026-Q1")
        at.do("events send months")
        assert "events_rejected" not in at.codes("plain")


def test_events_from_before_the_consumer_are_offered_a_replay():
    first = Dag("first", QUICK, inputs=["months"], mapper="identity")
    with sitting(first) as at:
        at.send("months", *MONTHS[:3])
        at.world.now_do(lambda operator: operator.publish(Folder([first, QUARTER])))
        assert at.codes("quarter", "2026-Q1") == ["never_seen", "keys_missing", "events_not_counted"]
        at.paste(at.why("quarter", "2026-Q1"), "Feed it those")
        assert states(at.world, "quarter") == {"2026-Q1": "success"}


def test_keys_of_the_future_are_not_blamed_on_the_producer():
    with sitting(QUARTER) as at:
        assert at.cause("keys_not_due", "quarter", "2027-Q1")["until"].startswith("2027-01-01T00:00:00")
        at.wait(100)
        assert at.cause("silent_producer", "quarter", "2027-Q1")["details"]["keys"] == ["2027-01"]


def test_a_stale_partition_leads_to_the_correction_and_the_refresh():
    with sitting(QUARTER, YEAR) as at:
        at.send("months", *MONTHS, "2026-02")
        text = at.why("year", "2026")
        assert "year 2026  stale" in text
        assert "An event has come since the partition's run: months 2026-02." in text
        at.paste(text, "Refresh it")
        at.wait(30)
        assert at.codes("year", "2026") == at.codes("quarter", "2026-Q1") == ["run_succeeded"]


def test_a_deadline_then_what_it_gave_up():
    with sitting(Dag("d", QUICK, inputs=["months"], mapper="rollup", deadline="give_up")) as at:
        at.send("months", "2026-01")
        assert "(in 4 min). Then it is given up." in at.cause("deadline", "d", "2026-Q1")["message"]
        at.wait(400)
        assert at.json("d", "2026-Q1")["state"] == "dropped"
        at.paste(at.why("d", "2026-Q1"), "Run it after all")
        assert states(at.world, "d")["2026-Q1"] == "success"


def sides(answer):
    date = answer["partition_date"]
    return date["code"], [(each["asset"], each["date"][:16]) for each in date["details"]["sides"]]


def test_mappers_that_disagree_on_the_date_show_both_sides_before_the_run_and_after():
    zones = "{Asset('east'): StartOfDayMapper(timezone='Asia/Tokyo')}, StartOfDayMapper()"
    with sitting(consumer(["east", "west"], zones)) as at:
        for asset, tense in (("east", "will be"), ("west", "is")):
            at.send(asset, "2026-03-01T12:00:00")
            both = [("east", "2026-02-28T15:00"), ("west", "2026-03-01T00:00")]
            assert sides(at.json("d", "2026-03-01")) == ("date_conflict", both)
            assert (
                f"{tense} null, since the mappers disagree: that of east gives 2026-02-28 15:00 UTC "
                "and that of west gives 2026-03-01 00:00 UTC."
            ) in at.why("d", "2026-03-01")


def test_a_carried_date_names_its_event_and_two_that_differ_both_show():
    with sitting(consumer(["a", "b"], "None, IdentityMapper()")) as at:
        at.do("events send a --key k --partition-date 2026-03-01")
        assert sides(at.json("d", "k")) == ("date_carried", [("a", "2026-03-01T00:00")])
        at.do("events send b --key k --partition-date 2026-03-02")
        both = [("a", "2026-03-01T00:00"), ("b", "2026-03-02T00:00")]
        assert sides(at.json("d", "k")) == ("date_conflict", both)
        at.send("a", "undated")
        assert sides(at.json("d", "undated")) == ("date_none", [])
        assert "is not known yet: what is still to come from b may carry one." in at.why("d", "undated")
        at.send("b", "undated")
        assert "The partition_date is null" in at.why("d", "undated")


def test_the_requests_do_not_grow_with_the_partitions():
    by_day = "None, RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())"
    with sitting(consumer(["hours"], by_day)) as at:
        counts = []
        for month in (1, 2):
            for day in range(1, 29):
                at.world.operator.send(
                    f'{{"asset": "hours", "partition_key": "2026-0{month}-{day:02}T05:00:00"}}'
                )
            at.wait(30)
            assert f"Waiting or stale too, {28 * month - 3} more partitions" in at.why("d")
            counts.append(len(at.terminal.requests))
        assert counts[0] == counts[1] < 150
        assert {*at.terminal.requests} <= {"BatchGetItem", "Query", "GetObject"}


def test_an_event_that_is_suggested_may_need_an_extra(new_lab):
    lab = new_lab(start_at=datetime.fromisoformat("2026-03-10T00:00Z"), execute=False)
    lab.publish("""
        week = RollupMapper(upstream_mapper=StartOfWeekMapper(input_format="%Y-%m-%d"), window=WeekWindow())
        schedule = PartitionedAssetTimetable(assets=Asset("days"), default_partition_mapper=week)
        with DAG("weekly", schedule=schedule):
            EmptyOperator(task_id="work")
        """)
    for day, extra in (("2026-03-02", {}), ("2026-03-03", {"total": 1})):
        lab.pass_minutes()
        lab.send("days", day, extra=extra)
        # The partition has no run yet, and its date names it all the same.
        assert ("--extra" in str(Desk(lab).ask("why", "weekly", "2026-03-02")["causes"])) == bool(extra)
