"""Watching a DAG folder for `stillair dev`, and publishing it after each save."""

from collections.abc import Iterator
from pathlib import Path

from watchfiles import watch

from stillair.cli.hints import shell_word
from stillair.cli.render.progress import Progress
from stillair.cli.render.terminal import badge, counted, print_problems
from stillair.errors import StillairError
from stillair.folders.settings import CONFIG_NAME
from stillair.local.play import publish_locally
from stillair.local.stack import LocalStack
from stillair.operations.dags.state import read_head, runs_due_at_unpause
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.layout import Layout, find_local_settings, top_of
from stillair.operations.publishing.publishing import Options
from stillair.sdk.loading.discovery import IGNORE_FILE, is_skipped
from stillair.store.stack import Store


class Saves:
    """Keeps a local stack's DAGs the same as the files. Call `publish` once, and then `follow`."""

    def __init__(
        self, stack: LocalStack, path: Path, layout: Layout, dag_ids: tuple[str, ...], progress: Progress
    ) -> None:
        self._stack, self._path, self._layout = stack, path, layout
        self._dag_ids, self._progress = dag_ids, progress
        self._paused: list[str] = []
        self._saves = watch_saves(path, layout)
        # Watching begins before the first reading, so that no save falls between the two.
        next(self._saves)

    def publish(self, options: Options) -> None:
        """Publish the files as they are now, and print what changed."""
        checked = check(self._stack.runtime, self._path, layout=self._layout)
        if self._dag_ids:
            checked.keep_only(self._dag_ids)
        publication = publish_locally(self._stack, checked, options)
        print_problems(publication.errors, publication.warnings)
        for change in publication.changes:
            if change.status != "unchanged":
                self._progress.show(badge(change.status), change.dag_id, change.is_paused and badge("paused"))
        changed = (change for change in publication.changes if change.status in ("added", "changed"))
        self._paused = [change.dag_id for change in changed if change.is_paused]

    def follow(self, options: Options) -> None:
        """Say which DAGs are paused, and publish after each save, until the user interrupts."""
        _tell_how_to_unpause(self._stack, self._paused, self._progress)
        for _ in self._saves:
            try:
                self.publish(options)
                _tell_how_to_unpause(self._stack, self._paused, self._progress)
            except StillairError as error:
                print_problems([error])


def watch_saves(path: Path, layout: Layout) -> Iterator[None]:
    """Yield once when the watch has begun, and then after each change."""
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
        rust_timeout=100,
        ignore_permission_denied=True,
    )
    next(changes)
    yield
    yield from (None for changed in changes if changed)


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
