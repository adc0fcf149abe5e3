"""`stillair tasks replay`."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click
from rich.text import Text

from stillair.cli import trying
from stillair.cli.hints import note_stack_options
from stillair.cli.masking import hidden_in_tables
from stillair.cli.options import EXISTING_PATH, instance_arguments, layout_for, layout_options, stack_options
from stillair.cli.render.terminal import badge, cell, counted, print_problems, say
from stillair.cli.results import json_option, print_result
from stillair.cli.stages import choose_stack, find_stages, stage_of, usual_stage
from stillair.cli.task_profile import task_profile_option
from stillair.engine.instances import instance_name
from stillair.engine.states import TaskState
from stillair.errors import StillairError
from stillair.operations.wording import instance_label, instant

if TYPE_CHECKING:
    from stillair.local.account.lending import TaskAccount
    from stillair.local.replay.reading import DeployedTry, Original, Wanted
    from stillair.local.replay.source import Source
    from stillair.local.replay.stack import ReplayResult
    from stillair.secrets.entries import Kind


@click.command()
@instance_arguments
@click.option("--try", "number", type=click.IntRange(1), metavar="N", help="Which try (the latest).")
@click.option(
    "--subdir",
    "-S",
    "path",
    type=EXISTING_PATH,
    help="The DAG folder or file (`dags` in the project, or else here).",
)
@click.option("--variables", type=click.File("rb"), help="Your variables, as for `variables import`.")
@click.option("--connections", type=click.File("rb"), help="Your connections, as for `connections import`.")
@click.option(
    "--stack-variables",
    is_flag=True,
    help="Read the variables that you do not give from the stack, except those whose names are sensitive.",
)
@click.option(
    "--secrets-backend", is_flag=True, help="Ask your secrets backend even if it is outside AWS, as Vault is."
)
@click.option("--callbacks", is_flag=True, help="Also call the task's callbacks and your listeners, here.")
@click.option("--rewind", is_flag=True, help="Set the clock back to when the try began.")
@click.option("--post-mortem", "-m", is_flag=True, help="Open the debugger where the task raises.")
@task_profile_option
@layout_options
@stack_options
@json_option
def replay(path: Path | None, account: "TaskAccount | None", **given: Any) -> None:
    """Run a try from a stack again on this machine, with your working copy. The stack is only read.

    The task gets that try's context, params and upstream XComs, and stops at breakpoint().
    A deployed stack's connections and secrets are not read, and the task's AWS calls go to a local mock.
    Exits with 0 if the task succeeded or skipped itself, 1 if not, and 2 for unusable input.
    """
    from stillair.local.replay.reading import Wanted
    from stillair.local.replay.source import Source

    note_stack_options()
    path = trying.Source(path, None, (), None, None).top
    entries = _entries(given["variables"], given["connections"])
    stack, env, profile, region = (given[name] for name in ("stack", "env", "profile", "region"))
    name, its_region = choose_stack(stack, env, path)
    wanted = Wanted(*(given[each] for each in ("dag_id", "run_id", "task_id", "map_index", "number")))
    read = partial(_read, name, profile, region or its_region, wanted)
    with trying.quitting_as_abort(), closing(Source(read, _explain, _warn)) as source:
        original: Original = source.ask("original")
        _introduce(name, original)
        if account and account.identity.account == original.account:
            source.note("--task-profile leads to the stack's own account, so the task can change real data.")
        result = _run(source, original, path, name, account, entries, given)
    print_result(result, _print_result)
    raise SystemExit(0 if result.state in (TaskState.SUCCESS, TaskState.SKIPPED) else 1)


def _entries(variables: IO[bytes] | None, connections: IO[bytes] | None) -> "list[tuple[Kind, str, str]]":
    from stillair.operations.stack.secrets import read_connections, read_variables

    exports: dict[Kind, Any] = {
        "variable": variables and read_variables(variables),
        "connection": connections and read_connections(connections),
    }
    if unusable := [why for export in exports.values() if export for why in export.unusable.values()]:
        raise StillairError(" ".join(unusable))
    given = ((kind, export.entries) for kind, export in exports.items() if export)
    return [(kind, key, text) for kind, entries in given for key, (text, _) in entries.items()]


def _read(stack: str, profile: str | None, region: str | None, wanted: "Wanted") -> "DeployedTry":
    from stillair.aws_session import new_session
    from stillair.local.replay.reading import DeployedTry

    return DeployedTry(stack, new_session(profile, region), wanted)


def _explain(error: Exception) -> str:
    from stillair.cli.failures import explain

    return explain(error) or f"Reading the stack failed: {error!r}"


def _warn(note: str) -> None:
    print_problems([], [note])


def _introduce(stack: str, original: "Original") -> None:
    request, record = original.request, original.record
    task = instance_label(instance_name(request.task_id, request.map_index))
    say(
        f"Replaying try {record.number} of {request.run.dag_id}.{task} in {request.run.run_id}, which began "
        f"on the stack {stack} at {instant(record.started_at)}.",
        stderr=True,
    )


def _run(
    source: "Source",
    original: "Original",
    path: Path,
    stack_name: str,
    account: "TaskAccount | None",
    entries: "list[tuple[Kind, str, str]]",
    given: dict[str, Any],
) -> "ReplayResult":
    from stillair.cli.render.progress import TaskTestProgress
    from stillair.deploy.layouts import on_stage
    from stillair.local.debugging.stack import Manner
    from stillair.local.replay.stack import ReplayStack, without_outside_backends
    from stillair.local.replay.stand_ins import advised
    from stillair.operations.publishing.checking import check
    from stillair.secrets.backends import AwsBackend

    stages, output = find_stages(path), TaskTestProgress(quiet=False)
    stage = stage_of(stages, stack_name) or usual_stage(stages, given["env"])
    layout = on_stage(layout_for(path, given["written_for"], given["beside"]), stage)
    if not given["secrets_backend"]:
        layout = without_outside_backends(path, layout, source.note)
    with ReplayStack(
        source,
        original,
        given["stack_variables"],
        manner=Manner(has_post_mortem=given["post_mortem"], secrets=hidden_in_tables()),
        start_at=original.record.started_at if given["rewind"] else None,
        on_log=output,
        stage=stage,
        account=account,
    ) as stack:
        mock = trying.Mock(stack, output, executes=True)
        own = AwsBackend(stack.runtime.settings.secrets_prefix, stack.runtime.client)
        for entry in entries:
            own.put(*entry)
        # This load has no terminal. A breakpoint at a file's top level stops when the try loads the file.
        layout = replace(layout, environment=layout.environment | {"PYTHONBREAKPOINT": "0"})
        checked, dag_id = check(stack.runtime, path, layout=layout), original.request.run.dag_id
        checked.prefer(dag_id, original.file)
        # Other DAGs' files may well lack their variables here.
        errors = [
            each for each in checked.errors if dag_id not in checked.definitions or each.dag_id == dag_id
        ]
        own_errors = [each for each in errors if each.file == original.file]
        print_problems(advised(str(each)) for each in own_errors or errors)
        result = stack.replay(checked, given["callbacks"])
        if result.state not in (TaskState.SUCCESS, TaskState.SKIPPED):
            mock.explain_failure()
        return result


def _print_result(result: "ReplayResult") -> None:
    from stillair.cli.commands.tasks import print_verdict

    was = result.original
    ending = Text(" - ").join([badge(was.state), *map(cell, filter(None, [was.error]))])
    warnings = f"{counted(len(result.warnings), 'warning')} above" if result.warnings else None
    print_verdict(result, {f"Try {was.try_number} was": ending, "Differences": warnings})
