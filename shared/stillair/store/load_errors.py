"""Why a source's files, or DAGs in them, are not in force. Each parse of a file replaces its errors."""

from collections.abc import Collection, Iterable, Mapping

from stillair import limits
from stillair.documents import Instant
from stillair.engine.reports import Problem
from stillair.store.sources import INLINE_FILES_BYTES, Source, files_of
from stillair.store.stack import Store


class LoadError(Problem):
    # When it was first met.
    at: Instant
    # Of its file, by which it is dropped once a release that knows nothing of it has published.
    bundle: str | None = None


def load_errors_of(store: Store, source: Source) -> list[LoadError]:
    """With those of a sent document that was refused after its sender had stopped waiting."""
    errors = _stored(store, source)
    bundles = {file.name: file.bundle for file in files_of(store, source)} if errors else {}
    current = [error for error in errors if bundles.get(error.file) == error.bundle]
    if sent := source.proposal:
        current += [LoadError(**problem.model_dump(), at=sent.sent_at) for problem in sent.errors]
    return current


def note_load_errors(
    store: Store,
    source: Source,
    problems: Iterable[Problem],
    bundles: Mapping[str, str],
    only: Collection[str] | None,
) -> None:
    """In place of those of all files, or `only` some. `bundles` is by file. The caller saves the source."""
    earlier, now = _stored(store, source), store.runtime.now()
    first_met = {str(error): error.at for error in earlier}
    errors = [error for error in earlier if only is not None and error.file not in only]
    for problem in problems:
        error = LoadError(**problem.model_dump(), at=now, bundle=bundles.get(problem.file))
        error.message = limits.shorten(error.message)
        error.at = first_met.get(str(error), now)
        errors.append(error)
    errors = sorted(errors, key=lambda error: (error.file, error.line or 0))[: limits.LOAD_ERRORS]
    if errors != earlier:
        dumped = [error.model_dump(mode="json", exclude_defaults=True) for error in errors]
        source.load_errors = store.blobs.pack(dumped, INLINE_FILES_BYTES) if errors else None


def _stored(store: Store, source: Source) -> list[LoadError]:
    dumped = store.blobs.value(source.load_errors) if source.load_errors else []
    return list(map(LoadError.model_validate, dumped))
