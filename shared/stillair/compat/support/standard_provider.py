"""The standard provider's own utilities, which other providers and copies of its operators import."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from stillair.compat.modules import AIRFLOW_VERSION
from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.human_input.requests import as_param
from stillair.sdk.operators.other_pythons import build_environment

# The script's arguments name four files: the function's arguments, its result, its string_args and its error.
_SCRIPT = """\
from __future__ import annotations
import inspect as _inspect, sys as _sys, {pickling_library} as _pickle
_given = dict(args=[], kwargs=dict())
if {has_arguments}:
    with open(_sys.argv[1], "rb") as _file:
        _given = _pickle.load(_file)
if {has_strings}:
    with open(_sys.argv[3]) as _file:
        virtualenv_string_args = [_line.strip() for _line in _file]

{python_callable_source}

try:
    _result = {python_callable}(*_given["args"], **_given["kwargs"])
    if _inspect.iscoroutine(_result):
        _result = __import__("asyncio").run(_result)
except Exception as _error:
    with open(_sys.argv[4], "w") as _file:
        _file.write(str(_error))
    raise
with open(_sys.argv[2], "wb") as _file:
    if _result is not None:
        _pickle.dump(_result, _file)
"""


def get_base_airflow_version_tuple() -> tuple[int, ...]:
    return tuple(map(int, AIRFLOW_VERSION.split(".")))


AIRFLOW_V_3_0_PLUS, AIRFLOW_V_3_1_PLUS, AIRFLOW_V_3_2_PLUS, AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS = (
    get_base_airflow_version_tuple() >= (3, minor) for minor in range(5)
)


def params_from_serialized(serialized: Mapping[str, Any]) -> ParamsDict:
    return ParamsDict({name: as_param(each) for name, each in serialized.items()})


def validate_params_input(params_input: Mapping[str, Any], params: ParamsDict) -> None:
    if params and params_input and params.keys() != params_input.keys():
        raise ValueError(f"The answer has the params {sorted(params_input)}, and the task {sorted(params)}.")
    ParamsDict(params).update({name: value for name, value in params_input.items() if name in params})


class _Library:
    """Stands for a pickling library until it is used, since only one of them need be installed."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)


SERIALIZERS = {name: _Library(name) for name in ("pickle", "dill", "cloudpickle")}


def write_python_script(
    jinja_context: Mapping[str, Any], filename: str, render_template_as_native_obj: bool = False
) -> None:
    script = _SCRIPT.format(
        has_arguments=bool(jinja_context.get("op_args") or jinja_context.get("op_kwargs")),
        has_strings=bool(jinja_context.get("string_args_global", True)),
        **jinja_context,
    )
    Path(filename).write_text(script, encoding="utf-8")


def prepare_virtualenv(
    venv_directory: str,
    python_bin: str,
    system_site_packages: bool,
    requirements: Sequence[str] | None = None,
    requirements_file_path: str | None = None,
    pip_install_options: Sequence[str] | None = None,
    index_urls: Sequence[str] | None = None,
) -> str:
    """Returns the path of the new environment's Python."""
    lines = [*(requirements or ())]
    lines += [f'-r "{Path(requirements_file_path).absolute()}"'] if requirements_file_path else []
    return build_environment(
        Path(venv_directory), python_bin, system_site_packages, lines, pip_install_options or (), index_urls
    )
