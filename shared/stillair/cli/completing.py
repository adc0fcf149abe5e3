"""What a shell offers for an argument's value. A fault offers nothing, since the user is in mid-line."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from stillair.cli.hints import STACK_OPTIONS

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from stillair.store.stack import Store

PATIENCE_SECONDS = 3
LATEST_RUNS = 20


def offer_values(command: click.Command) -> None:
    """Complete the parameters that have one of the usual names."""
    reaches_stack = set(STACK_OPTIONS) <= {each.name for each in command.params}
    sources = {"env": _environments} | (_ON_A_STACK if reaches_stack else {})
    for parameter in command.params:
        if source := sources.get(parameter.name or ""):
            parameter.shell_complete = _offering(source)  # type: ignore[method-assign,assignment]


def _offering(
    source: Callable[[click.Context], Iterable[str]],
) -> "Callable[[click.Context, str], list[CompletionItem]]":
    def complete(context: click.Context, incomplete: str) -> "list[CompletionItem]":
        from contextlib import suppress
        from threading import Thread

        from click.shell_completion import CompletionItem

        found: list[str] = []

        def find() -> None:
            with suppress(Exception):
                found.extend(sorted(source(context)))

        # A stack that cannot be reached must not freeze the prompt.
        thread = Thread(target=find, daemon=True)
        thread.start()
        thread.join(PATIENCE_SECONDS)
        return [CompletionItem(each) for each in found if each.startswith(incomplete)]

    return complete


def _environments(context: click.Context) -> Iterable[str]:
    from stillair.cli.stages import find_stages

    return find_stages(None)


def _store(context: click.Context) -> "Store":
    from stillair.aws_session import new_session
    from stillair.cli.stages import choose_stack
    from stillair.operations.stack.connecting import connect

    env, stack, profile, region = map(context.params.get, STACK_OPTIONS)
    name, its_region = choose_stack(stack, env, None)
    return connect(name, new_session(profile, region or its_region)).store


def _dag_ids(context: click.Context) -> Iterable[str]:
    from stillair.operations.dags.state import all_heads

    return [head.dag_id for head in all_heads(_store(context))]


def _task_ids(context: click.Context) -> Iterable[str]:
    from stillair.operations.dags.state import read_dag

    return read_dag(_store(context), context.params["dag_id"])[1].task_positions


def _run_ids(context: click.Context) -> Iterable[str]:
    from stillair.operations.runs.views import latest_runs

    return [run.run_id for run in latest_runs(_store(context), context.params["dag_id"], None, LATEST_RUNS)]


_ON_A_STACK = {"dag_id": _dag_ids, "task_id": _task_ids, "run_id": _run_ids}
