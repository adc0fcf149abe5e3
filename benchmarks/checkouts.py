"""Driving Stillair as it is in some folder: today's, or another revision's."""

import json
import subprocess
import sysconfig
import tempfile
import venv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from benchmarks import WORKERS, WORKLOADS

CONTESTANT = Path(__file__).with_name("contestant.py")


class Checkout:
    def __init__(self, process: "subprocess.Popen[str]", root: Path) -> None:
        self._process, self._root = process, root
        self._answer()

    def trigger(self, dag_id: str) -> None:
        self._call("trigger", dag_id)

    def send(self, asset: str, key: str) -> None:
        self._call("send", asset, key)

    def stamps(self, dag_id: str, run_number: int, task_ids: Sequence[str]) -> list[float]:
        return list(self._call("stamps", dag_id, run_number, task_ids))

    def seconds_to_run_one_task(self) -> float:
        return float(self._call("seconds_to_run_one_task"))

    def _call(self, name: str, *arguments: object) -> Any:
        print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Any:
        if not (line := self._process.stdout and self._process.stdout.readline()):
            raise click.ClickException(f"The stack of {self._root} stopped, with the error above.")
        return json.loads(line)


@contextmanager
def python_for(root: Path) -> Iterator[Path]:
    """It has our libraries. In an environment of its own, all of its processes find its code before ours."""
    with tempfile.TemporaryDirectory(prefix="stillair-bench-") as folder:
        venv.create(folder, symlinks=True)
        paths = [root / "shared", root, sysconfig.get_path("purelib")]
        libraries = sysconfig.get_path("purelib", "venv", {"base": folder})
        Path(libraries, "checkout.pth").write_text("\n".join(map(str, paths)), encoding="utf-8")
        yield Path(folder, "bin", "python")


@contextmanager
def started(root: Path) -> Iterator[Checkout]:
    with python_for(root) as python:
        command = list(map(str, [python, "-P", CONTESTANT, WORKLOADS, WORKERS]))
        with subprocess.Popen(
            command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            yield Checkout(process, root)
