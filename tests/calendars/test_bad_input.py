import shlex

import pytest

NASTY = "[red]x\x1b[2J\n'"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mnth", "No DAG or asset called 'mnth' is published. Did you mean 'month'"),
        ("ridez", "Did you mean 'rides'"),
        ("--dag rides", "No DAG called 'rides'"),
        ("shwo day 2026-03-01", "Or is it the command `partitions show`?"),
        ("day 2026-03-01", "stillair partitions show NAME KEY"),
        ("--dag --asset day", "and not both"),
        ("plain", "'plain' has no partitions"),
        ("x" * 251, "is too long"),
        ("day --from soon", "'soon' is neither a time nor one of the keys"),
        ("day --from 2026-02-30", "neither a time nor one of the keys"),
        ("day --from 2026-03 --to 2026-02", "is after the end"),
        ("day --from 0001-01-02 --to 0001-01-03", "within the years 1900 to 2999"),
        ("day --to 9999", "cannot be read"),
        ("rides --from 1900 --to 2999", "at most 10,000 partitions, which here is 416 days"),
        ("regions --from z --to a", "Swap them"),
        ("show day 2026-3-1", "Did you mean '2026-03-01'?"),
        ("show day tomorrow", "The times in its keys look like '2026-03-10'."),
        ("show regions eu-wets", "Did you mean 'eu-west'?"),
        ("show shop 'ue|2026-03-01'", "Did you mean 'eu|2026-03-01'?"),
        ("show day ''", "The partition key is empty."),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_unusable_is_refused_with_the_fix(archive, line, message):
    archive.emitted("regions", "eu-west")
    archive.ran("shop", "eu|2026-03-01")
    assert message in archive.refusal(*shlex.split(line))
    assert archive.requests.total() < 30


@pytest.mark.parametrize("bounds", [("--from", ""), ("--to", "")])
def test_an_empty_end_is_refused(archive, bounds):
    assert "''" in archive.refusal("day", *bounds)


def test_a_name_that_is_a_dags_and_an_assets_is_the_dags_unless_told(archive):
    archive.emitted("twin", "k")
    assert "No partition has been seen.\nAn asset has this name too." in archive.draw("twin")
    assert archive.states("twin", "--asset") == {"k": "done"}


def test_keys_with_escapes_or_markup_print_as_text(archive):
    archive.ran("region", NASTY, "failed")
    archive.ran("shop", f"{NASTY}|2026-03-01", "failed")
    archive.emitted("regions", NASTY)
    for arguments in (["region"], ["shop"], ["regions"], ["show", "region", NASTY]):
        output = archive.draw(*arguments)
        assert "[red]x\\x1b[2J\\n'" in output
        assert "\x1b" not in output
    assert "stillair why region $'[red]x\\x1b[2J\\x0a\\x27'" in output
    assert "\x1b" not in archive.refusal("show", "region", NASTY + "!")


def test_keys_that_the_index_shortens_or_that_hold_its_separator_are_whole(archive):
    keys = ["a", "a#b", "é" * 200]
    archive.emitted("regions", *keys)
    assert list(archive.states("regions")) == keys
    for key in keys:
        assert [each["partition_key"] for each in archive.ask("show", "regions", key)["events"]] == [key]


def test_too_many_series_are_refused_and_can_be_listed(archive):
    archive.emitted("sales", *(f"{number}|2026-03-01" for number in range(101)))
    assert "over 100 series" in archive.refusal("sales")
    assert len(archive.states("sales", "--keys")) == 101


def test_a_list_past_the_limit_is_cut_and_names_the_next_key(archive, monkeypatch):
    monkeypatch.setattr("stillair.operations.partitions.calendars.CALENDAR_PARTITIONS", 2)
    archive.emitted("regions", *"abcde")
    calendar = archive.ask("regions")
    assert (len(calendar["partitions"]), calendar["is_truncated"]) == (2, True)
    assert calendar["notes"] == ["These are the first 2. The next is 'c'."]


def test_suggested_commands_reach_the_same_stack(archive):
    archive.ran("region", "=x", "failed")
    archive.ran("shop", "-x|2026-03-10", "failed")
    assert "stillair why region '=x' --stack prod\n" in archive.draw("region", "--stack", "prod")
    shown = archive.draw("show", "--stack", "prod", "--", "shop", "-x|2026-03-10")
    assert "stillair why --stack prod -- shop '-x|2026-03-10'\n" in shown


@pytest.mark.parametrize(
    ("name", "question"),
    [("day", "day 2026-03-02"), ("totals", "day 2026-03-02"), ("lands", "lands"), ("landed", "lands")],
)
def test_a_key_that_was_never_seen_leads_to_a_question_that_why_can_answer(archive, name, question):
    archive.emitted("landed", "2026-03-01")
    assert f"stillair why {question}\n" in archive.draw(name, "--from", "2026-03-02", "--to", "2026-03-02")
    assert f"stillair why {question}\n" in archive.draw("show", name, "2026-03-02")


@pytest.mark.parametrize("before", [["--stack", "x"], ["--stack=x", "--json"], ["--profile", "show"]])
def test_the_shared_options_may_come_before_the_command_or_the_name(archive, before):
    archive.ran("region", "eu")
    assert archive.ask(*before, "show", "region", "eu")["state"] == "done"
    assert archive.states(*before, "region") == {"eu": "done"}
