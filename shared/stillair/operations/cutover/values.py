"""XCom values, from the form in which Airflow's API gives them to the one in which they are stored here."""

import json
import re

from pydantic import JsonValue

from stillair import limits
from stillair.sdk.serializing.airflow_format import as_stored
from stillair.sdk.serializing.tags import TYPE_KEY

# Airflow 2 writes what is not JSON as text, a tuple or set as "(1,2)".
_OBJECT_AS_TEXT = re.compile(r"\w@version=\d+\(")
_TUPLE_AS_TEXT = re.compile(r'(?<!\\)"\((?:[^"\\]|\\.)*\)"')
# Only Airflow can decrypt a table's options, or import a DAG file by the name that it gave it.
_ONLY_AIRFLOWS = re.compile(r'"__classname__": "(deltalake\.|pyiceberg\.|unusual_prefix_)')


def stored_form(value: JsonValue, is_from_2: bool) -> JsonValue:
    """Raises a ValueError or a LimitError for what cannot be brought. No class is imported."""
    text = json.dumps(value)
    if (
        _ONLY_AIRFLOWS.search(text)
        or _OBJECT_AS_TEXT.search(text)
        or (is_from_2 and _TUPLE_AS_TEXT.search(text))
    ):
        raise ValueError("Only Airflow can read this XCom.")
    try:
        stored: JsonValue = as_stored(value)
    except (TypeError, LookupError, OverflowError, OSError) as error:
        raise ValueError("This XCom is not in a form of Airflow's.") from error
    limits.check_json("XCom", stored, limits.XCOM_BYTES)
    return stored


def length_of(stored: JsonValue) -> int | None:
    """Of a value that tasks can be mapped over. Airflow has already applied its `core.max_map_length`."""
    if isinstance(stored, dict) and TYPE_KEY in stored:
        stored = stored["value"] if stored[TYPE_KEY] in ("tuple", "dict") else None
    return len(stored) if isinstance(stored, list | dict) and len(stored) <= limits.MAPPED_INSTANCES else None
