"""Airflow's public names, methods, attributes and arguments, listed from 3.3.2 and 2.11, against ours."""

from fnmatch import fnmatchcase

import pytest

from tests.migration.surface import comparing
from tests.migration.surface.gaps import GAPS

ROWS = [row for rows in GAPS.values() for row in rows.split()]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return [
        each
        for install in ("airflow", "airflow2")
        for each in comparing.findings(install, tmp_path_factory.mktemp(install))
    ]


@pytest.fixture(scope="module")
def gaps(found):
    return [each for each in found if each.verdict != comparing.SAME and not each.follows]


def covers(row, gap):
    return fnmatchcase(gap.label.replace("airflow.", ""), row.replace("[", "[[]"))


def test_every_gap_is_in_the_table_with_its_reason(gaps):
    unexplained = [f"{gap.part}: {gap}" for gap in gaps if not any(covers(row, gap) for row in ROWS)]

    print("\n".join(unexplained))
    assert len(unexplained) == 0


def test_every_row_of_the_table_is_still_a_gap(gaps):
    assert [row for row in ROWS if not any(covers(row, gap) for gap in gaps)] == []


def test_nearly_all_of_the_sdk_and_the_standard_provider_is_here(found, capsys):
    with capsys.disabled():
        print("", *comparing.figures(found), sep="\n")

    assert comparing.share(found, ("SDK", "standard provider"), "name") >= 0.98
    assert comparing.share(found, ("SDK", "standard provider"), "method") >= 0.85
