"""How each shape of key is recognised and drawn."""

from unittest import mock

import pytest

from stillair.cli.render.partitions import MARKS


def grid(archive, *arguments):
    return archive.draw(*arguments).split("\n\n")[1].splitlines()


def test_hours_are_a_row_for_each_day(archive):
    archive.ran("hour", "2026-03-09T22")
    archive.ran("hour", "2026-03-10T06", "failed")
    assert grid(archive, "hour") == [
        "                00    03     06    09     12    15     18    21",
        "Mon 2026-03-09                                                 ■ ○",
        "Tue 2026-03-10  ○ ○ ○ ○ ○ ○  X ○ ○ ○ ○ ○  · · · · · ·  · · · · · ·",
    ]


def test_months_are_a_row_for_each_year(archive):
    archive.ran("month", "2025-11")
    archive.waits("month", "2026-02", "sums", 3, 20)
    assert grid(archive, "month", "--to", "2026-04") == [
        "      Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
        "2025                                           ■   ○",
        "2026   ○   ◐   ·   ·",
    ]


def test_an_asset_that_is_fanned_out_has_the_period_of_the_fan(archive):
    archive.emitted("weeks", "2026-01-05")
    assert grid(archive, "weeks", "--to", "2026-01-12") == ["2026 Q1       02 ■ 03 ○"]


def test_a_product_with_a_time_has_a_row_for_each_series(archive):
    for key, state in (
        ("eu|2026-03-01", "success"),
        ("us|2026-03-02", "failed"),
        ("uk|2025-01-01", "success"),
    ):
        archive.ran("shop", key, state)
    assert grid(archive, "shop", "--from", "2026-03", "--to", "2026-03-03")[1:] == [
        "eu        ■ ○ ○",
        "uk        ○ ○ ○",
        "us        ○ X ○",
    ]


def test_the_keys_of_a_users_own_mapper_show_their_shape_and_take_their_inputs_zone(archive):
    archive.ran("station", "2026-03-01|harbour")
    archive.ran("station", "2026-03-02|museum")
    calendar = archive.ask("station", "--to", "2026-03-02")
    assert (calendar["unit"], calendar["timezone"], calendar["delimiter"]) == ("day", "Europe/Berlin", "|")
    assert [(each["partition_key"], each["state"]) for each in calendar["partitions"]] == [
        ("2026-03-01|harbour", "done"),
        ("2026-03-02|harbour", "never_seen"),
        ("2026-03-01|museum", "never_seen"),
        ("2026-03-02|museum", "done"),
    ]


@pytest.mark.parametrize(
    ("keys", "unit"),
    [
        (["2026-03-01T05:00:00", "2026-03-01T06:00:00"], "hour"),
        (["20260301"], "day"),
        (["2026-02-16", "2026-02-23", "2026-03-02"], "week"),
        (["2026-02"], "month"),
        (["2025-Q4"], "quarter"),
        (["eu", "us", "2026-03-01"], None),
    ],
)
def test_keys_that_nothing_declares_are_known_by_their_look(archive, keys, unit):
    archive.emitted("twin", *keys)
    assert archive.ask("--asset", "twin")["unit"] == unit
    assert f"■ {len(keys)} done" in archive.draw("--asset", "twin")


def test_segments_are_a_list_and_their_products_a_table(archive):
    archive.waits("world", "all", "regions", 1, 2)
    assert grid(archive, "world") == ["  ◐ all  waiting (1 of 2)"]
    for key, state in (("eu|bikes", "success"), ("eu|cars", "failed"), ("us|cars", "success")):
        archive.ran("region", key, state)
    assert grid(archive, "region") == ["    bikes  cars", "eu  ■      X", "us         ■"]


def test_keys_with_no_year_are_a_list(archive):
    archive.ran("time_of_day", "05")
    assert grid(archive, "time_of_day") == ["  ■ 05  done"]


def test_a_stray_key_is_pointed_out(archive):
    archive.emitted("rides", "2026-03-10T00", "2026-03-10T01", "junk")
    assert "Keys that name no hour, such as 'junk', are shown by --keys." in archive.draw("rides")
    assert archive.states("rides", "--keys")["junk"] == "done"


@pytest.mark.parametrize("name", ["rides", "day", "shop", "weeks", "month"])
def test_a_grid_fits_a_narrow_terminal_with_all_of_its_symbols(archive, name):
    archive.ran("shop", "eu|2026-01-01")
    january = name, "--from", "2026-01-05", "--to", "2026-01"
    with mock.patch("stillair.cli.render.terminal.USUAL_WIDTH", 41):
        lines = grid(archive, *january)
    assert max(map(len, lines)) <= 41
    assert "".join(lines).count("○") == archive.ask(*january)["counts"]["never_seen"] > 0


def test_no_state_needs_colour_or_unicode_to_be_told_from_another():
    symbols, in_ascii, _ = zip(*MARKS.values(), strict=True)
    assert len(set(symbols)) == len(set(in_ascii)) == len(MARKS)
    assert "".join(in_ascii).isascii()
