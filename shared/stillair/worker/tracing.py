"""Noting all that a DAG file reads as it loads, so that `stillair dev` knows which saves can change it."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from functools import partial, wraps
from importlib.machinery import FileFinder, ModuleSpec
from pathlib import Path
from traceback import walk_stack
from typing import Any, NoReturn

import pendulum

from stillair.compat.support import dates
from stillair.folders.reports import Reads
from stillair.sdk import timezone
from stillair.worker.purity import Watch, replace_in_block

# These list a folder only to find a module in it, or an installed package.
_SEARCHERS = ("importlib._bootstrap_external", "importlib.metadata")


class Trace(Watch):
    """At the first thing that cannot be noted, `give_up` is called. It must end the process."""

    def __init__(self, root: Path, give_up: Callable[[Reads], NoReturn]) -> None:
        def refuse(doubt: str) -> NoReturn:
            self._wires.remove()
            give_up(self.reads().model_copy(update={"doubt": doubt}))

        # No try has a folder here.
        super().__init__(root.parent, Path(os.devnull), refuse)
        self._reads = Reads()

    def reads(self) -> Reads:
        self._reads.stamps = {path: at for path, at in self.stamps.items() if f"{path}/" != self._bundle}
        return self._reads

    @contextmanager
    def kept(self) -> Iterator[None]:
        # The watch ends with a collection, which need not look at what was there before.
        gc.freeze()
        with ExitStack() as undo:
            self._note_searches(undo)
            self._give_the_date(undo)
            with super().kept():
                yield

    def _note_searches(self, undo: ExitStack) -> None:
        real = FileFinder.find_spec

        def find_spec(finder: FileFinder, fullname: str, target: Any = None) -> ModuleSpec | None:
            self._reads.modules.add(fullname.rpartition(".")[2])
            return real(finder, fullname, target)

        replace_in_block(undo, FileFinder, "find_spec", find_spec)

    def _give_the_date(self, undo: ExitStack) -> None:
        """The date is the same until midnight. Any other reading of the clock is a doubt."""
        now, utc_now, real_days_ago = pendulum.now("UTC"), timezone.utcnow(), dates.days_ago

        @wraps(pendulum.today)
        def today(tz: Any = "local") -> pendulum.DateTime:
            day = now.in_timezone(tz).start_of("day")
            self._lasts_until(day.add(days=1))
            return day

        @wraps(real_days_ago)
        def days_ago(*arguments: Any, **keywords: Any) -> datetime:
            self._lasts_until(now.start_of("day") + timedelta(days=1))
            with ExitStack() as held:
                replace_in_block(held, timezone, "utcnow", lambda: utc_now)
                return real_days_ago(*arguments, **keywords)

        replace_in_block(undo, pendulum, "today", today)
        replace_in_block(undo, dates, "days_ago", days_ago)

    def _lasts_until(self, time: pendulum.DateTime) -> None:
        time = time.in_timezone("UTC")
        self._reads.until = min(self._reads.until or time, time)

    def _set_wires(self) -> None:
        super()._set_wires()
        # This reads a file's size with no sign of which file it is.
        self._wires.forbid(os.DirEntry.stat, partial(self.refuse, "calls DirEntry.stat"))

    def _hear(self, event: str, details: tuple[Any, ...]) -> None:
        super()._hear(event, details)
        if self._is_on and event in ("os.listdir", "os.scandir") and not _is_searching():
            self._reads.listed |= self._in_bundle(details[0] or ".")

    def _check(self, path: Any, is_search: bool) -> None:
        super()._check(path, is_search)
        self._reads.paths |= self._in_bundle(path)

    def _in_bundle(self, path: Any) -> set[str]:
        given = os.fsdecode(path)
        # The bundle itself may be reached through a link, as temporary folders are on macOS.
        if given.startswith(self._installed) and not given.startswith(self._bundle):
            return set()
        with self._paused():
            # A path that goes into a folder and out again needs that folder too.
            ways = [given[:at] for at in range(len(given)) if given.startswith("/..", at)]
            real = (os.path.join(os.path.realpath(each), "") for each in (*ways, given))
            return {each[len(self._bundle) : -1] for each in real if each.startswith(self._bundle)}

    @property
    def _installed(self) -> tuple[str, ...]:
        return self._fixed[1:]


def _is_searching() -> bool:
    """Whether the listing that is being heard of is the import system's own."""
    frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
    names = (frame.f_globals.get("__name__") for frame in frames)
    return next((name for name in names if name != __name__), None) in _SEARCHERS
