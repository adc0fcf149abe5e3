"""The kinds of value that an XCom may hold besides JSON's: how each is taken apart and rebuilt.

Each comes back as itself, with these exceptions. A named tuple is a plain one, and pendulum's `Duration` a
timedelta. Dict keys, and enums of text or numbers, are plain values. A numpy number is Python's in a task
that has no numpy. A pydantic model goes by way of its JSON, so a `SecretStr` comes back as asterisks. A
DataFrame goes by way of Parquet, so both tasks need pyarrow, and a Series or an array is refused. Delta and
Iceberg tables are opened again. A class with `serialize()` and `deserialize(data, version)` is rebuilt by
those, so a `Connection` is stored unencrypted.
"""

import base64
import io
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pendulum

from stillair import limits
from stillair.sdk.serializing import classes
from stillair.sdk.serializing.tags import Parts, as_key

NUMPY_SCALAR_KINDS = "biufc"


def take_apart(what: str, value: Any) -> Parts:
    return (
        _library_parts(what, value)
        or _builtin_parts(value)
        or _time_parts(value)
        or classes.take_apart(what, value)
    )


def _builtin_parts(value: Any) -> Parts | None:
    match value:
        case Parts():
            return value
        case str():
            return Parts(None, str.__str__(value))
        case int():
            return Parts(None, int(value))
        case float():
            return Parts(None, float(value)) if math.isfinite(value) else Parts("float", str(value))
        case Mapping():
            return Parts("dict", [[as_key(key), item] for key, item in value.items()])
        case tuple():
            return Parts("tuple", list(value))
        case set() | frozenset():
            return Parts("set" if isinstance(value, set) else "frozenset", sorted(value, key=repr))
        case Decimal() | UUID():
            return Parts("decimal" if isinstance(value, Decimal) else "uuid", str(value))
    return None


def _time_parts(value: Any) -> Parts | None:
    by_pendulum = {"pendulum": isinstance(value, pendulum.Date | pendulum.Timezone | pendulum.FixedTimezone)}
    match value:
        case datetime():
            return Parts(
                "datetime", value.isoformat(), {"zone": getattr(value.tzinfo, "key", None)} | by_pendulum
            )
        case date():
            return Parts("date", value.isoformat(), by_pendulum)
        case timedelta():
            return Parts("timedelta", value.total_seconds())
        case ZoneInfo() if value.key:
            return Parts("zone", value.key, by_pendulum)
        case pendulum.FixedTimezone() | timezone():
            return Parts("zone", int((value.utcoffset(None) or timedelta()).total_seconds()), by_pendulum)
    return None


def _datetime(text: str, tagged: dict[str, Any]) -> datetime:
    time = datetime.fromisoformat(text)
    if tagged["zone"]:
        time = time.astimezone(ZoneInfo(tagged["zone"]))
    return pendulum.instance(time, tz=None) if tagged["pendulum"] else time


def _zone(zone: str | int, tagged: dict[str, Any]) -> object:
    """`zone` is a name, or an offset in seconds."""
    if tagged["pendulum"]:
        return pendulum.timezone(zone or "UTC")
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))


def _library_parts(what: str, value: Any) -> Parts | None:
    """Stillair does not need these libraries, so it knows each class by its name."""
    for kind in type(value).__mro__:
        if taker := _TAKERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return taker(what, value)
    return None


def _library(name: str, what: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"{what} in an XCom needs {name.partition('.')[0]}. Add it to this task's requirements."
        ) from error


def _numpy_parts(what: str, value: Any) -> Parts | None:
    if value.shape != ():
        return None
    if value.dtype.kind not in NUMPY_SCALAR_KINDS:
        return Parts(None, value.item())
    number = (
        str(value) if value.dtype.kind == "c" else float(value) if value.dtype.kind == "f" else value.item()
    )
    return Parts("numpy", number, {"dtype": value.dtype.name})


def _numpy_scalar(number: Any, tagged: dict[str, Any]) -> Any:
    number = complex(number) if isinstance(number, str) else number
    # A queue with no numpy can still use the number.
    if find_spec("numpy") is None:
        return number
    dtype = import_module("numpy").dtype(tagged["dtype"])
    if dtype.kind not in NUMPY_SCALAR_KINDS:
        raise TypeError(f"A stored number has the type {dtype}, which is not one of numpy's for numbers.")
    return dtype.type(number)


def _frame_parts(what: str, frame: Any) -> Parts:
    arrow, parquet = _library("pyarrow", "A DataFrame"), _library("pyarrow.parquet", "A DataFrame")
    content = io.BytesIO()
    try:
        parquet.write_table(arrow.Table.from_pandas(frame), content)
    except (arrow.ArrowException, ValueError) as error:
        raise TypeError(
            f"The {what} holds a DataFrame that Parquet cannot hold: {error}. "
            "Give each column a name of its own and values of one type."
        ) from None
    columns = limits.shorten(", ".join(map(str, frame.columns)), 500)
    shown = f"<DataFrame of {len(frame):,} rows, with the columns {columns}>"
    return Parts("dataframe", shown, {"parquet": base64.b64encode(content.getbuffer()).decode()})


def _frame(shown: str, tagged: dict[str, Any]) -> Any:
    _library("pandas", "A DataFrame")
    content = _library("pyarrow", "A DataFrame").BufferReader(base64.b64decode(tagged["parquet"]))
    return _library("pyarrow.parquet", "A DataFrame").ParquetFile(content).read().to_pandas()


def _missing_time(what: str, value: Any) -> Parts:
    """NaT passes for a datetime, and could not be read back as one."""
    raise TypeError(f"The {what} holds pandas' NaT, which cannot be stored. Replace it with None.")


def _with_options(options: Mapping[str, Any] | None) -> dict[str, str | None]:
    if not options:
        return {"options": None}
    from stillair.sdk.serializing.encryption import encrypted

    return {"options": encrypted(options)}


def _options(tagged: dict[str, Any]) -> dict[str, Any] | None:
    if not tagged["options"]:
        return None
    from stillair.sdk.serializing.encryption import decrypted

    return decrypted(tagged["options"])


def _delta_parts(what: str, table: Any) -> Parts:
    shown = {"table_uri": table.table_uri, "version": table.version()}
    return Parts("delta", shown, _with_options(table._storage_options))


def _delta_table(shown: dict[str, Any], tagged: dict[str, Any]) -> Any:
    library = _library("deltalake", "A DeltaTable")
    return library.DeltaTable(shown["table_uri"], shown["version"], storage_options=_options(tagged))


def _iceberg_parts(what: str, table: Any) -> Parts | None:
    if not hasattr(table, "catalog"):
        return None
    shown = {"catalog": table.catalog.name, "identifier": list(table.name())}
    return Parts("iceberg", shown, _with_options(table.catalog.properties))


def _iceberg_table(shown: dict[str, Any], tagged: dict[str, Any]) -> Any:
    library = _library("pyiceberg.catalog", "An Iceberg table")
    catalog = library.load_catalog(shown["catalog"], **_options(tagged) or {})
    return catalog.load_table(tuple(shown["identifier"]))


_TAKERS: dict[tuple[str, str], Callable[[str, Any], Parts | None]] = {
    ("numpy", "generic"): _numpy_parts,
    ("numpy", "ndarray"): _numpy_parts,
    ("pandas", "DataFrame"): _frame_parts,
    ("pandas", "NaTType"): _missing_time,
    ("deltalake", "DeltaTable"): _delta_parts,
    ("pyiceberg", "Table"): _iceberg_parts,
}
REBUILDERS: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "float": lambda text, _: float(text),
    "dict": lambda pairs, _: dict(pairs),
    "tuple": lambda items, _: tuple(items),
    "set": lambda items, _: set(items),
    "frozenset": lambda items, _: frozenset(items),
    "datetime": _datetime,
    "date": lambda text, tagged: (pendulum.Date if tagged["pendulum"] else date).fromisoformat(text),
    "timedelta": lambda seconds, _: timedelta(seconds=seconds),
    "zone": _zone,
    "decimal": lambda text, _: Decimal(text),
    "uuid": lambda text, _: UUID(text),
    "numpy": _numpy_scalar,
    "dataframe": _frame,
    "delta": _delta_table,
    "iceberg": _iceberg_table,
    **classes.REBUILDERS,
}
