"""What was last published from a folder, so that the stack can parse it again by itself."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Literal

from pydantic import Field

from stillair import limits
from stillair.documents import Document, Instant, Payload
from stillair.folders.queue_routes import Route
from stillair.folders.reports import Problem
from stillair.records.dags import DagHead, Version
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
    # The file is parsed on this queue, whose workers have its libraries.
    queue: str
    # The file reads a variable or a connection as it loads.
    reads_stack: bool = False
    # This is a digest of the values that the file last read, if all of its DAGs were then installed.
    answers: str | None = None


class ParseRound(Document):
    """One parsing of a source's files."""

    began_at: Instant
    is_by_hand: bool = False
    next_file: int = 0
    # The round has found these `answers` unchanged, so it skips the later files that have them.
    unchanged_answers: list[str] = Field(default=[], alias="standing")
    ended_at: Instant | None = None
    # A DAG id is "added", "changed" or "removed". Only the first changes and errors are kept.
    changes: dict[str, str] = {}
    errors: list[Problem] = []


class Proposal(Document):
    """A document that was sent, to take the place of a source's files if all of it loads and can run."""

    token: str
    file: SourceFile
    sent_at: Instant
    sent_by: str | None = None
    is_dry_run: bool = False
    # No version uses the proposal's bundle, which is therefore deleted with the proposal.
    has_own_bundle: bool = True
    routes: list[Route] = []
    pause_new: bool = True
    state: Literal["pending", "accepted", "refused"] = "pending"
    # A DAG id is "added", "changed", "unchanged" or "removed".
    changes: dict[str, str] = {}
    errors: list[Problem] = []
    warnings: list[Problem] = []


class Bundling(Document):
    """A publication of a whole folder whose files differed from the last one's."""

    number: int
    bundle: str
    at: Instant
    # These DAGs followed the source, and were given a version or held back. A head that was read just
    # before would not show that.
    left_out: set[str] = set()


def source_key(name: str) -> Key:
    return Key(Kind.SOURCE, "", part(name))


class Source(Record):
    name: str
    # JSON: a list of `SourceFile`.
    files: Payload
    routes: list[Route] = []
    pause_new: bool = True
    # The files that match the patterns are parsed again at this interval.
    every_minutes: int | None = None
    patterns: list[str] = []
    # No interval was asked for, so only the files that read variables or connections are parsed again.
    is_for_readers: bool = False
    # The source's options name these backends. Commands cannot ask them, and say so.
    secrets_backends: list[str] = []
    round: ParseRound | None = None
    # This bundle has the source's cluster policies and plugins, which apply to documents sent to the API too.
    shared_bundle: str | None = None
    bundling: Bundling | None = None
    bundling_before: Bundling | None = None
    # JSON: a list of `LoadError`.
    load_errors: Payload | None = None
    # A source that is sent to the API has the document that is not installed, and the last one accepted.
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


def version_in_force(store: Reader, head: DagHead) -> Version:
    """What a new run gets. Only `stillair dev` makes heads follow, so a deployed stack reads nothing here."""
    if head.follows_since is None:
        return head.version
    source = store.db.get(Source, source_key(head.source))
    return head.version.model_copy(update={"bundle": bundle_under(source, head)})


def bundle_under(source: Source | None, head: DagHead) -> str:
    if source is None or source.bundling is None or head.follows_since is None:
        return head.version.bundle
    latest = source.bundling_before if head.dag_id in source.bundling.left_out else source.bundling
    return latest.bundle if latest and latest.number > head.follows_since else head.version.bundle


def files_of(store: Reader, source: Source) -> list[SourceFile]:
    return store.blobs.documents(SourceFile, source.files)


def pack_files(store: Reader, files: list[SourceFile]) -> Payload:
    return store.blobs.pack_documents(sorted(files, key=lambda file: file.name), INLINE_FILES_BYTES)


class LoadError(Problem):
    # The error was first seen at this time.
    at: Instant
    # The error counts only while the source has the file in this bundle, so a rollback hides it.
    bundle: str | None = None


def load_errors_of(store: Reader, source: Source) -> list[LoadError]:
    """The source's errors, and those of a document that was refused after its sender stopped waiting."""
    errors = store.blobs.documents(LoadError, source.load_errors)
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
    """Replace the errors of all files, or of `only` some. `bundles` is by file. Save the source after."""
    earlier = store.blobs.documents(LoadError, source.load_errors)
    first_met = {str(error): error.at for error in earlier}
    errors = [error for error in earlier if only is not None and error.file not in only]
    for problem in problems:
        error = LoadError(**problem.model_dump(), at=now, bundle=bundles.get(problem.file))
        error.message = limits.shorten(error.message)
        error.at = first_met.get(str(error), now)
        errors.append(error)
    errors = sorted(errors, key=lambda error: (error.file, error.line or 0))[: limits.LOAD_ERRORS]
    if errors != earlier:
        source.load_errors = store.blobs.pack_documents(errors, INLINE_FILES_BYTES) if errors else None
