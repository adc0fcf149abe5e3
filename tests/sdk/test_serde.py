"""Airflow's own format for values, which anyone who can write to a backend's store may have written."""

import json
import sys
from dataclasses import dataclass
from typing import ClassVar

import pytest

from stillair.sdk.serializing.serde import XComDecoder, XComEncoder, deserialize, serialize
from stillair.sdk.serializing.xcom import TYPE_KEY, decode, encode, plain_value

MODULE = "import dataclasses\n@dataclasses.dataclass\nclass Order:\n    number: int\n"


def naming(name, data=None):
    return {"__classname__": name, "__version__": 0, "__data__": data or {"number": 1}}


@pytest.fixture
def library(tmp_path_factory, monkeypatch):
    """An installed one, outside the DAG folder."""
    place = tmp_path_factory.mktemp("site")
    (place / "shop_library.py").write_text(MODULE)
    monkeypatch.syspath_prepend(place)
    yield "shop_library"
    sys.modules.pop("shop_library", None)


@pytest.mark.parametrize("option, value", [("", "other.* shop_library.*"), ("_REGEXP", r"shop_\w+\.Order")])
def test_a_librarys_class_is_imported_only_once_it_is_allowed(library, monkeypatch, option, value):
    with pytest.raises(ImportError, match="allowed_deserialization_classes"):
        deserialize([naming("shop_library.Order")])
    assert deserialize([naming("shop_library.Order")], full=False) == [{"number": 1}]
    assert library not in sys.modules

    monkeypatch.setenv(f"AIRFLOW__CORE__ALLOWED_DESERIALIZATION_CLASSES{option}", value)
    assert repr(deserialize([naming("shop_library.Order")])) == "[Order(number=1)]"


def test_a_class_in_the_dag_folder_needs_no_allowing_but_nothing_is_imported_for_it(load, tmp_path, library):
    (tmp_path / "shop").mkdir()
    (tmp_path / library).mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/orders.py").write_text(MODULE)
    (tmp_path / "shop/script.py").write_text("raise SystemExit('It ran.')")
    load("import shop.orders")

    assert repr(deserialize(naming("shop.orders.Order"))) == "Order(number=1)"
    for name in ("shop.script.Order", "shop.script", f"{library}.Order"):
        with pytest.raises(ImportError, match="nor allowed"):
            deserialize(naming(name))


@pytest.mark.parametrize(
    "name, words",
    [
        ("subprocess.Popen", "nor allowed"),
        ("stillair.__main__.main", "nor allowed"),
        ("stillair.sdk.serializing.xcom.io.BytesIO", "nor allowed"),
        ("stillair.sdk.serializing.xcom.dump", "cannot be rebuilt"),
        ("stillair.errors.LimitError", "cannot be rebuilt"),
        ("stillair.sdk.serializing.tags.Parts", "cannot be rebuilt"),
    ],
)
def test_nothing_else_is_called(name, words):
    with pytest.raises((ImportError, TypeError), match=words):
        deserialize(naming(name))


def test_stillairs_own_tags_are_only_data_there(library):
    tagged = {TYPE_KEY: "dataclass", "value": {"number": 1}, "module": library, "class": "Order"}

    assert json.loads(json.dumps([tagged, {1}], cls=XComEncoder), cls=XComDecoder) == [tagged, {1}]
    assert library not in sys.modules


@dataclass
class Versioned:
    __version__: ClassVar[int] = 2
    number: int


def test_a_later_version_of_a_class_is_refused():
    assert serialize(Versioned(1))["__version__"] == 2
    with pytest.raises(TypeError, match="version 3 of Versioned, and this task has version 2"):
        decode(encode("k", Versioned(1)) | {"version": 3})


def test_a_dataclass_stored_with_no_version_opens_whatever_its_version_is(monkeypatch):
    monkeypatch.setattr(Versioned, "__version__", "1.0")
    stored = {TYPE_KEY: "dataclass", "value": {"number": 1}, "module": __name__, "class": "Versioned"}

    assert decode(stored) == Versioned(1)


@pytest.mark.parametrize(
    "text", ["[" * 5000, json.dumps(naming("datetime.datetime", {"timestamp": 1e18, "tz": None}))], ids=len
)
def test_whatever_a_backend_stored_can_be_shown(text):
    assert plain_value({TYPE_KEY: "backend", "value": text, "bytes": True}) == text
