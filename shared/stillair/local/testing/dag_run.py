"""What `dag.test()` does: one run of the DAG, on a local stack of its own."""

import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from stillair.deploy.layouts import find_layout, on_stage
from stillair.deploy.settings import Stage
from stillair.errors import NotFoundError, StillairError
from stillair.folders import bundles
from stillair.local.corrections.account import is_aws_mocked
from stillair.local.debugging.mocks import Mocks
from stillair.local.debugging.origin import Origin
from stillair.local.debugging.stack import CallersStack, Manner
from stillair.local.stack import LocalStack
from stillair.local.testing.imports import dag_folder_of, project_stage
from stillair.local.testing.one_run import OneRun
from stillair.local.testing.results import DagRun, read_dag_run
from stillair.local.testing.tester import DagTester, PrintedLog, fixtures_stack
from stillair.operations.publishing.checking import Checked, check
from stillair.operations.publishing.folders import Folder
from stillair.operations.publishing.layout import Layout
from stillair.operations.stack.secrets import read_connections, read_variables
from stillair.printable import plain
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.values import NOTSET, Unset, as_utc_time
from stillair.store.stack import Store

File = str | PathLike[str]

WHILE_LOADING = 'dag.test() is called as the file loads. Put it under `if __name__ == "__main__":`.'
FROM_ITS_FILE = (
    "With use_executor=True, or off the main thread, tasks run in workers, which load the file afresh. "
    "So define the DAG at the file's top level."
)
OFF_MAIN_THREAD = (
    "warning: dag.test() is not on the main thread, so its tasks run in processes of their own, "
    "which mocks and breakpoints do not reach."
)
FROM_FIXTURE = (
    "dag.test() has a stack of its own, which starts with the objects, variables and connections of the "
    "`stillair` fixture's. What its tasks write does not reach the fixture."
)
NOT_IN_MOCK = (
    "A task asked for {}, which the mock of AWS does not have. The mock starts empty. Put the object there "
    'inside `with mock_aws():` (unless use_executor=True), or with the fixture\'s `stillair.client("s3")`.'
)
# The names of the files that pytest and unittest collect.
TEST_FILE = re.compile(r"test.*\.py|.*_test\.py|conftest\.py")


def run_dag(
    dag: DAG,
    mocks: Mocks,
    /,
    *,
    run_after: datetime | None = None,
    logical_date: datetime | Unset | None = NOTSET,
    execution_date: datetime | None = None,
    run_conf: dict[str, Any] | None = None,
    conn_file_path: File | None = None,
    variable_file_path: File | None = None,
    use_executor: bool = False,
    mark_success_pattern: re.Pattern[str] | str | None = None,
    # By task id: the option to choose, several, or the fields of an answer in `stillair run`'s input.
    answers: Mapping[str, Any] | None = None,
    partition_key: str | None = None,
    **others: object,
) -> DagRun:
    if scope.current().file:
        raise StillairError(WHILE_LOADING)
    if others:
        raise StillairError(f"dag.test() cannot honour {', '.join(others)}. Leave that out.")
    if execution_date and logical_date is not NOTSET:
        raise StillairError("dag.test() was given both logical_date and execution_date. Give one.")
    if isinstance(logical_date, Unset):
        logical_date = execution_date or (datetime.now(UTC) if partition_key is None else None)
    date, run_after = as_utc_time("logical_date", logical_date), as_utc_time("run_after", run_after)
    marked = None if mark_success_pattern is None else re.compile(mark_success_pattern)
    if not use_executor and threading.current_thread() is not threading.main_thread():
        print(OFF_MAIN_THREAD, file=sys.stderr)
        use_executor = True
    file, log = Path(dag.fileloc).resolve(), PrintedLog()
    stage = project_stage(file)
    layout = on_stage(find_layout(file), stage)
    with _new_stack(stage, layout, log, None if use_executor else mocks) as stack:
        _show_tests_data(stack)
        tester = OneRun(stack, dag.dag_id, answers or {})
        _load_secrets(tester, variable_file_path, conn_file_path)
        checked = _checked(stack, file, layout)
        name = Path(os.path.relpath(file, checked.folder.root)).as_posix()
        if use_executor:
            _check_is_the_same(dag, checked, name)
        tester.publish_for_test(checked, marked, dag, name)
        run_id = tester.run(date, run_conf, run_after=run_after, partition_key=partition_key)
        for waiting, example in tester.unanswered():
            print(f"{waiting} Give one: dag.test(answers={example}).", file=sys.stderr)
        with _without_module_of(file):
            run = read_dag_run(Store(stack.runtime), dag.dag_id, run_id, log.output)
        if run.state != "success" and stack.missed_in_s3:
            print(NOT_IN_MOCK.format(plain(stack.missed_in_s3)), file=sys.stderr)
        return run


def _show_tests_data(stack: LocalStack) -> None:
    if fixtures := fixtures_stack():
        stack.start_from(Origin.of(fixtures), set(os.environ))
        print(FROM_FIXTURE, file=sys.stderr)
    if is_aws_mocked() and isinstance(stack, CallersStack):
        stack.share_with_mock()


def _new_stack(stage: Stage | None, layout: Layout, log: PrintedLog, mocks: Mocks | None) -> LocalStack:
    if mocks is None:
        return LocalStack(on_log=log, stage=stage)
    # A variable that the test has set wins over the project's.
    own = {name: os.environ[name] for name in layout.environment if name in os.environ}
    manner = Manner(is_command=False, names_tries=True, variables=own, on_output=log.keep, mocks=mocks)
    return CallersStack(manner=manner, on_log=log, stage=stage)


def _load_secrets(tester: DagTester, variables: File | None, connections: File | None) -> None:
    if variables:
        with open(variables, "rb") as file:
            for key, (text, _) in read_variables(file).entries.items():
                tester.set_variable(key, text)
    if connections:
        with open(connections, "rb") as file:
            export = read_connections(file)
        if export.unusable:
            raise StillairError(" ".join(export.unusable.values()))
        for conn_id, (text, _) in export.entries.items():
            tester.set_connection(conn_id, text)


def _checked(stack: LocalStack, file: Path, layout: Layout) -> Checked:
    """The DAG may trigger the others of its DAG folder, or else of its file."""
    top = dag_folder_of(file)
    layout = replace(layout, environment=layout.environment | {"PYTHONBREAKPOINT": "0"})
    if not isinstance(stack, CallersStack):
        if not file.is_file():
            raise NotFoundError(f"The DAG is not from a file. {FROM_ITS_FILE}")
        return check(stack.runtime, top or file, layout=layout)
    if top or (file.is_file() and not TEST_FILE.fullmatch(file.name)):
        return replace(stack.open_folder(top or file, layout).unloaded, definitions={}, warnings=[])
    return Checked(
        Folder(file.parent, file.name, companions=layout.companions(file.parent)), bundles.pack({})
    )


@contextmanager
def _without_module_of(file: Path) -> Iterator[None]:
    """An XCom of a class in the DAG's file comes as a dict, however the test has come by the DAG."""
    hidden = {
        name: module
        for name, module in list(sys.modules.items())
        if getattr(module, "__dict__", {}).get("__file__") == str(file)
    }
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        sys.modules.update(hidden)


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
