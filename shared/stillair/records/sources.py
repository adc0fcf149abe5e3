"""What was last published from a folder, so that the stack can parse it again by itself."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field

from stillair import limits
from stillair.documents import Document, Instant, Payload
from stillair.folders.queue_routes import Route
from stillair.folders.reports import Problem
from stillair.records.items import Due, Record
from stillair.records.keys import Key, Kind, part
from stillair.records.reading import Reader

# A source is rewritten at each step, so its list of files is soon better off in S3.
INLINE_FILES_BYTES = 2 * 1024
# A dry run has a source of its own, so that it displaces nothing.
DRY_RUN_PREFIX = "dry-run:"


class SourceFile(Document):
    name: str
    bundle: str
    digest: str
    # One whose workers have the file's libraries.
    queue: str
    # It reads a variable or a connection as it loads.
    reads_stack: bool = False
    # A digest of what it got when it last loaded, if all of its DAGs were then put in force.
    answers: str | None = None


class ParseRound(Document):
    """One parsing of a source's files."""

    began_at: Instant
    is_by_hand: bool = False
    next_file: int = 0
    # The files' `answers` that are known to stand, and that a later file shares.
    unchanged_answers: list[str] = Field(default=[], alias="standing")
    ended_at: Instant | None = None
    # By DAG id: "added", "changed" or "removed". These two hold the first few.
    changes: dict[str, str] = {}
    errors: list[Problem] = []


class Proposal(Document):
    """A document that was sent, to take the place of a source's files if all of it loads and can run."""

    token: str
    file: SourceFile
    sent_at: Instant
    sent_by: str | None = None
    is_dry_run: bool = False
    # No version has its bundle, which therefore goes if the proposal does.
    has_own_bundle: bool = True
    routes: list[Route] = []
    pause_new: bool = True
    state: Literal["pending", "accepted", "refused"] = "pending"
    # By DAG id: "added", "changed", "unchanged" or "removed".
    changes: dict[str, str] = {}
    errors: list[Problem] = []
    warnings: list[Problem] = []


def source_key(name: str) -> Key:
    return Key(Kind.SOURCE, "", part(name))


class Source(Record):
    name: str
    # JSON: a list of `SourceFile`.
    files: Payload
    routes: list[Route] = []
    pause_new: bool = True
    # How often it is parsed unasked, and which of its files.
    every_minutes: int | None = None
    patterns: list[str] = []
    # No timer was asked for, so this one is only for the files that read the stack.
    is_for_readers: bool = False
    # The classes that its options name. Commands cannot ask them, and say so.
    secrets_backends: list[str] = []
    round: ParseRound | None = None
    # A bundle of its cluster policies and plugins, which apply to the documents that are sent to the API too.
    shared_bundle: str | None = None
    # JSON: see `load_errors.py`.
    load_errors: Payload | None = None
    # Of a source that is sent and not published: what is not in force, and what last became its files.
    proposal: Proposal | None = None
    accepted: Proposal | None = None
    due_at: Instant | None = None

    @property
    def key(self) -> Key:
        return source_key(self.name)

    @property
    def is_parsing(self) -> bool:
        return self.round is not None and self.round.ended_at is None

    @property
    def is_busy(self) -> bool:
        return self.is_parsing or (self.proposal is not None and self.proposal.state == "pending")

    @property
    def due(self) -> Due | None:
        return Due(self.due_at, is_timer=not self.is_busy) if self.due_at else None


def files_of(store: Reader, source: Source) -> list[SourceFile]:
    return list(map(SourceFile.model_validate, store.blobs.value(source.files)))


def pack_files(store: Reader, files: list[SourceFile]) -> Payload:
    ordered = sorted(files, key=lambda file: file.name)
    return store.blobs.pack([file.model_dump() for file in ordered], INLINE_FILES_BYTES)


class LoadError(Problem):
    # When it was first met.
    at: Instant
    # Of its file, by which it is dropped once a release that knows nothing of it has published.
    bundle: str | None = None


def load_errors_of(store: Reader, source: Source) -> list[LoadError]:
    """With those of a sent document that was refused after its sender had stopped waiting."""
    errors = _stored(store, source)
    bundles = {file.name: file.bundle for file in files_of(store, source)} if errors else {}
    current = [error for error in errors if bundles.get(error.file) == error.bundle]
    if sent := source.proposal:
        current += [LoadError(**problem.model_dump(), at=sent.sent_at) for problem in sent.errors]
    return current


def note_load_errors(
    store: Reader,
    source: Source,
    problems: Iterable[Problem],
    bundles: Mapping[str, str],
    only: Collection[str] | None,
    now: datetime,
) -> None:
    """In place of those of all files, or `only` some. `bundles` is by file. The caller saves the source."""
    earlier = _stored(store, source)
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


def _stored(store: Reader, source: Source) -> list[LoadError]:
    dumped = store.blobs.value(source.load_errors) if source.load_errors else []
    return list(map(LoadError.model_validate, dumped))
