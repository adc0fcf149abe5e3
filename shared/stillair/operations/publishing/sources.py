"""Keeping each source's record in step with what is published, and having it parsed again."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from functools import partial

from stillair.errors import NotFoundError, StillairError
from stillair.folders.reports import Problem
from stillair.operations.wording import suggestion
from stillair.records.items import CHECK_AFTER
from stillair.records.keys import Key, Kind
from stillair.records.messages import Wake
from stillair.records.sources import (
    Bundling,
    LoadError,
    ParseRound,
    Source,
    SourceFile,
    files_of,
    load_errors_of,
    note_load_errors,
    pack_files,
    source_key,
)
from stillair.store.database import LostRaceError
from stillair.store.stack import Store

# Begins the source name of a document that was sent to the API.
SOURCE_PREFIX = "api:"
POLL_SECONDS = 0.25
READERS_MINUTES = 15


def record_source(
    store: Store, source: Source, files: list[SourceFile], is_whole: bool, errors: Sequence[Problem]
) -> str | None:
    """Call this before the DAGs change. It ends a reparse that is under way, which has the old files.

    Returns the revision that it has replaced.
    """

    def write() -> str | None:
        old, fresh = store.db.get(Source, source.key), {file.name: file.bundle for file in files}
        earlier = files_of(store, old) if old and not is_whole else []
        others = [file for file in earlier if file.name not in fresh]
        source.files = pack_files(store, [*others, *files])
        if source.is_for_readers:
            has_readers = any(file.reads_stack for file in (*others, *files))
            source.every_minutes = READERS_MINUTES if has_readers else None
        every = source.every_minutes
        source.due_at = store.runtime.now() + timedelta(minutes=every) if every else None
        source.load_errors = old.load_errors if old else None
        source.bundling, source.bundling_before = (old.bundling, old.bundling_before) if old else (None, None)
        touched = None if is_whole else {*fresh, *(error.file for error in errors)}
        note_load_errors(store, source, errors, fresh, only=touched, now=store.runtime.now())
        source.replace(old)
        store.db.commit(source.save())
        return old.revision if old else None

    return store.db.until_won(write)


def record_bundling(store: Store, source: Source, bundling: Bundling) -> bool:
    """Call this after the DAGs have changed, since those that follow the source take the bundle at once.

    Returns whether the source was still as the caller had it.
    """

    def write(found: Source | None) -> None:
        if found:
            # Only the latest list is ever read, and two long ones could overfill the item.
            found.bundling_before = found.bundling and found.bundling.model_copy(update={"left_out": set()})
            found.bundling = bundling
            store.db.commit(found.save())

    try:
        write(source)
    except LostRaceError:
        store.db.until_won(lambda: write(store.db.get(Source, source.key)))
        return False
    return True


def stop_reparsing(store: Store, name: str, files: Collection[str]) -> None:
    """Stop reparsing these files until they are published again, since that would undo a rollback."""

    def write() -> None:
        if source := store.db.get(Source, source_key(name)):
            kept = [file for file in files_of(store, source) if file.name not in files]
            source.files = pack_files(store, kept)
            if source.round and source.is_parsing:
                source.round.next_file = 0
            store.db.commit(source.save())

    store.db.until_won(write)


def note_change(store: Store, name: str) -> None:
    """Tell `stillair dev`, which remembers the source's DAGs for as long as the source is not written."""

    def write() -> None:
        if source := store.db.get(Source, source_key(name)):
            store.db.commit(source.save())

    store.db.until_won(write)


def all_sources(store: Store) -> list[Source]:
    sources = store.db.records(Source, Kind.SOURCE, "")
    return [source for source in sources if not (source.proposal and source.proposal.is_dry_run)]


def load_errors(store: Store) -> list[tuple[str, LoadError]]:
    """The errors of every source's files, each with the name of its source."""
    return [(source.name, error) for source in all_sources(store) for error in load_errors_of(store, source)]


def reparse(store: Store, name: str | None, seconds: float) -> list[Source]:
    """Reparse one source, or all. Returns them once they are done, or when that time is up."""
    sources = all_sources(store)
    if not sources:
        raise StillairError("The stack has no files to parse again. Publish the DAGs first.")
    keys = [source.key for source in sources if name in (None, source.name)]
    if not keys:
        raise NotFoundError(
            f"Nothing is published from {name!r}.{suggestion(name or '', [s.name for s in sources])}"
        )
    for key in keys:
        store.db.until_won(partial(_begin, store, key))
    store.queues.wake(Wake(key=key) for key in keys)
    give_up_at = store.runtime.elapsed() + seconds
    while True:
        sources = store.db.get_all(Source, keys)
        if not any(each.is_parsing for each in sources) or store.runtime.elapsed() >= give_up_at:
            return sources
        store.runtime.sleep(POLL_SECONDS)


def _begin(store: Store, key: Key) -> None:
    (source,), now = store.db.get_all(Source, [key]), store.runtime.now()
    source.round, source.due_at = ParseRound(began_at=now, is_by_hand=True), now + CHECK_AFTER
    store.db.commit(source.save())
