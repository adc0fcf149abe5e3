"""Watching a DAG folder for `stillair dev`, and publishing it after each save."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
from watchfiles import watch

from stillair.cli.hints import shell_word
from stillair.cli.render.progress import Progress
from stillair.cli.render.terminal import badge, counted, print_problems
from stillair.errors import StillairError
from stillair.folders.settings import CONFIG_NAME
from stillair.local.play import publish_locally
from stillair.local.stack import LocalStack
from stillair.operations.dags.state import read_head, runs_due_at_unpause
from stillair.operations.publishing.checking import Checked
from stillair.operations.publishing.layout import Layout, find_local_settings, top_of
from stillair.operations.publishing.publishing import Memory, Options, Publication
from stillair.operations.publishing.reloading import Reloader
from stillair.sdk.loading.discovery import IGNORE_FILE, is_skipped
from stillair.store.stack import Store

# A change is taken up after this long with no other, which is time for an editor to finish its save.
QUIET_MILLISECONDS = 25
# So many files that load after every save take enough of the machine to be worth a word.
MANY_DOUBTS = 10
# Postponed files are loaded in batches that take about this long, so that the next save is soon seen.
BATCH_SECONDS, FEWEST_IN_BATCH, MOST_IN_BATCH = 0.5, 2, 16


class Saves:
    """Keeps a local stack's DAGs the same as the files. Call `publish` once, and then `follow`."""

    def __init__(
        self, stack: LocalStack, path: Path, layout: Layout, dag_ids: tuple[str, ...], progress: Progress
    ) -> None:
        self._stack, self._dag_ids, self._progress = stack, dag_ids, progress
        self._paused: list[str] = []
        self._told_of_pause: set[str] = set()
        self._saves = watch_saves(path, layout)
        # Watching begins before the first reading, so that no save falls between the two.
        next(self._saves)
        self._reloader = click.get_current_context().with_resource(Reloader(stack.runtime, path, layout))
        self._memory = Memory()
        self._last: Publication | None = None
        self._has_told_of_doubts = False
        self._batch = FEWEST_IN_BATCH

    def publish(self, options: Options) -> None:
        """Publish the files as they are now, and print what changed."""
        self._publish(self._reloader.check(postpones=True), options, is_save=True)

    def _catch_up(self, options: Options) -> None:
        began = time.monotonic()
        self._publish(self._reloader.catch_up(self._batch), options, is_save=False)
        is_quick = time.monotonic() - began < BATCH_SECONDS
        self._batch = (
            min(2 * self._batch, MOST_IN_BATCH) if is_quick else max(FEWEST_IN_BATCH, self._batch // 2)
        )

    def _publish(self, checked: Checked, options: Options, is_save: bool) -> None:
        last = self._last
        if self._dag_ids:
            checked.keep_only(self._dag_ids)
        # The folder's name is looked up once, since that runs git.
        options = replace(options, source=last.source) if last else options
        self._last = publication = publish_locally(self._stack, checked, options, self._memory)
        changed, told = set(self._reloader.changed), set(map(str, last.warnings if last else ()))
        warnings = [each for each in publication.warnings if each.file in changed or str(each) not in told]
        known = set(map(str, last.errors)) if last and not is_save else set()
        print_problems([each for each in publication.errors if str(each) not in known], warnings)
        changes = [change for change in publication.changes if change.status != "unchanged"]
        for change in changes:
            self._progress.show(badge(change.status), change.dag_id, change.is_paused and badge("paused"))
        if last and changed and not (changes or publication.errors):
            self._progress.show("Published the change. New runs get it, and every DAG keeps its version.")
        self._tell_of_doubts()
        paused = (each.dag_id for each in changes if each.is_paused and each.status in ("added", "changed"))
        self._paused = [dag_id for dag_id in paused if dag_id not in self._told_of_pause]
        self._told_of_pause.update(self._paused)

    def follow(self, options: Options) -> None:
        """Say which DAGs are paused, and publish after each save, until the user interrupts."""
        _tell_how_to_unpause(self._stack, self._paused, self._progress)
        for is_saved in self._saves:
            if not (is_saved or self._reloader.postponed):
                continue
            try:
                (self.publish if is_saved else self._catch_up)(options)
                _tell_how_to_unpause(self._stack, self._paused, self._progress)
            except StillairError as error:
                # The next save loads them all again, and until then this error would only repeat.
                self._reloader.postponed = []
                print_problems([error])

    def _tell_of_doubts(self) -> None:
        if len(doubts := self._reloader.doubts) >= MANY_DOUBTS and not self._has_told_of_doubts:
            self._has_told_of_doubts, (file, doubt) = True, next(iter(doubts.items()))
            self._progress.show(
                f"{len(doubts):,} files are loaded again after every save, since they may load differently "
                f"each time. The first is {file}. {doubt} Move such things into tasks to spare that."
            )


def watch_saves(path: Path, layout: Layout) -> Iterator[bool]:
    """Yield once when the watch has begun, and then every tenth of a second whether anything has changed."""
    root = (path if path.is_dir() else path.parent).resolve()
    companions = [each.resolve() for each in layout.companions(root).values()]
    for settings in find_local_settings(root, layout)[:1]:
        top = top_of(settings)
        companions.append(top.parent if top.parent.name == CONFIG_NAME else top)
    folders = [each for each in companions if each.is_dir()]
    tops = [root, *companions]

    def matters(_: object, changed: str) -> bool:
        file = Path(changed)
        inside = (file.relative_to(top).parts for top in tops if file.is_relative_to(top))
        return any(not any(is_skipped(part) and part != IGNORE_FILE for part in parts) for parts in inside)

    # A lone file may sit at the top of a home folder, which is too much to watch.
    watched = tops if path.is_dir() else [*tops, *(each for top in folders for each in top.glob("**/"))]

    changes = watch(
        *watched,
        watch_filter=matters,
        recursive=path.is_dir(),
        yield_on_timeout=True,
        step=QUIET_MILLISECONDS,
        rust_timeout=100,
        ignore_permission_denied=True,
    )
    next(changes)
    yield False
    yield from map(bool, changes)


def _tell_how_to_unpause(stack: LocalStack, dag_ids: list[str], progress: Progress) -> None:
    if not dag_ids:
        return
    progress.show(
        "A DAG with a clock schedule starts paused here, unless it sets is_paused_upon_creation=False. "
        "These DAGs are paused. Unpause one in the console, or from a shell that reaches this stack:"
    )
    store = Store(stack.runtime)
    for dag_id in dag_ids:
        due, is_all = runs_due_at_unpause(store, read_head(store, dag_id)) or ([], True)
        runs = ("" if is_all else "over ") + counted(len(due), "past run")
        unpause = f"stillair dags unpause {'-- ' * dag_id.startswith('-')}{shell_word(dag_id)}"
        progress.show(" ", unpause, f" # This starts {runs}." if due else None)
