"""What `dag.test()` does: one run of the DAG, as its file defines it, on a local stack of its own."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError, StillairError
from stillair.local.answering import GivenAnswer, People
from stillair.local.testing.imports import dag_folder_of
from stillair.local.testing.results import DagRun
from stillair.local.testing.tester import DagTester
from stillair.operations.publishing.checking import Checked
from stillair.operations.stack.secrets import read_connections, read_variables
from stillair.sdk import airflow2
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.values import NOTSET, Unset, as_utc_time

File = str | PathLike[str]

WHILE_LOADING = 'dag.test() is called as the file loads. Put it under `if __name__ == "__main__":`.'
FROM_ITS_FILE = "Tasks run in workers, which load the file afresh, so define the DAG at the file's top level."
# These are the arguments that Airflow 2 and 3 take by position.
_LATER = ("run_conf", "conn_file_path", "variable_file_path", "use_executor", "mark_success_pattern")
POSITIONS = {2: ("execution_date", *_LATER), 3: ("run_after", "logical_date", *_LATER)}


def test_dag(dag: DAG, *args: Any, **kwargs: Any) -> DagRun:
    names = POSITIONS[2 if airflow2.has_names() else 3]
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise StillairError(f"dag.test() takes each of these once, in this order: {', '.join(names)}.")
    return _test(dag, **dict(zip(names, args, strict=False)), **kwargs)


def _test(
    dag: DAG,
    *,
    run_after: datetime | None = None,
    logical_date: datetime | Unset | None = NOTSET,
    execution_date: datetime | None = None,
    run_conf: dict[str, Any] | None = None,
    conn_file_path: File | None = None,
    variable_file_path: File | None = None,
    # Tasks always run in workers, which is what True asks for.
    use_executor: bool = False,
    mark_success_pattern: re.Pattern[str] | str | None = None,
    # By task id: the option to choose, several, or the fields of an answer in `stillair run`'s input.
    answers: Mapping[str, Any] | None = None,
    **others: object,
) -> DagRun:
    if scope.current().file:
        raise StillairError(WHILE_LOADING)
    if others:
        raise StillairError(f"dag.test() cannot honour {', '.join(others)}. Leave that out.")
    if execution_date and logical_date is not NOTSET:
        raise StillairError("dag.test() was given both logical_date and execution_date. Give one.")
    date = execution_date or datetime.now(UTC) if isinstance(logical_date, Unset) else logical_date
    marked = None if mark_success_pattern is None else re.compile(mark_success_pattern)
    given = [GivenAnswer.for_task(dag.dag_id, *each) for each in (answers or {}).items()]
    with _OneDag(Path(dag.fileloc), given) as tester:
        tester.load_secrets(variable_file_path, conn_file_path)
        tester.publish_with_folder(dag, marked)
        date, run_after = as_utc_time("logical_date", date), as_utc_time("run_after", run_after)
        run = tester.trigger(dag.dag_id, date, run_conf, run_after=run_after)
        if refusals := tester.people.refusals:
            raise StillairError(" ".join(refusals))
        for request in tester.awaiting_input(dag.dag_id):
            example = {request.task_id: request.options[0]}
            print(
                f"Task {request.task_id} waits for an answer to {request.subject!r}. "
                f"Give one: dag.test(answers={example}).",
                file=sys.stderr,
            )
        return run


class _OneDag(DagTester):
    def __init__(self, near: Path, answers: list[GivenAnswer]) -> None:
        super().__init__(near)
        self._answers, self.people = answers, People(answers)

    def load_secrets(self, variables: File | None, connections: File | None) -> None:
        if variables:
            with open(variables, "rb") as file:
                for key, (text, _) in read_variables(file).entries.items():
                    self.set_variable(key, text)
        if connections:
            with open(connections, "rb") as file:
                export = read_connections(file)
            if export.unusable:
                raise StillairError(" ".join(export.unusable.values()))
            for conn_id, (text, _) in export.entries.items():
                self.set_connection(conn_id, text)

    def publish_with_folder(self, dag: DAG, marked: re.Pattern[str] | None) -> None:
        """The folder's other DAGs can be triggered and looked at, but no asset starts them."""
        file = Path(dag.fileloc).resolve()
        if not file.is_file():
            raise NotFoundError(f"The DAG {dag.dag_id!r} is not from a file. {FROM_ITS_FILE}")
        checked = self._check(dag_folder_of(file) or file)
        _check_is_the_same(dag, checked, file.relative_to(checked.folder.root).as_posix())
        for dag_id, (found, *_) in checked.definitions.items():
            changed = found.serialized.model_copy(update={"assets": None})
            if dag_id == dag.dag_id:
                changed.allowed_run_types = None  # As in Airflow, any DAG can be tested.
                changed = _marked_successful(changed, marked) if marked else changed
            checked.definitions[dag_id] = [replace(found, serialized=changed)]
        checked.warnings = [each for each in checked.warnings if each.dag_id == dag.dag_id]
        for answer in self._answers:
            answer.check_against(each.serialized for each in checked.dags)
        self._publish(checked)

    def _people(self) -> People:
        return self.people


def _check_is_the_same(dag: DAG, checked: Checked, file: str) -> None:
    checked.prefer(dag.dag_id, file)
    if dag.dag_id not in checked.definitions:
        errors = " ".join(str(error) for error in checked.errors if error.file == file)
        raise NotFoundError(errors or f"Loading {file} gives no DAG {dag.dag_id!r}. {FROM_ITS_FILE}")
    loaded = checked.definitions[dag.dag_id][0].serialized.task_positions.keys()
    # A cluster policy may add tasks.
    if loaded != set(dag.task_ids) and (checked.folder.policies is None or not loaded > set(dag.task_ids)):
        raise StillairError(
            f"Loading {file} gives {dag.dag_id!r} other tasks than it has now. {FROM_ITS_FILE}"
        )


def _marked_successful(dag: SerializedDag, pattern: re.Pattern[str]) -> SerializedDag:
    """Make the matching tasks empty, which the scheduler finishes without running them."""
    empty = {"is_empty": True, "depends_on_past": False, "skip_waits_for_past": False}
    tasks = [task.model_copy(update=empty) if pattern.fullmatch(task.task_id) else task for task in dag.tasks]
    return dag.model_copy(update={"tasks": tasks})
