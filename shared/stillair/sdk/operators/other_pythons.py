"""Tasks whose function runs in another Python: one that is installed, or a new virtual environment."""

import fcntl
import inspect
import os
import pickle
import shlex
import shutil
import sys
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from stillair.documents import digest
from stillair.errors import DefinitionError
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.values import as_list
from stillair.sdk.connections.hooks import PackageIndexHook
from stillair.sdk.exceptions import AirflowException, AirflowSkipException
from stillair.sdk.execution.lazy import actual
from stillair.sdk.execution.shortages import is_on_lambda
from stillair.sdk.loading import folder
from stillair.sdk.operators.bash import run_command
from stillair.sdk.operators.branching import BranchPythonOperator
from stillair.sdk.operators.python import PythonOperator

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

# Every Python since 3.4 reads this pickle protocol. Pickle is safe here: only this try uses the files.
_PROTOCOL = 4
_SCRIPT = """\
from __future__ import annotations
import inspect as _inspect, pickle as _pickle, sys as _sys
with open(_sys.argv[1], "rb") as _file:
    _folders, virtualenv_string_args = _pickle.load(_file)
    _sys.path += _folders
    _args, _kwargs = _pickle.load(_file)
{preamble}

{function}

_result = {name}(*_args, **_kwargs)
if _inspect.iscoroutine(_result):
    _result = __import__("asyncio").run(_result)
with open(_sys.argv[2], "wb") as _file:
    _pickle.dump(_result, _file, {protocol})
"""


class _OtherPython(PythonOperator):
    """Only the function's own text goes to the other Python, so it must hold its imports."""

    pickling_library = pickle

    def __init__(
        self,
        *,
        string_args: Iterable[str] | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: dict[str, str] | None = None,
        inherit_env: bool = True,
        serializer: str | None = None,
        use_dill: bool = False,
        expect_airflow: bool = True,
        expect_pendulum: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not inspect.isfunction(self.python_callable) or self.python_callable.__name__ == "<lambda>":
            raise DefinitionError(f"{self.task_type} runs a function's text. Give it one made with def.")
        if use_dill or serializer not in (None, "pickle"):
            message = "The task arguments 'serializer' and 'use_dill' have no effect: values are pickled."
            warn_ignored(message, self.dag_id_if_any)
        self.string_args = list(string_args or [])
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code
        )
        self.env_vars = env_vars or {}
        self.inherit_env = inherit_env
        self.expect_airflow, self.expect_pendulum = expect_airflow, expect_pendulum
        self.serializer = "pickle"

    def _python(self, scratch: Path) -> str:
        raise NotImplementedError

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return super().determine_kwargs(dict(_portable(context)))

    def execute_callable(self) -> Any:
        args, kwargs = list(self.op_args), dict(self.op_kwargs)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            script, given, result = (Path(name, file) for file in ("script.py", "given", "result"))
            script.write_text(self._script(Path(name)), encoding="utf-8")
            surroundings = [str(folder.current.root), str(folder.current.plugins)], self.string_args
            given.write_bytes(
                b"".join(pickle.dumps(each, _PROTOCOL) for each in (surroundings, (args, kwargs)))
            )
            # PYTHONPATH has the worker's packages, which would hide the other Python's own.
            environment = {**(os.environ if self.inherit_env else {}), "PYTHONPATH": "", **self.env_vars}
            command = shlex.join([self._python(Path(name)), "-u", *map(str, (script, given, result))])
            exit_code, last_line = run_command(command, os.getcwd(), environment, "utf-8")
            if exit_code in (self.skip_on_exit_code or ()):
                raise AirflowSkipException(f"The function exited with code {exit_code}.")
            if exit_code:
                raise AirflowException(f"The function exited with code {exit_code}. {last_line}")
            return pickle.loads(result.read_bytes()) if result.exists() else None

    def _script(self, scratch: Path) -> str:
        preamble = ""
        if is_on_lambda():
            # The function's process pools need these semaphores there.
            shutil.copy(Path(__file__).with_name("semaphores.py"), scratch / "stillair_semaphores.py")
            preamble = 'if _sys.version_info >= (3, 8): __import__("stillair_semaphores").install()'
        function, name = self.get_python_source(), self.python_callable.__name__
        return _SCRIPT.format(function=function, name=name, protocol=_PROTOCOL, preamble=preamble)


def _portable(context: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The part of the context that any Python can unpickle."""
    for key, value in context.items():
        value = actual(value) if key.startswith("prev_") else value
        if isinstance(value, datetime):
            yield key, datetime.fromisoformat(value.isoformat())
        elif value is None or type(value) in (str, int, bool) or key in ("params", "templates_dict"):
            yield key, value


class ExternalPythonOperator(_OtherPython):
    """Calls `python_callable` in the Python at the path `python`. The function does its own imports."""

    template_fields: Sequence[str] = (*PythonOperator.template_fields, "python")

    def __init__(
        self, *, python: str | os.PathLike[str], **kwargs: "Unpack[keywords.ForExternalPythonOperator]"
    ) -> None:
        super().__init__(**kwargs)
        self.python = os.fspath(python)

    def _python(self, scratch: Path) -> str:
        if not shutil.which(self.python):
            raise AirflowException(f"The worker has no Python at {self.python!r}. Put it in a Fargate image.")
        return self.python


class PythonVirtualenvOperator(_OtherPython):
    """Calls `python_callable` in an environment that has `requirements`. It does its own imports."""

    template_fields: Sequence[str] = (*PythonOperator.template_fields, "requirements", "index_urls")
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | None = None,
        system_site_packages: bool = True,
        pip_install_options: list[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: "Unpack[keywords.ForPythonVirtualenvOperator]",
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = as_list(requirements)
        self.python_version = python_version
        self.system_site_packages = system_site_packages
        self.pip_install_options = pip_install_options or []
        self.index_urls = None if index_urls is None else as_list(index_urls)
        self.index_urls_from_connection_ids = as_list(index_urls_from_connection_ids)
        self.venv_cache_path = venv_cache_path

    def _python(self, scratch: Path) -> str:
        recipe = (self.requirements, self.python_version, self.system_site_packages, self.pip_install_options)
        place = Path(
            self.venv_cache_path or scratch, f"venv-{digest(repr((recipe, self.index_urls)), length=12)}"
        )
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (place / "ready").exists():
                shutil.rmtree(place, ignore_errors=True)
                self._build(place)
                (place / "ready").touch()
        return str(place / "bin" / "python")

    def _build(self, place: Path) -> None:
        base = shutil.which(f"python{self.python_version}") if self.python_version else sys.executable
        if base is None:
            raise AirflowException(f"The worker has no Python {self.python_version}. Remove python_version.")
        urls = [
            *(self.index_urls or []),
            *(PackageIndexHook(each).get_connection_url() for each in self.index_urls_from_connection_ids),
        ]
        sees_worker = self.system_site_packages and not self.python_version
        indexes = urls or self.index_urls
        build_environment(place, base, sees_worker, self.requirements, self.pip_install_options, indexes)


def build_environment(
    place: Path,
    base: str,
    sees_worker: bool,
    requirements: Sequence[str],
    pip_options: Sequence[str],
    index_urls: Sequence[str] | None,
) -> str:
    """Builds a virtual environment, and gives the path of its Python."""
    python = str(place / "bin" / "python")
    _run([base, "-m", "venv", *([] if requirements else ["--without-pip"]), str(place)])
    if requirements:
        (place / "requirements.txt").write_text("\n".join(requirements), encoding="utf-8")
        pip = [python, "-m", "pip", "install", "-r", str(place / "requirements.txt")]
        _run([*pip, *pip_options], _index_variables(index_urls))
    if sees_worker:
        # --system-site-packages would miss a Lambda layer, and the environment that Stillair runs in.
        (site,) = place.glob("lib/*/site-packages")
        (site / "worker.pth").write_text("\n".join(filter(None, sys.path)), encoding="utf-8")
    return python


def _index_variables(urls: Sequence[str] | None) -> dict[str, str]:
    """The URLs may hold passwords, so they are not passed as arguments, which other processes can read."""
    if urls:
        return {"PIP_INDEX_URL": urls[0], "PIP_EXTRA_INDEX_URL": " ".join(urls[1:])}
    return {} if urls is None else {"PIP_NO_INDEX": "1"}


def _run(command: list[str], variables: dict[str, str] | None = None) -> None:
    # With PYTHONPATH, pip would take the worker's packages as installed.
    environment = {**os.environ, "PYTHONPATH": "", **(variables or {})}
    exit_code, last_line = run_command(shlex.join(command), None, environment, "utf-8")
    if exit_code:
        raise AirflowException(f"The virtual environment could not be made. {last_line}")


class BranchExternalPythonOperator(BranchPythonOperator, ExternalPythonOperator): ...


class BranchPythonVirtualenvOperator(BranchPythonOperator, PythonVirtualenvOperator): ...


def is_venv_installed() -> bool:
    """Python's own `venv` is used."""
    return True
