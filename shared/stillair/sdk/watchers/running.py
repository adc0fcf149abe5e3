"""Finding a turn's triggers in their DAGs' files, and running it."""

from collections.abc import Callable
from typing import Any

from stillair.engine.tries import TryOutcome
from stillair.engine.watchers import TurnRequest, WatchedTrigger
from stillair.errors import NotFoundError
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.execution.tracebacks import one_line, print_trimmed
from stillair.sdk.watchers.declaring import AssetWatcher
from stillair.sdk.watchers.serializing import watchers_in
from stillair.sdk.watchers.turns import WatcherTurn


def run_turn(request: TurnRequest, dag_of: Callable[[WatchedTrigger], DAG], services: Any) -> TryOutcome:
    """Never raises. Call it on the main thread, where signals arrive."""
    turn, outcome = None, TryOutcome(result="success")
    try:
        turn = WatcherTurn([_trigger_in(dag_of(each), each) for each in request.triggers], request, services)
        turn.take()
        outcome.error = turn.complaint
    except BaseException as error:
        print_trimmed(error)
        outcome = TryOutcome(result="failed", error=one_line(error))
    if turn:
        outcome.answer = turn.report.model_dump(mode="json", exclude_defaults=True)
    return outcome


def _trigger_in(dag: DAG, wanted: WatchedTrigger) -> Any:
    for asset, watcher in watchers_in(dag):
        if isinstance(watcher, AssetWatcher) and (asset.name, watcher.name) == (wanted.asset, wanted.name):
            return watcher.trigger
    raise NotFoundError(
        f"In the worker, {wanted.file} gives the asset {wanted.asset!r} no watcher called {wanted.name!r}. "
        "Define the same watchers everywhere, or run `stillair dags reparse`."
    )
