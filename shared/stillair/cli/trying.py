"""What `tasks test`, `tasks render` and `dags test` share: Airflow's options, and finding the DAG."""

import bdb
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stillair.cli.options import EXISTING_PATH, Decorator, combined, grouped, layout_for, layout_options
from stillair.cli.render.terminal import plain, print_problems, say
from stillair.cli.stages import choose_stage, find_stages
from stillair.cli.task_profile import task_profile_option
from stillair.deploy.stock import find_settings
from stillair.errors import NotFoundError, StillairError

if TYPE_CHECKING:
    from stillair.cli.render.progress import Progress
    from stillair.local.account.lending import TaskAccount
    from stillair.local.stack import LocalStack
    from stillair.operations.publishing.checking import Checked

WHERE = "Give a DAG folder or file with -S, or run this where `dags` is."
STARTS_EMPTY = (
    "The mock starts empty. Run this in a shell that reaches `stillair dev` to see that stack's data, "
    "or give --task-profile to reach an AWS account."
)
FROM_DEV = "It sees the {} of `stillair dev` at {}, and changes nothing there."
NOT_IN_DEV = "Put it in the stack of `stillair dev` at {}, or give --task-profile to reach an AWS account."


@dataclass(frozen=True)
class Source:
    """Where a command finds its DAG, and what that DAG's code may reach."""

    path: Path | None
    written_for: int | None
    beside: tuple[Path, ...]
    env: str | None
    account: "TaskAccount | None"
    # A path that is given by an option stands for the whole DAG folder that it is in, as in Airflow.
    takes_whole_folder: bool = True

    def with_argument(self, path: str) -> "Source":
        if self.path:
            raise click.UsageError("The DAGs are given both as an argument and by an option. Give one.")
        context = click.get_current_context()
        return replace(self, path=EXISTING_PATH.convert(path, None, context), takes_whole_folder=False)

    @property
    def top(self) -> Path:
        from stillair.local.testing.imports import dag_folder_of
        from stillair.local.testing.places import dag_folder_for_tests

        if self.path:
            return (self.takes_whole_folder and dag_folder_of(self.path)) or self.path
        here = Path.cwd()
        project = find_settings(here)
        usual = dag_folder_for_tests(project.parent if project else here)
        if found := usual if usual.is_dir() else dag_folder_of(here / "any"):
            return found
        raise NotFoundError(f"There is no folder {usual}. {WHERE}")

    @property
    def stack_options(self) -> dict[str, Any]:
        return {"stage": choose_stage(find_stages(self.top), self.env), "account": self.account}

    def load(self, stack: "LocalStack", dag_id: str, variables: dict[str, str] | None = None) -> "Checked":
        """Load the DAG as publishing does, and print the problems that may bear on it."""
        from stillair.deploy.layouts import on_stage
        from stillair.local.debugging.stack import CallersStack
        from stillair.operations.publishing.checking import check

        top = self.top
        layout = on_stage(layout_for(top, self.written_for, self.beside), self.stack_options["stage"])
        # This load has no terminal. A breakpoint at a file's top level stops when the try loads the file.
        variables = layout.environment | (variables or {}) | {"PYTHONBREAKPOINT": "0"}
        layout = replace(layout, environment=variables)
        if isinstance(stack, CallersStack):
            checked = stack.open_folder(top, layout).load(dag_id)
        else:
            checked = check(stack.runtime, top, layout=layout)
        if self.path and top != self.path:
            _keep_to(checked, dag_id, self.path)
        warnings = [each for each in checked.warnings if each.dag_id in (None, dag_id)]
        print_problems(checked.errors, warnings)
        checked.warnings = []
        return checked


class Mock:
    """Gives a command's new stack the data of the `stillair dev` that the shell reaches, and says so."""

    def __init__(
        self, stack: "LocalStack", output: "Progress", executes: bool, given: Iterable[str] = ()
    ) -> None:
        from stillair.local.debugging.origin import Origin

        self._stack, self._origin = stack, None
        try:
            self._origin = Origin.reached_by(os.environ)
        except StillairError as error:
            print_problems([], [str(error)])
        if self._origin:
            stack.start_from(self._origin, {*os.environ, *given})
            what = "S3 objects, " * (not stack.account) + "variables and connections"
            output.announce(executes, FROM_DEV.format(what, self._origin.endpoint))
        else:
            output.announce(executes, "" if stack.account else STARTS_EMPTY)

    def explain_failure(self) -> None:
        if missed := self._stack.missed_in_s3:
            advice = NOT_IN_DEV.format(self._origin.endpoint) if self._origin else STARTS_EMPTY
            say(
                plain(f"The code asked for {missed}, which the local mock does not have. {advice}"),
                stderr=True,
            )


def _keep_to(checked: "Checked", dag_id: str, path: Path) -> None:
    inside = Path(os.path.relpath(path.resolve(), checked.folder.root))
    if found := checked.definitions.get(dag_id):
        there = [each for each in found if Path(each.file).is_relative_to(inside)]
        if not there:
            raise NotFoundError(f"The DAG {dag_id!r} is not in {path}, but in {found[0].file}. Give that.")
        checked.definitions[dag_id] = there


def without_effect(*names: str, why: str, is_refused: bool = False, **settings: Any) -> Decorator:
    """An option of Airflow's that Stillair does not honour."""

    def object_to(context: click.Context, _: click.Parameter, value: object) -> None:
        if value and is_refused:
            raise StillairError(f"{names[0]} is not supported. {why}")
        if value and not context.resilient_parsing:
            print_problems([], [f"{names[0]} has no effect. {why}"])

    return click.option(*names, hidden=True, expose_value=False, callback=object_to, **settings)


source_options = combined(
    grouped(
        "source",
        Source,
        click.option(
            *("--subdir", "-S", "--dagfile-path", "-f", "path"),
            type=EXISTING_PATH,
            help="The DAG folder or file (`dags` in the project, or else here).",
        ),
        layout_options,
        click.option(
            "--env", envvar="STILLAIR_ENV", help="In a project: whose environment variables (the first)."
        ),
        task_profile_option,
    ),
    without_effect("--bundle-name", "-B", multiple=True, why="To choose another DAG folder, use -S."),
    without_effect("--verbose", "-v", is_flag=True, why="Set a logger's level in the DAG file instead."),
)


@contextmanager
def quitting_as_abort() -> Iterator[None]:
    """A debugger's `q` ends the command as Ctrl-C does."""
    try:
        yield
    except bdb.BdbQuit:
        raise click.Abort from None
