"""Serializes values and uses paths, on Airflow or, with --here, on Stillair. It prints what came of each.

A file that it is given holds what the other one printed, whose serialized values it reads.
"""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import json
import os
import sys
import tempfile
import typing
import uuid
import zoneinfo
from importlib.util import find_spec
from pathlib import Path

import attrs
import pendulum
import pydantic
from fsspec.implementations.memory import MemoryFileSystem

os.environ["AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES"] = "airflow.* __main__.*"
if "--here" in sys.argv:
    sys.argv.remove("--here")
    __import__("stillair.compat").compat.install()
try:
    from airflow.sdk import ObjectStoragePath, serde
    from airflow.sdk.io import attach
except ImportError:
    from airflow.io.path import ObjectStoragePath
    from airflow.io.store import attach
    from airflow.serialization import serde


@dataclasses.dataclass
class Order:
    __version__: typing.ClassVar[int] = 2
    lines: tuple


@attrs.define
class Depot:
    code: str
    opened: dt.date


class Report(pydantic.BaseModel):
    row_count: int = pydantic.Field(0, serialization_alias="rowCount")


@dataclasses.dataclass
class Own:
    given: object

    def serialize(self):
        return {"inside": self.given}

    @staticmethod
    def deserialize(data, version):
        return Own(data["inside"])


VALUES = {
    "decimal": decimal.Decimal("1.25"),
    "whole decimal": decimal.Decimal(3),
    "collections": {"a": [{1}, frozenset([2]), (3, (4,))], 5: None},
    "namedtuple": collections.namedtuple("Pair", "a b")(1, 2),
    "enums": [enum.StrEnum("Text", "a").a, enum.IntEnum("Number", "a").a],
    "date": dt.date(2026, 1, 2),
    "naive": dt.datetime(2026, 1, 2, 3, 4, 5, 6),
    "utc": dt.datetime(2026, 1, 2, tzinfo=dt.UTC),
    "zoned": dt.datetime(2026, 7, 2, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
    "pendulum": pendulum.datetime(2026, 1, 2, tz="America/New_York"),
    "timedelta": dt.timedelta(1, 2, 3),
    "zones": [
        pendulum.timezone("Europe/Oslo"),
        pendulum.FixedTimezone(3600),
        zoneinfo.ZoneInfo("Asia/Tokyo"),
    ],
    "dataclass": Order((1, 2)),
    "attrs": Depot("north", dt.date(2026, 1, 2)),
    "pydantic": Report(row_count=41),
    "own": Own({1}),
}
if serde.__name__ == "airflow.sdk.serde":
    VALUES |= {"uuid": uuid.UUID(int=1), "pendulum date": pendulum.date(2026, 1, 2)}
if find_spec("pandas"):
    import numpy as np
    import pandas as pd

    VALUES["numpy"] = [np.int8(1), np.uint64(2), np.float32(1.5), np.float64(0.1), np.bool_(True)]
    VALUES["frame"] = {"nested": pd.DataFrame({"a": [1.5, None], "b": ["x", "y"]}, index=[7, 9])}


def described(value):
    """Equal times may have zones of different classes."""
    if isinstance(value, dt.datetime):
        return [type(value).__name__, value.isoformat(), value.tzname()]
    return repr(value)


def paths():
    def root(conn_id):
        own = {"store": {}, "pseudo_dirs": [""], "cachable": False}
        attach("memory", conn_id=conn_id, fs=type("Own", (MemoryFileSystem,), own)())
        return ObjectStoragePath(f"memory://{conn_id}@bucket/")

    folder, path = tempfile.mkdtemp(), ObjectStoragePath("s3://conn@bucket/a/b.txt")
    local, one, other = ObjectStoragePath(f"file://{folder}"), root("one"), root("other")
    (local / "in/deep").mkdir(parents=True)
    (file := local / "in/deep/a.txt").write_text("one\ntwo\n")
    file.copy(local / "in")
    for _ in range(2):
        (local / "in").copy(local / "twice", recursive=True)
    (local / "in").copy(one / "up", recursive=True)
    (one / "up/deep").copy(other / "across", recursive=True)
    (one / "up/a.txt").copy(other / "across")
    (one / "up/a.txt").move(other / "moved.txt")
    (one / "up").copy(local / "down", recursive=True)
    (local / "in/a.txt").move_into(local / "down")
    (local / "down/a.txt").replace(local / "replaced.txt")
    derived = path.parent, path / "c", path.with_suffix(".csv"), ObjectStoragePath("s3://bucket", conn_id="c")
    return {
        "parts": [
            path.bucket,
            path.key,
            path.namespace,
            path.path,
            path.conn_id,
            repr(path),
            path.serialize(),
        ],
        "derived": list(map(str, derived)),
        "read": [
            file.size(),
            file.stat().st_size,
            sorted(file.stat()),
            file.read_block(0, 1, b"\n").decode(),
        ],
        "local": sorted(str(each.relative_to(folder)) for each in Path(folder).rglob("*.txt")),
        "stores": [sorted(one.fs.store), sorted(other.fs.store)],
    }


stored = json.loads(json.dumps({name: serde.serialize(value) for name, value in VALUES.items()}))
given = json.loads(Path(sys.argv[1]).read_text())["stored"] if sys.argv[1:] else {}
result = {
    "stored": stored,
    "back": {name: described(serde.deserialize(each)) for name, each in stored.items()},
    "read": {name: described(serde.deserialize(each)) for name, each in given.items() if name in VALUES},
    "paths": paths() if hasattr(ObjectStoragePath, "move_into") else None,
}
if "stillair" in sys.modules:
    from stillair.sdk.serializing import xcom

    result["pulled"] = {name: described(xcom.load(xcom.dump(name, each))) for name, each in VALUES.items()}
print(json.dumps(result))
