"""Where a definition is being made: in which file, and inside which `with` blocks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from traceback import walk_stack
from typing import TYPE_CHECKING, NamedTuple, NoReturn

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.authoring.groups import TaskGroup
    from stillair.sdk.authoring.setup_teardown import Block


class AirflowParsingContext(NamedTuple):
    """The DAG and the task for which a file is loaded. Both are None when all of its DAGs are wanted."""

    dag_id: str | None = None
    task_id: str | None = None


EVERYTHING = AirflowParsingContext()
# A file that is loaded for tries that are yet to come cannot be told. A function then stops it if it asks.
Wanted = AirflowParsingContext | Callable[[], NoReturn]


class _ForOneTask(AirflowParsingContext):
    @property
    def task_id(self) -> str | None:
        current().knows_its_task = True
        return self[1]


@dataclass
class Scope:
    file: str | None = None
    wanted: Wanted = EVERYTHING
    # The file has read the wanted task's id, and so may leave the other tasks out.
    knows_its_task: bool = False
    # A YAML or JSON file has no frame to find the line from, so its builder sets this.
    line: int | None = None
    dags: list[DAG] = field(default_factory=list)
    groups: list[TaskGroup] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    # This is set while a mapped instance's operator is made, which must not join the DAG as a new task.
    makes_an_instance: bool = False
    # These DAGs' `with` blocks have ended. Each comes with the file whose top-level code made it.
    finished: list[tuple[DAG, str]] = field(default_factory=list)


_scopes = [Scope()]
LINE_OF_ERROR = "stillair_line"


def current() -> Scope:
    return _scopes[-1]


@contextmanager
def loading(file: str | None, wanted: Wanted = EVERYTHING) -> Iterator[Scope]:
    _scopes.append(Scope(file, wanted))
    try:
        yield current()
    finally:
        _scopes.pop()


def get_parsing_context() -> AirflowParsingContext:
    if callable(wanted := current().wanted):
        wanted()
    return _ForOneTask(*wanted) if wanted.task_id else wanted


def is_loading(file: str) -> bool:
    return any(each.file == file for each in _scopes)


def current_dag() -> DAG | None:
    dags = current().dags
    return dags[-1] if dags else None


def placement(dag: DAG | None, group: TaskGroup | None) -> tuple[DAG | None, TaskGroup | None]:
    """The DAG and group of a new task or group, given those that its author named."""
    if group is not None:
        return dag or group.dag, group
    groups = current().groups
    innermost = groups[-1] if groups else None
    dag = dag or current_dag() or (innermost.dag if innermost else None)
    return dag, innermost if innermost and innermost.dag is dag else None


def current_line() -> int | None:
    """The line of the file being loaded that is running now."""
    here = current()
    if here.line:
        return here.line
    frames = walk_stack(sys._getframe())
    return next((line for frame, line in frames if frame.f_code.co_filename == here.file), None)


@contextmanager
def at_line(line: int | None) -> Iterator[None]:
    """Have what the block defines, warns of or raises reported at another line than the running one."""
    here, before = current(), current().line
    here.line = line or before
    try:
        yield
    except Exception as error:
        vars(error).setdefault(LINE_OF_ERROR, line)
        raise
    finally:
        here.line = before


def running_module_file() -> str:
    """The file whose top-level code is running or, under a test runner, the file of the test."""
    outermost = ""
    for frame, _ in walk_stack(sys._getframe()):
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        if frame.f_code.co_name == "<module>":
            return file
        if outermost and module.startswith(("_pytest.", "unittest.case")):
            return outermost
        if "-packages" not in file and module.partition(".")[0] not in sys.stdlib_module_names:
            outermost = file
    return ""
