import json
from pathlib import Path

import pytest

from tests.harness import stillair_here, write_dag

DAGS = Path(__file__).with_name("dags.py")


@pytest.fixture
def preview(calendar_dags, monkeypatch):
    """The command, with the file loaded only once for all of the tests."""
    monkeypatch.setattr("stillair.operations.publishing.checking.check", lambda *_, **__: calendar_dags)

    def invoke(*arguments, status=0):
        result = stillair_here("partitions", "preview", DAGS, *arguments)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)["assets"] if "--json" in arguments else result.stdout + result.stderr

    return invoke


def test_a_rollup_gives_its_key_date_deadline_and_members(preview):
    assert preview("day", "2026-03-29T05").splitlines()[4:] == [
        "  Partition       2026-03-29",
        "  partition_date  2026-03-28 23:00 UTC (anchor): the mapper's date for the key",
        "  Deadline        2026-03-30 00:00 UTC, when it runs with what has come",
        "  This key        is a member",
        "  Members         23, of which it needs all",
        "    2026-03-29T00  2026-03-29T01  ... 19 more ...  2026-03-29T22  2026-03-29T23",
    ]
    assert "2026-03-29T01  2026-03-29T03" in preview("day", "2026-03-29T05", "--all")
    assert "28, of which it needs 20" in preview("month", "2026-02-03")


def test_a_key_between_members_does_not_count(preview):
    [[partition]] = (each["partitions"] for each in preview("new_york", "2026-11-01T01:30:00-0400", "--json"))
    assert (partition["is_member"], partition["needed"], len(partition["members"])) == (False, 25, 25)


def test_a_fan_out_dates_each_of_its_keys(preview):
    assert preview("fan", "2026-03-04").splitlines()[4:] == [
        "  7 partitions  partition_date",
        *(f"  2026-03-0{day}    2026-03-0{day} 00:00 UTC (anchor)" for day in range(2, 9)),
    ]


def test_each_asset_has_its_own_mapper_and_one_may_reject_the_key(preview):
    found = preview("joined", "2026-03-01T05:00:00", "--json")
    assert {each["asset"]: bool(each["refusal"]) for each in found} == {
        "east": False,
        "west": False,
        "allowed": True,
    }
    assert "rejected" in preview("joined", "2026-03-01T05:00:00", "--asset", "allowed", status=1)


def test_the_date_is_null_where_assets_that_are_all_needed_disagree(preview):
    [east] = preview("torn", "2026-03-01T05:00:00", "--asset", "east", "--json")
    verdict = east["partitions"][0]["date_verdict"]
    assert (verdict["date"], verdict["why"]) == (None, "conflict")


def test_a_users_own_mapper_is_run_and_carries_the_date(preview):
    [totals] = preview("station", "k", "--partition-date", "2026-03-01T00:00+01:00", "--json")
    assert [(each["partition_key"], each["date_verdict"]["date"]) for each in totals["partitions"]] == [
        ("k|harbour", "2026-02-28T23:00:00+00:00"),
        ("k|museum", "2026-02-28T23:00:00+00:00"),
    ]


def test_a_users_own_window_is_listed(preview):
    [shifts] = preview("working_week", "2026-03-04", "--json")
    assert shifts["partitions"][0]["members"] == [f"2026-03-0{day}" for day in range(2, 7)]


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("closed", "No station is open."),
        ("exit", "The mapper ended the process."),
        ("hang", "The mapper took over 0.5 s."),
    ],
)
def test_a_users_own_mapper_that_fails_rejects_the_key(preview, monkeypatch, key, reason):
    if key == "hang":
        monkeypatch.setattr("stillair.limits.MAPPER_SECONDS", 0.5)
    assert reason in preview("station", key, status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["day", "2026-03-01"], 1, "The input_format is '%Y-%m-%dT%H'"),
        (["mnth", "k"], 2, "Did you mean 'month'"),
        (["day", "k", "--asset", "ridez"], 2, "Did you mean 'rides'"),
        (["cron", "k"], 2, "has no mappers"),
        (["region", "k" * 251], 2, "is too long"),
        (["region", "[red]\x1b[2J"], 0, "Partition       [red]\\x1b[2J\n"),
    ],
)
def test_bad_input(preview, arguments, status, message):
    output = preview(*arguments, status=status)
    assert message in output
    assert "\x1b" not in output


def test_a_file_that_does_not_load_is_named(tmp_path):
    write_dag(tmp_path, "raise ValueError('A typo.')")
    result = stillair_here("partitions", "preview", tmp_path, "day", "k")
    assert result.returncode == 2
    assert "does not load: dags.py" in result.stderr
    assert "A typo." in result.stderr
