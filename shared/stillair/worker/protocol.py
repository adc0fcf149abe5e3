"""What the supervisor, its host and a try's processes say to each other, as JSON over sockets."""

import json
import os
from multiprocessing.connection import Connection

# These are imported by name, since gevent replaces the module's class with one that never blocks.
from socket import recv_fds, send_fds, socket
from typing import Any, TypeVar

from pydantic import Field

from stillair.documents import Document
from stillair.engine.partitions.evaluation import Question, TimetableQuestion
from stillair.engine.tries import CallbackRequest, TryOutcome, TryRequest
from stillair.engine.watchers import TurnRequest

D = TypeVar("D", bound=Document)

# The supervisor answers these itself. Every other call is a method of `TaskServices`.
REST = "rest"
MASK = "mask"
RENDERED = "show_rendered"
LABEL = "show_label"


class Assignment(Document):
    """A try, a callback, a watcher's turn, or questions for the DAG's own mappers or timetable."""

    dag_id: str
    # `root` is the unpacked DAG folder, and `file` is the DAG's file in it.
    root: str = ""
    file: str = ""
    # This names what was unpacked at `root`, and stays the same if it has to be unpacked again elsewhere.
    bundle: str = ""
    request: TryRequest | None = None
    callback: CallbackRequest | None = None
    executes: bool = True
    questions: list[Question] = []
    timetable: TimetableQuestion | None = None
    turn: TurnRequest | None = None
    # This connection is to be tested.
    conn_id: str | None = None
    # `shape` digests the tasks and edges of the run's version. `difference` is said if the file gives others.
    shape: str | None = None
    difference: str = ""


class WithXComs(Document):
    # XComs follow their message as they are, since the supervisor never parses one.
    attached: list[bytes] = Field([], exclude=True)


class Call(Document):
    method: str
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}


class Reply(WithXComs):
    value: Any = None
    error: str | None = None


class Verdict(Document):
    """What came of watching a DAG file load."""

    # This says why each try must run the file itself. It is None if tries can share the one load.
    refusal: str | None = None
    # The bytes of memory that the load took, and the paths that must stay as they are. See `purity.py`.
    size: int = 0
    stamps: dict[str, int | None] = {}


class Notice(WithXComs):
    """A message to the supervisor."""

    # A try's processes send these. Only a call gets a reply.
    call: Call | None = None
    has_loaded: bool = False
    has_other_shape: bool = False
    outcome: TryOutcome | None = None
    # The try's exit handlers have run too.
    is_done: bool = False

    # The host sends these.
    pid: int | None = None
    is_stopping: bool = False
    verdict: Verdict | None = None
    # The try's exit status, negative for a signal, is sent once all that the try started has gone too.
    status: int | None = None


def send(pipe: Connection, document: Document) -> None:
    attached = document.attached if isinstance(document, WithXComs) else []
    pipe.send_bytes(f"{len(attached)} {document.to_json()}".encode())
    for each in attached:
        pipe.send_bytes(each)


def receive(pipe: Connection, document_type: type[D]) -> D:
    count, _, text = pipe.recv_bytes().partition(b" ")
    document = document_type.model_validate(json.loads(text))
    if isinstance(document, WithXComs):
        document.attached = [pipe.recv_bytes() for _ in range(int(count))]
    return document


def send_descriptors(pipe: Connection, *descriptors: int) -> None:
    with _as_socket(pipe) as line:
        send_fds(line, [b"."], descriptors)


def receive_descriptors(pipe: Connection, count: int) -> list[int]:
    with _as_socket(pipe) as line:
        descriptors = recv_fds(line, 1, count)[1]
    if len(descriptors) < count:
        raise EOFError
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _as_socket(pipe: Connection) -> socket:
    line = socket(fileno=os.dup(pipe.fileno()))
    # A task's `socket.setdefaulttimeout` would make the pipe non-blocking for all who share it.
    line.setblocking(True)
    return line
