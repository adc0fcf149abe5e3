"""Calling a user's function the way Airflow does."""

import inspect
import logging
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from stillair.sdk.assets.assets import Metadata
from stillair.sdk.execution.context import Context
from stillair.sdk.execution.lazy import actual

_log = logging.getLogger(__name__)


def keywords_for(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], context: Mapping[str, Any]
) -> dict[str, Any]:
    """A function gets the context keys and `kwargs` that it names, or all of them if it takes `**`."""
    parameters = inspect.signature(function).parameters.values()
    positional = [
        each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    taken = {each.name for each in positional[: len(args)]}
    offered = {name: value for name, value in context.items() if name not in taken} | dict(kwargs)
    named = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        offered = {name: value for name, value in offered.items() if name in named}
    return offered | {name: actual(offered[name]) for name in named & offered.keys()}


def finish(result: Any, context: Context) -> Any:
    """Runs a coroutine, or a generator of `Metadata`, to its end. Any other result is returned as it is."""
    if inspect.iscoroutine(result):
        # asyncio is slow to import, and few tasks need it.
        from stillair.sdk.execution.coroutines import run_coroutine

        return run_coroutine(result)
    return _drain(result, context) if inspect.isgenerator(result) else result


def _drain(generator: Generator[Any, Any, Any], context: Context) -> Any:
    while True:
        try:
            item = next(generator)
        except StopIteration as end:
            return end.value
        if isinstance(item, Metadata):
            context["outlet_events"].record(item)
        else:
            _log.warning("The task yielded a %s, which is dropped. Yield Metadata only.", type(item).__name__)
