"""Running `stillair dev` on its saved state, and telling the user what became of that."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stillair.cli.hints import shell_word
from stillair.cli.options import LocalOptions
from stillair.cli.render.progress import Progress
from stillair.local.stack import LocalStack
from stillair.local.state.folders import StateFolder
from stillair.local.state.images import keep_out_of_images
from stillair.local.state.resuming import missed_runs
from stillair.operations.publishing.folders import Folder
from stillair.operations.stack.pools import get_parallelism
from stillair.operations.wording import counted, listed
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage
    from stillair.local.account.lending import TaskAccount
    from stillair.local.state.keeper import Keeper, Restored

OTHERS_NAMED = 3


def variant(stage: "Stage | None", local: LocalOptions, account: "TaskAccount | None") -> list[str]:
    """A pretended success must not pass for a real one, nor a run that began on moto go on in an account."""
    parts = stage and stage.name, account and account.identity.account, local.no_execute and "no-execute"
    return [part for part in parts if isinstance(part, str)]


def source_of(path: Path) -> str:
    """The name that a publication would give the DAGs' source."""
    folder = Folder((path if path.is_dir() else path.parent).resolve())
    return folder.source.encode(errors="backslashreplace").decode()


@contextmanager
def kept(stack: LocalStack, state: StateFolder, is_fresh: bool, progress: Progress) -> Iterator["Keeper"]:
    """Run the stack. If a change cannot be saved, the block is interrupted and the reason is raised."""
    with state:
        for note in keep_out_of_images(state.saved.folder):
            click.echo(note, err=True)
        if is_fresh and (aside := state.saved.start_over()):
            progress.show(f"The saved state cannot be read, so it was moved to {shown(aside)}.")
        try:
            with stack:
                assert stack.keeper
                stack.keeper.on_failure = partial(signal.pthread_kill, threading.get_ident(), signal.SIGTERM)
                try:
                    yield stack.keeper
                except KeyboardInterrupt:
                    # A large state takes seconds. A second Ctrl-C loses nothing, as the journal has it all.
                    progress.show("Stopping.")
                    raise
        finally:
            if stack.keeper and stack.keeper.failure:
                raise stack.keeper.failure from None


def summary(restored: "Restored | None", folder: Path) -> str:
    if restored is None:
        return f"It starts with nothing, and saves its state in {shown(folder)}."
    runs, variables = counted(restored.runs, "run"), counted(restored.variables, "variable")
    connections, objects = counted(restored.connections, "connection"), counted(restored.objects, "object")
    return (
        f"It has restored {runs}, {variables}, {connections} and {objects} in your buckets "
        f"from {shown(folder)}. --fresh starts over."
    )


def notes(stack: LocalStack, state: StateFolder, has_chosen_port: bool) -> list[str]:
    """What follows from the time that the stack was down. Call this before it resumes."""
    told, store = [], Store(stack.runtime)
    if state.last_port and not (has_chosen_port or stack.endpoint.endswith(f":{state.last_port}")):
        told.append(f"Port {state.last_port} is in use, so other shells need the new variables.")
    if state.passed_over:
        told.append(f"The state in {shown(state.passed_over)} is not used, as it is read-only or not yours.")
    if stack.restored is None:
        if others := state.others():
            told.append(
                "Another DAG folder, project or choice of options has left its own state, which is not "
                f"used: {listed(list(map(shown, others)), OTHERS_NAMED)}."
            )
        return told
    if tries := stack.restored.interrupted_tries:
        told.append(f"The last stop interrupted {counted(tries, 'task')}, which will start again.")
    if get_parallelism(store).is_held:
        told.append("The stack is still on hold, so no task starts until `stillair release`.")
    for dag_id, (runs, is_all) in missed_runs(store).items():
        pause = f"stillair dags pause {'-- ' * dag_id.startswith('-')}{shell_word(dag_id)}"
        told.append(f"{dag_id} is catching up on {'' if is_all else 'over '}{runs} runs. To stop it: {pause}")
    return told


def shown(path: Path) -> str:
    here = Path.cwd()
    return click.format_filename(path.relative_to(here) if path.is_relative_to(here) else path)
