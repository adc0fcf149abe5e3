"""What was last published from a folder, so that the stack can parse it again by itself."""

from typing import Literal

from stillair.documents import Document, Instant, Payload
from stillair.engine.reports import Problem
from stillair.engine.routes import Route
from stillair.store.items import Due, Record
from stillair.store.keys import Key, Kind, part
from stillair.store.stack import Store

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


class Round(Document):
    """One parsing of a source's files."""

    began_at: Instant
    is_by_hand: bool = False
    next_file: int = 0
    # The files' `answers` that are known to stand, and that a later file shares.
    standing: list[str] = []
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
    round: Round | None = None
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


def files_of(store: Store, source: Source) -> list[SourceFile]:
    return list(map(SourceFile.model_validate, store.blobs.value(source.files)))


def pack_files(store: Store, files: list[SourceFile]) -> Payload:
    ordered = sorted(files, key=lambda file: file.name)
    return store.blobs.pack([file.model_dump() for file in ordered], INLINE_FILES_BYTES)
