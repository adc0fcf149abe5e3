"""Airflow's public names, methods, attributes and arguments, listed from 3.3.2 and 2.11, against ours."""

import json
import os
import re
import subprocess
from fnmatch import fnmatchcase

import pytest

from tests.migration.installs import environment
from tests.migration.surface import comparing
from tests.migration.surface.gaps import GAPS
from tests.sdk import test_behaviours


def spelled_out(row):
    if braces := re.search(r"\{([^{}]*)\}", row):
        rows = (row.replace(braces[0], each, 1) for each in braces[1].split(","))
        return [pattern for each in rows for pattern in spelled_out(each)]
    return [row if row[1] == ":" else f"?:{row}"]


# A line that ends in a comma goes on in the next.
PATTERNS = {
    reason: [pattern for row in re.sub(r",\s+", ",", rows).split() for pattern in spelled_out(row)]
    for reason, (_, rows) in GAPS.items()
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return [
        each
        for install in ("airflow", "airflow2")
        for each in comparing.findings(install, tmp_path_factory.mktemp(install))
    ]


@pytest.fixture(scope="module")
def explained(found):
    """Each gap, with the first reason and pattern that cover it."""

    def first_for(gap):
        rows = ((reason, pattern) for reason, patterns in PATTERNS.items() for pattern in patterns)
        return next((row for row in rows if fnmatchcase(gap.key, row[1])), (None, None))

    return [(gap, *first_for(gap)) for gap in found if gap.verdict != comparing.SAME and not gap.follows]


def test_every_gap_is_in_the_table_with_its_reason(explained):
    unexplained = [f"{gap.part}: {gap}" for gap, reason, _ in explained if reason is None]

    print("\n".join(unexplained))
    assert len(unexplained) == 0


def test_no_pattern_hides_a_new_gap(explained):
    counts = {reason: sum(each == reason for _, each, _ in explained) for reason in GAPS}

    print(*(f"{count} of at most {GAPS[reason][0]}: {reason}" for reason, count in counts.items()), sep="\n")
    assert [reason for reason, count in counts.items() if count > GAPS[reason][0]] == []


def test_every_row_of_the_table_is_still_a_gap(explained):
    used = {pattern for _, _, pattern in explained}
    needless = [pattern for patterns in PATTERNS.values() for pattern in patterns if pattern not in used]

    print("No longer needed:", *needless)
    assert len(needless) == 0


def test_nearly_all_of_the_sdk_and_the_standard_provider_is_here(found, capsys):
    with capsys.disabled():
        print("", *comparing.figures(found), sep="\n")

    assert comparing.share(found, ("SDK", "standard provider"), "name") >= 0.98
    assert comparing.share(found, ("SDK", "standard provider"), "method") >= 0.85
    assert comparing.share(found, ("SDK", "standard provider", "its utils"), "name") >= 0.975


@pytest.mark.parametrize("install", test_behaviours.SIDES)
def test_the_recorded_results_of_calls_are_airflows(install, tmp_path):
    """To record them again, copy the file that this writes to tests/sdk/behaviours."""
    output, (_, *modules) = tmp_path / f"{install}.json", test_behaviours.SIDES[install]
    command = [environment(install) / "python", test_behaviours.FOLDER / "calling.py", output, *modules]
    subprocess.run(command, env=os.environ | {"AIRFLOW_HOME": str(tmp_path)}, cwd=tmp_path, check=True)

    assert json.loads(output.read_text(encoding="utf-8")) == test_behaviours.RECORDED[install], output
