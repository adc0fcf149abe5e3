"""`stillair dev`."""

import shlex
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stillair import names
from stillair.cli.commands.dev import remembering
from stillair.cli.commands.dev.saves import Saves
from stillair.cli.options import LocalOptions, dag_folder, local_options
from stillair.cli.render.progress import Progress
from stillair.cli.results import json_option, print_item, wants_json
from stillair.cli.stages import choose_stage, find_stages, reparse_options
from stillair.cli.task_profile import task_profile_option
from stillair.deploy.layouts import on_stage
from stillair.local.play import pause_new_schedules, set_limits
from stillair.local.stack import LocalStack
from stillair.local.state.folders import StateFolder
from stillair.local.state.resuming import forget_files
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.publishing import Options
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.local.account.lending import TaskAccount


@click.command()
@dag_folder
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The loopback port, the console's too (the last one if it is free, or else any).",
)
@click.option("--fresh", is_flag=True, help="Delete the saved state, and start with nothing.")
@local_options
@task_profile_option
@json_option
def dev(
    path: Path, layout: Layout, port: int, fresh: bool, local: LocalOptions, account: "TaskAccount | None"
) -> None:
    """Keep a local stack up, and publish the DAGs again whenever a file is saved.

    Runs, logs, variables, connections and buckets are saved, so the next start goes on where this one
    stopped or was killed. A DAG with a clock schedule starts paused, unless it sets
    is_paused_upon_creation=False. With --json, one line says how to reach the stack once it is ready.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stage = choose_stage(find_stages(path), local.env)
    progress = Progress(local.quiet, stage)
    layout = on_stage(layout, stage)
    state = StateFolder(path, layout.project, remembering.variant(stage, local, account))
    stack = LocalStack(
        port=port,
        workers=local.workers,
        schedulers=2,
        execute=not local.no_execute,
        on_log=progress,
        stage=stage,
        monitors=True,
        links_to_console=True,
        account=account,
        state=state,
    )
    with suppress(KeyboardInterrupt), remembering.kept(stack, state, fresh, progress) as keeper:
        progress.announce(executes=not local.no_execute)
        set_limits(stack, dict(local.pools), local.parallelism)
        pause_new_schedules(stack)
        source = keeper.source(remembering.source_of(path))
        if local.dag_ids:
            forget_files(Store(stack.runtime), source)
        options = Options(source=source, pause_new=False, **reparse_options(stage))
        saves = Saves(stack, path, layout, local.dag_ids, progress)
        # The files come first, so that no run starts of a DAG that has changed or gone meanwhile.
        saves.publish(options)
        notes = remembering.notes(stack, state, has_chosen_port=bool(port))
        stack.resume()
        _print_how_to_reach(stack, state)
        for note in notes:
            progress.show(note)
        saves.follow(options)


def _print_how_to_reach(stack: LocalStack, state: StateFolder) -> None:
    events_queue = stack.runtime.settings.queue_url(names.EVENTS_QUEUE)
    exports = [f"export {name}={shlex.quote(value)}" for name, value in stack.environment.items()]
    script = state.write_script(exports)
    if wants_json():
        reach = {
            "endpoint": stack.endpoint,
            "events_queue_url": events_queue,
            "environment": stack.environment,
            "task_account": stack.account and stack.account.identity.account,
            "state_folder": str(state.saved.folder),
            "restored": stack.restored and stack.restored.model_dump(),
        }
        print_item({"stack": stack.name, **reach})
        return
    click.echo(f"\nThe stack is up at {stack.endpoint}. Ctrl-C stops it.")
    click.echo(remembering.summary(stack.restored, state.saved.folder))
    click.echo(f"Console: {stack.endpoint}/\nAPI: {stack.endpoint}/api/v2\nEvents queue: {events_queue}")
    click.echo("To reach it from another shell, with stillair, boto3 or the AWS CLI:\n")
    for line in exports:
        click.echo(f"  {line}")
    if script:
        click.echo(f"\nOr, for the same effect: source {shlex.quote(remembering.shown(script))}")
    click.echo("\nThen try: stillair dags list, stillair events send ASSET, stillair runs list\n")
