"""What the supervisor and its host process say to each other, as JSON over a pipe."""

import json
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from stillair.documents import Document
from stillair.engine.evaluation import Question, TimetableQuestion
from stillair.engine.tries import CallbackRequest, TryOutcome, TryRequest

D = TypeVar("D", bound=Document)

# The supervisor answers these itself. Every other call is a method of `TaskServices`.
REST = "rest"
MASK = "mask"
RENDERED = "rendered"


class Assignment(Document):
    """One try of a task, a callback or, with neither, questions for the DAG's own mappers or timetable."""

    dag_id: str
    request: TryRequest | None = None
    callback: CallbackRequest | None = None
    executes: bool = True
    questions: list[Question] = []
    timetable: TimetableQuestion | None = None
    # Set if the file has given other tasks or edges here than the run's version has.
    difference: str | None = None


class Call(Document):
    method: str
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    wants_reply: bool = True


class Reply(Document):
    value: Any = None
    error: str | None = None


class Loaded(Document):
    """What a host's file came to."""

    # By DAG id: see `engine/graph.py`.
    shapes: dict[str, str] = {}
    read_secrets: bool = False


class Notice(Document):
    """From the host or its child. With no field set, or only `loaded`, the host awaits an assignment."""

    child_pid: int | None = None
    call: Call | None = None
    outcome: TryOutcome | None = None
    loaded: Loaded | None = None


def send(pipe: Connection, document: Document) -> None:
    pipe.send_bytes(document.to_json().encode())


def receive(pipe: Connection, document_type: type[D]) -> D:
    return document_type.model_validate(json.loads(pipe.recv_bytes()))
