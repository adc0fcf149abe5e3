"""What templates find under `macros`."""

import json as json
import time as time
import uuid as uuid
from datetime import datetime as datetime
from datetime import timedelta as timedelta
from importlib import import_module
from random import random as random
from typing import Any

import dateutil as dateutil
import pendulum

yaml: Any


def __getattr__(name: str) -> Any:
    # yaml is imported on first use, since that is slow and few templates need it.
    if name == "yaml":
        return import_module(name)
    raise AttributeError(f"module 'macros' has no attribute {name!r}")


def ds_add(ds: str, days: int) -> str:
    """The day that many days after a YYYY-MM-DD day."""
    if not days:
        return str(ds)
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days=days)).strftime("%Y-%m-%d")


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: Any = None) -> str:
    """`output_format` is Babel's, such as "EEEE dd MMMM yyyy"."""
    try:
        from babel.dates import LC_TIME, format_datetime
    except ImportError:
        # Babel is not a dependency, since its 36 MB would be a seventh of every layer.
        raise ImportError(
            "macros.ds_format_locale needs babel. Add it to the queue's requirements."
        ) from None

    parsed = datetime.strptime(str(ds), input_format)
    return format_datetime(parsed, format=output_format, locale=locale or LC_TIME or "en_US")


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)
