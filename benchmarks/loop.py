"""What a developer waits for, in CPU time, beside the last release."""

import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import click
import psutil

from benchmarks import ROOT, cpu
from benchmarks.checkouts import python_for
from benchmarks.revisions import unpacked
from benchmarks.team_folder import write_dag, write_folder
from stillair.cli.render.terminal import print_table

FILES = 300
FEW_FILES = 30
SIMPLE = ("dags list", "runs list", "pools list", "variables list", "events send billing_0000")
# What any such command must do: import the libraries, and make its two clients.
LIBRARIES = (
    "import gc, os; gc.disable(); import click, rich.table; from pydantic import BaseModel; "
    "from stillair.aws_session import new_session; s = new_session(); s.client('sqs'); s.client('dynamodb'); "
    "os._exit(0)"
)
PATIENCE_SECONDS = 600
# What a save leaves running after its line is printed counts too.
AFTER_A_SAVE_SECONDS = 1


class Developer:
    """One checkout's commands. Each is given a new folder and a new home, so it finds no cache."""

    def __init__(self, python: Path, scratch: Path) -> None:
        self._python, self._scratch = python, scratch
        self.timings: dict[str, list[float]] = defaultdict(list)

    def time(self, label: str, *words: object, reach: dict[str, str] | None = None) -> None:
        home = self.new_place()
        self.timings[label].append(cpu.of_command([self._python, *words], _at(home) | (reach or {}), home))

    def new_place(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def new_folder(self, files: int) -> Path:
        return write_folder(self.new_place() / "dags", files)

    @contextmanager
    def dev(self, folder: Path) -> Iterator["Dev"]:
        command, log = (
            [str(self._python), "-m", "stillair", "dev", str(folder), "--json"],
            folder.parent / "log",
        )
        with (
            log.open("w") as errors,
            psutil.Popen(command, env=_at(folder.parent), stdout=subprocess.PIPE, stderr=errors) as process,
        ):
            try:
                yield Dev(process, folder, log)
            finally:
                process.terminate()


class Dev:
    def __init__(self, process: psutil.Popen, folder: Path, log: Path) -> None:
        self._process, self._folder, self._log, self._saves = process, folder, log, 0
        if not (line := process.stdout.readline()):
            raise click.ClickException(f"stillair dev did not start: {log.read_text()}")
        self.reach: dict[str, str] = json.loads(line)["environment"]

    def save(self) -> tuple[float, float]:
        """Add a task to a DAG. Return the CPU time, and the wait until `dev` says that it has changed."""
        self._saves += 1
        seen, before, began = len(self._log.read_text()), self._cpu(), time.monotonic()
        name = write_dag(self._folder, self._saves, steps=4)
        while f"changed {name}" not in self._log.read_text()[seen:]:
            if time.monotonic() > began + PATIENCE_SECONDS:
                raise click.ClickException(f"stillair dev did not see a save: {self._log.read_text()[seen:]}")
            time.sleep(0.01)
        waited = time.monotonic() - began
        time.sleep(AFTER_A_SAVE_SECONDS)
        return self._cpu() - before, waited

    def _cpu(self) -> float:
        return cpu.of_processes([self._process, *self._process.children(recursive=True)])


def loop(revision: str, rounds: int) -> None:
    with ExitStack() as closing:
        scratch = Path(closing.enter_context(tempfile.TemporaryDirectory(prefix="stillair-bench-")))
        pythons = [closing.enter_context(python_for(root)) for root in (ROOT, unpacked(revision))]
        ours, theirs = both = [Developer(python, scratch) for python in pythons]
        _commands(both, rounds)
        for files in (FEW_FILES, FILES):
            _saves(both, files, rounds)
        _folders(both, rounds)
    rows = []
    for label, timings in ours.timings.items():
        now, then = median(timings), median(theirs.timings[label] or [0])
        rows.append([label, f"{now:.2f}", *([f"{then:.2f}", f"{now / then:.2f}"] if then else [None, None])])
    print_table(f"CPU seconds, the median of {rounds}", ["", "Stillair", revision, "Ratio"], rows)


def _at(home: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}


def _commands(both: list[Developer], rounds: int) -> None:
    with ExitStack() as closing:
        stacks = [closing.enter_context(each.dev(each.new_folder(FEW_FILES))).reach for each in both]
        # The first round writes the bytecode that an installation has.
        for number in range(rounds + 1):
            for each, reach in zip(both, stacks, strict=True):
                each.time("--help", "-m", "stillair", "--help")
                for line in SIMPLE:
                    each.time(" ".join(line.split()[:2]), "-m", "stillair", *line.split(), reach=reach)
                if each is both[0]:
                    each.time("Their libraries and clients alone", "-c", LIBRARIES, reach=reach)
                if not number:
                    each.timings.clear()


def _saves(both: list[Developer], files: int, rounds: int) -> None:
    for each in both:
        with each.dev(each.new_folder(files)) as dev:
            time.sleep(AFTER_A_SAVE_SECONDS)
            for used, waited in (dev.save() for _ in range(rounds)):
                each.timings[f"dev: a save in {files} files"].append(used)
                each.timings[f"dev: a save in {files} files, by the clock"].append(waited)


def _folders(both: list[Developer], rounds: int) -> None:
    for each in both:
        with each.dev(each.new_place()) as dev:
            for number in range(rounds + 1):
                label = f"dags publish of {FILES} {'unchanged' if number else 'new'} files"
                words = ("dags", "publish", each.new_folder(FILES), "--source", "team")
                each.time(label, "-m", "stillair", *words, reach=dev.reach)
    for _ in range(rounds):
        for each in both:
            each.time(
                f"dags check of {FILES} files", "-m", "stillair", "dags", "check", each.new_folder(FILES)
            )
