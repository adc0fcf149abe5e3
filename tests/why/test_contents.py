"""Every reader says of a partition what its run then takes."""

import json

import pytest

from stillair.operations.partitions.waiting import waiting_partitions
from stillair.records.backfills import latest_run_of
from stillair.records.contents import consumed_events, lacked_by
from stillair.records.health import lateness
from tests.simulation.folders import Folder
from tests.simulation.specs import Dag
from tests.why.support import sitting
from tests.why.test_partitions import QUICK, consumer

KEY, JANUARY, FEBRUARY, MARCH = "2026-Q1", "2026-01", "2026-02", "2026-03"
QUARTER = "StartOfQuarterMapper(input_format='%Y-%m')"


def quarter(mapper="rollup", inputs=("months",), **options):
    return Dag("d", QUICK, inputs=list(inputs), mapper=mapper, **options)


def shown(at, key=KEY):
    return json.loads(at.terminal.run("partitions", "show", "d", key, "--json").stdout)


def waiting(at):
    return {each.partition_key: each.missing for each in at.read(waiting_partitions)}


def fire(at, key=KEY):
    """The prompt, the keys that the run took, and those that it went without."""
    prompt = at.terminal.run("partitions", "fire", "d", key, "--yes").stderr
    at.wait()

    def taken(store):
        run = latest_run_of(store.db, "d", key)
        events = consumed_events(store, "d", run.consumed)
        return sorted(each.partition_key for each in events), lacked_by(store, run)

    return prompt, *at.read(taken)


@pytest.mark.parametrize("mapper", ["rollup", "own rollup"])
def test_what_comes_after_it_is_given_up_adds_to_what_it_had(mapper):
    with sitting(quarter(mapper)) as at:
        at.send("months", JANUARY)
        at.do(f"partitions drop d {KEY} --yes")
        assert shown(at)["missing"] == {"months": [FEBRUARY, MARCH]}

        at.send("months", FEBRUARY)
        assert f"Partition {KEY} has 2 of the 3 keys of months. Missing: {MARCH}." in at.why("d", KEY)
        assert (at.json("d", KEY)["state"], waiting(at)) == ("dropped", {})

        at.send("months", MARCH)
        detail, whole = shown(at), "A run would take 3 of the 3 keys of months."
        assert [detail[each] for each in ("state", "have", "needed", "missing")] == ["given_up", 3, 3, {}]
        assert at.codes("d", KEY) == ["dropped"]
        assert whole in at.why("d", KEY) and whole in detail["reason"]
        prompt, keys, lacked = fire(at)
        assert (whole in prompt, keys, lacked) == (True, [JANUARY, FEBRUARY, MARCH], {})


def test_what_comes_after_an_early_run_is_missing_no_more():
    with sitting(quarter(inputs=["months", "rates"])) as at:
        at.send("months", JANUARY)
        fire(at)
        at.send("months", FEBRUARY)
        at.send("rates", JANUARY, FEBRUARY, MARCH)
        assert (shown(at)["state"], shown(at)["missing"], waiting(at)) == ("stale", {"months": [MARCH]}, {})
        words = "Another run would take 2 of the 3 keys of months, and 3 of the 3 keys of rates."
        assert words in at.why("d", KEY)
        prompt, keys, lacked = fire(at)
        assert (words in prompt, len(keys), lacked) == (True, 5, {"months": [MARCH]})


def test_a_wait_policy_is_met_by_all_that_a_run_would_take():
    rollup = (
        f"None, RollupMapper(upstream_mapper={QUARTER}, window=QuarterWindow(), wait_policy=MinimumCount(2))"
    )
    with sitting(consumer(["months"], rollup)) as at:
        at.send("months", JANUARY, FEBRUARY, MARCH, "2026-04")
        assert waiting(at) == {"2026-Q2": {"months": ["2026-05", "2026-06"]}}
        assert "would take 3 of the 3 keys" in fire(at)[0]

        at.do("partitions drop d 2026-Q2 --yes")
        at.send("months", "2026-05")
        assert shown(at, "2026-Q2")["missing"] == {}
        assert fire(at, "2026-Q2")[1:] == (["2026-04", "2026-05"], {})


def test_a_run_that_had_no_event_of_an_own_window_does_not_hide_what_is_still_missing():
    mappers = f"{{Asset('rates'): {QUARTER}}}, RollupMapper(upstream_mapper=OwnMapper(input_format='%Y-%m'), "
    with sitting(consumer(["months", "rates"], mappers + "window=QuarterWindow())")) as at:
        at.send("rates", JANUARY)
        assert fire(at)[2] == {"months": []}
        at.send("months", JANUARY)
        assert shown(at)["missing"] == fire(at)[2] == {"months": [FEBRUARY, MARCH]}


def test_what_was_given_up_under_another_mapper_counts():
    with sitting(quarter("quarter", ["months", "rates"])) as at:
        at.send("months", JANUARY, FEBRUARY)
        at.do(f"partitions drop d {KEY} --yes")
        at.world.now_do(lambda operator: operator.publish(Folder([quarter()])))
        at.wait()
        assert shown(at)["missing"] == {"months": [MARCH]}
        assert fire(at)[1:] == ([JANUARY, FEBRUARY], {"months": [MARCH]})


def test_a_key_that_comes_round_starts_afresh_for_every_reader():
    with sitting(quarter("identity", ["a", "b"])) as at:
        at.do("events send a --key eu --partition-date 2026-03-01", "partitions drop d eu --yes")
        at.do("events send b --key eu --partition-date 2026-03-02")
        assert shown(at, "eu")["state"] == at.json("d", "eu")["state"] == "waiting"
        assert "dropped" not in at.codes("d", "eu")
        assert waiting(at)["eu"] == shown(at, "eu")["missing"] == fire(at, "eu")[2] == {"a": []}


@pytest.mark.parametrize(("deadline", "seconds_before"), [("run", 0), ("alert", 400)])
def test_a_backfilled_period_is_done_and_neither_waits_nor_is_late(deadline, seconds_before):
    def late():
        return [each.reason for each in at.read(lateness)[0] if each.partition_key == KEY]

    with sitting(quarter(deadline=deadline)) as at:
        at.send("months", JANUARY)
        at.wait(seconds_before)
        at.send("months", FEBRUARY)
        assert ["has 2 of the 3 keys" in each for each in late()] == [True] * bool(seconds_before)

        at.do("backfill create --dag-id d --from-date 2026-01-01 --to-date 2026-01-01 --yes")
        assert (shown(at)["state"], shown(at)["deadline"], waiting(at), late()) == ("done", None, {}, [])
        assert (at.json("d", KEY)["state"], at.codes("d", KEY)) == ("success", ["run_succeeded"])
        assert KEY not in [each["subject"]["partition_key"] for each in at.json("d")["causes"][1:]]
        at.wait(400)
        assert [each["run_type"] for each in shown(at)["runs"]] == ["backfill"]


def test_a_window_that_has_had_no_event_counts_among_what_is_needed():
    with sitting(quarter(inputs=("months", "others"))) as at:
        at.send("months", JANUARY)
        assert [shown(at)[each] for each in ("have", "needed")] == [1, 6]
