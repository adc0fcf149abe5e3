import json
import os
import runpy
import subprocess
import sys
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from stillair import partitions
from stillair.errors import DefinitionError, UnreadableFormatError
from stillair.partitions import (
    AllowedKeyMapper,
    DayWindow,
    RollupMapper,
    StartOfDayMapper,
    describe,
    from_serialized,
    holds_user_code,
    to_serialized,
)

WRITTEN = [
    "IdentityMapper(max_downstream_keys=3)",
    "AllowedKeyMapper(['b', 'a'])",
    "StartOfQuarterMapper(timezone='Asia/Tokyo', input_format='%Y%m', output_format='{quarter}/%Y')",
    "RollupMapper(upstream_mapper=StartOfYearMapper(), window=YearWindow())",
    "RollupMapper(upstream_mapper=FixedKeyMapper('x'), window=SegmentWindow(['a', 'b']), "
    "wait_policy=MinimumCount(-1))",
    "FanOutMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow(direction='backward'), "
    "downstream_mapper=StartOfDayMapper(), max_downstream_keys=7)",
    "ChainMapper(IdentityMapper(), ProductMapper(StartOfHourMapper(), StartOfMonthMapper(), delimiter='/'))",
]

USER_FILE = """
import dataclasses, functools, logging, pathlib, re
import pendulum
from stillair.partitions import *

log = logging.getLogger(__name__)
SUFFIX = "-one"

@functools.cache
def tidy(key):
    return key.lower()

@dataclasses.dataclass
class Options:
    width: int

class Base(PartitionMapper):
    separator = "::"

    @classmethod
    def label(cls):
        return "base"

class Mine(Base):
    def __init__(self):
        super().__init__()
        self.regions = {"eu", "us", "za", "jp", "br"}
        self.extras = [Options(4), re.compile("a+"), object(), pendulum.timezone("Asia/Tokyo"), self]
        self.table = pathlib.Path(__file__).parent / "table.csv"
        self.clean = lambda key: key.strip()

    def to_downstream(self, key):
        log.info(key)
        return tidy(key) + SUFFIX if key in {"x", "y", "z"} else key

form = to_serialized(ChainMapper(IdentityMapper(), Mine()))
"""


def form_of(folder, source):
    folder.mkdir()
    (folder / "dag.py").write_text(source)
    return runpy.run_path(str(folder / "dag.py"), run_name=f"dags_{folder.name}")["form"]


@pytest.mark.parametrize("text", WRITTEN)
def test_a_form_gives_back_the_mapper_and_its_text(text):
    mapper = eval(text, dict(vars(partitions)))
    form = json.loads(json.dumps(to_serialized(mapper), sort_keys=True))
    assert from_serialized(form) == mapper
    assert describe(form) == text
    assert not holds_user_code(form)


def test_the_stored_format():
    assert to_serialized(RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())) == {
        "kind": "RollupMapper",
        "upstream_mapper": {
            "kind": "StartOfDayMapper",
            "timezone": "UTC",
            "input_format": "%Y-%m-%dT%H:%M:%S",
            "output_format": "%Y-%m-%d",
        },
        "window": {"kind": "DayWindow", "direction": "forward"},
        "wait_policy": {"kind": "WaitForAll"},
    }


@pytest.mark.parametrize(
    ("zone", "stored"), [(ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"), (timezone(timedelta(hours=9)), 32_400)]
)
def test_a_zone_object_is_stored_by_name_or_offset(zone, stored):
    form = to_serialized(StartOfDayMapper(timezone=zone))
    assert form["timezone"] == stored
    assert from_serialized(form).to_partition_date("2026-03-01").isoformat() == "2026-03-01T00:00:00+09:00"


def test_a_long_list_is_described_briefly():
    mapper = AllowedKeyMapper(set("hgfedcba"))
    assert describe(to_serialized(mapper)) == "AllowedKeyMapper(['a', 'b', 'c', 'd', 'e', and 3 more])"


@pytest.mark.parametrize("form", [{"kind": "SlidingMapper"}, {"kind": "IdentityMapper", "lag": 1}])
def test_a_newer_form_is_not_guessed_at(form):
    with pytest.raises(UnreadableFormatError, match="newer Stillair"):
        from_serialized(form)


def test_a_users_class_is_named_and_never_loaded(tmp_path):
    form = form_of(tmp_path / "a", USER_FILE)
    assert holds_user_code(form)
    assert describe(form) == "ChainMapper(IdentityMapper(), Mine(...))"
    with pytest.raises(DefinitionError, match="only a worker"):
        from_serialized(form)


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_other_processes_and_folders(tmp_path):
    expected = form_of(tmp_path / "here", USER_FILE)
    for seed in "12":
        file = tmp_path / f"copy{seed}.py"
        file.write_text("# Moved down a line.\n" + USER_FILE + "import json; print(json.dumps(form))")
        printed = subprocess.check_output([sys.executable, file], env=os.environ | {"PYTHONHASHSEED": seed})
        assert json.loads(printed) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("else key", "else None"),
        ("-one", "-two"),
        ("key.lower()", "key.upper()"),
        ('"::"', '"/"'),
        ('"base"', '"other"'),
        ("Mine()))", "(mine := Mine(), mine.regions.pop())[0]))"),
        ("Mine()))", "(mine := Mine(), setattr(mine.extras[0], 'width', 5))[0]))"),
    ],
)
def test_a_changed_mapper_has_a_changed_fingerprint(tmp_path, old, new):
    assert form_of(tmp_path / "a", USER_FILE) != form_of(tmp_path / "b", USER_FILE.replace(old, new))
