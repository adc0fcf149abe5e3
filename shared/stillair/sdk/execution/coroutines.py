"""Running a task's coroutine so that a timeout or a stop ends it, wherever the event loop then is."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from stillair.sdk.execution import interrupts

# After a timeout or a stop, `finally` blocks get this long before `on_kill` and the callbacks run.
CLEAN_UP_SECONDS = 3


def run_coroutine(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Raising in the signal's handler is not enough: asyncio swallows what a callback or subtask raises."""
    loop, heard = asyncio.new_event_loop(), list[BaseException]()
    asyncio.set_event_loop(loop)
    main = loop.create_task(coroutine)

    def hear(error: BaseException) -> None:
        heard.append(error)
        loop.call_soon_threadsafe(loop.stop)

    try:
        with interrupts.told_to(hear):
            result = loop.run_until_complete(main)
    except BaseException:
        if not heard:
            raise
    finally:
        _wind_up(loop, waits_for_threads=not heard)
    if heard:
        raise heard[0]
    return result


def _wind_up(loop: asyncio.AbstractEventLoop, waits_for_threads: bool) -> None:
    async def end_all() -> None:
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=None if waits_for_threads else CLEAN_UP_SECONDS)
        await loop.shutdown_asyncgens()
        if waits_for_threads:
            await loop.shutdown_default_executor()

    ending = loop.create_task(end_all())
    ending.add_done_callback(lambda _: loop.stop())
    # The `loop.stop` that the signal scheduled may still be pending, and would end the first run early.
    while not ending.done():
        loop.run_forever()
    asyncio.set_event_loop(None)
    loop.close()
