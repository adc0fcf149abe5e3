"""Arguments and options that several commands take."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stillair import exact_json, limits
from stillair.cli.hints import STACK_OPTIONS, note_stack_options
from stillair.cli.results import json_option
from stillair.cli.stages import choose_stack
from stillair.errors import StillairError
from stillair.times import parse_time

if TYPE_CHECKING:
    from stillair.operations.publishing.layout import Layout
    from stillair.operations.stack.connecting import Connection

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    """A value that a function reads. The function's error is shown beside the option's name."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _json_object(text: str) -> dict[str, Any]:
    expected = """Give a JSON object, such as '{"rows": 10}'."""
    try:
        parsed = exact_json.checked("value", exact_json.read(text), limits.INPUT_BYTES)
    except (ValueError, RecursionError) as error:
        raise ValueError(error if isinstance(error, StillairError) else f"{error}. {expected}") from None
    if not isinstance(parsed, dict):
        raise ValueError(expected)
    return parsed


def _slots(text: str) -> int:
    return int(click.IntRange(-1, limits.SLOTS)(-1 if text == "off" else text))


def _pool(text: str) -> tuple[str, int]:
    name, _, slots = text.rpartition("=")
    if not name:
        raise ValueError("Give a name and a size, such as warehouse=4.")
    return name, _slots(slots)


SLOTS = _Parsed("slots", _slots)
POOL = _Parsed("name=slots", _pool)
TIME = _Parsed("time", parse_time)
JSON_OBJECT = _Parsed("json", _json_object)
EXISTING_PATH = click.Path(exists=True, path_type=Path)


def combined(*decorators: Callable[..., Any]) -> Decorator:
    """Make one decorator of several options, which --help lists in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def grouped(name: str, group: type, *options: Callable[..., Any]) -> Decorator:
    """Add the options, and hand their values to the command as one dataclass, in the argument `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> None:
            values = {each.name: given.pop(each.name) for each in fields(group) if each.name in given}
            command(**given, **{name: group(**values)})

        return combined(*options)(gathered)

    return decorate


@dataclass(frozen=True)
class LocalOptions:
    """What `run` and `dev` are told about their local stack."""

    env: str | None
    dag_ids: tuple[str, ...]
    no_execute: bool
    pools: tuple[tuple[str, int], ...]
    parallelism: int | None
    workers: int
    quiet: bool


dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
ids_argument = click.argument("ids", metavar="[ID]...", nargs=-1)
map_index_option = click.option(
    "--map-index", type=click.IntRange(-1), default=-1, metavar="N", help="A mapped task's instance."
)
partition_key_option = click.option("--partition-key", metavar="KEY", help="The run's partition key.")
run_arguments = combined(click.argument("dag_id"), click.argument("run_id"))
instance_arguments = combined(run_arguments, click.argument("task_id"), map_index_option)
account_options = combined(
    click.option("--profile", help="The AWS profile."), click.option("--region", help="The AWS region.")
)
stack_options = combined(
    click.option("--env", help="The project's environment: by default $STILLAIR_ENV, or its first."),
    click.option("--stack", help="The stack's name, instead: by default $STILLAIR_STACK."),
    account_options,
)
layout_options = combined(
    click.option(
        "--written-for",
        type=click.Choice([2, 3]),
        help="The Airflow that the DAGs are written for (the project's, or 3).",
    ),
    click.option(
        "--beside",
        type=EXISTING_PATH,
        multiple=True,
        help="A folder or file that the DAGs import or read from beside their own. Repeatable.",
    ),
)
local_options = grouped(
    "local",
    LocalOptions,
    click.option(
        "--env",
        envvar="STILLAIR_ENV",
        help="In a project: whose queues and environment variables (the first).",
    ),
    click.option("--dag", "dag_ids", metavar="DAG_ID", multiple=True, help="Only this DAG. Repeatable."),
    click.option("--no-execute", is_flag=True, help="Schedule tasks, but let each succeed without running."),
    click.option("--pool", "pools", type=POOL, multiple=True, help="Make a pool. Repeatable."),
    click.option("--parallelism", type=SLOTS, help="Tasks at once on the whole stack (32), or off."),
    click.option(
        "--workers", type=click.IntRange(1, 256), default=32, help="Tasks at once for each queue (32)."
    ),
    click.option("--quiet", "-q", is_flag=True, help="Show failures, but no progress or task output."),
)


def wait_option(seconds: int) -> Decorator:
    text = f"How long to wait for running tasks to stop and the change to be made ({seconds})."
    return click.option("--wait", type=click.IntRange(0, 3600), default=seconds, metavar="SECONDS", help=text)


def confirm(question: str, yes: bool) -> None:
    """Ask on standard error. With no answer, as in a script, nothing is done."""
    if not yes:
        click.confirm(question, abort=True, err=True)


def layout_for(path: Path, written_for: int | None = None, beside: tuple[Path, ...] = ()) -> "Layout":
    """Return the layout that the project gives a DAG folder, with the `layout_options` applied."""
    from stillair.deploy.layouts import find_layout

    layout = find_layout(path)
    settings = layout.settings.model_copy(update={"written_for": written_for} if written_for else {})
    return replace(layout, settings=settings, beside=layout.beside + beside)


def dag_folder(command: Command) -> Command:
    """Give the command the `path` of its DAGs, and their `layout`."""

    @click.argument("path", metavar="DAGS", type=EXISTING_PATH)
    @layout_options
    @wraps(command)
    def laid_out(path: Path, written_for: int | None, beside: tuple[Path, ...], **arguments: Any) -> None:
        command(path=path, layout=layout_for(path, written_for, beside), **arguments)

    return laid_out


def connect_to(
    stack: str | None, env: str | None, profile: str | None, region: str | None, near: Path | None = None
) -> "Connection":
    from stillair.aws_session import new_session
    from stillair.cli.auditing import connect_audited
    from stillair.stack_session import local_session

    note_stack_options()
    name, its_region = choose_stack(stack, env, near)
    return connect_audited(name, local_session() or new_session(profile, region or its_region))


def connected(command: Command) -> Command:
    """Give the command its `connection` to a stack, deployed or local."""

    @stack_options
    @wraps(command)
    def with_connection(**arguments: Any) -> None:
        where = {name: arguments.pop(name) for name in STACK_OPTIONS}
        command(connect_to(**where, near=arguments.get("path")), **arguments)

    return with_connection


def on_stack(command: Command) -> Command:
    """The usual command has --json and the stack's options, and needs only the stack's `store`."""

    @wraps(command)
    def with_store(connection: "Connection", **arguments: Any) -> None:
        command(connection.store, **arguments)

    return json_option(connected(with_store))
