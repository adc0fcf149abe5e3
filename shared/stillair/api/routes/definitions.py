"""DAGs without a repository: documents in YAML or JSON, each under a name."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from aws_lambda_powertools.event_handler import Request, Response
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from stillair.api.routing import OWN, Routes, ThisCall
from stillair.api.shapes import PAGE_DEFAULT, Limit, Offset, Reply, page
from stillair.folders.reports import Problem
from stillair.operations.filling import filled
from stillair.operations.publishing import definitions
from stillair.operations.publishing.definitions import (
    Definition,
    RefusedDocumentError,
    Sending,
    State,
    send_definition,
)
from stillair.operations.publishing.sources import SOURCE_PREFIX
from stillair.secrets.masking import masked

routes = Routes(OWN, "Definition")

Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=100)]
DOCUMENT = {
    "required": True,
    "description": "The DAGs by id, as in a DAG folder's YAML or JSON file.",
    "content": {
        "application/json": {"schema": {"type": "object"}},
        "application/yaml": {"schema": {"type": "object"}},
    },
}


class DefinitionProblem(Reply):
    line: int | None
    field: str | None
    dag_id: str | None
    message: str


class DefinedDag(Reply):
    dag_id: str
    version: int
    is_paused: bool


class DefinitionSummary(Reply):
    """`state`, `sent_at`, `sent_by`, `errors` and `warnings` are of what was last sent."""

    name: str
    source: str
    state: State
    sent_at: datetime | None
    sent_by: str | None
    dags: list[DefinedDag]
    errors: list[DefinitionProblem]
    warnings: list[DefinitionProblem]

    @classmethod
    def of(cls, definition: Definition, **more: Any) -> Self:
        latest = definition.latest
        return cls(
            name=definition.name,
            source=SOURCE_PREFIX + definition.name,
            state=definition.state,
            sent_at=latest.sent_at if latest else None,
            sent_by=latest.sent_by if latest else None,
            dags=[filled(DefinedDag, head, version=head.version.number) for head in definition.heads],
            errors=_problems(definition.errors),
            warnings=_problems(latest.warnings if latest else []),
            **more,
        )


class DefinitionDetails(DefinitionSummary):
    """`document` is the text that is in force, with `***` for its secrets."""

    document: str | None


class DefinitionCollection(Reply):
    definitions: list[DefinitionSummary]
    total_entries: int


class DefinitionChange(Reply):
    dag_id: str
    status: Literal["added", "changed", "unchanged", "removed"]


class DefinitionOutcome(Reply):
    name: str
    state: Literal["pending", "accepted"]
    dry_run: bool
    changes: list[DefinitionChange]
    warnings: list[DefinitionProblem]


REPLIES = {
    status: {"description": description, "content": {"application/json": {"model": DefinitionOutcome}}}
    for status, description in {200: "The document is accepted", 202: "No worker has loaded it yet"}.items()
}


@routes.get("/definitions")
def get_definitions(call: ThisCall, limit: Limit = PAGE_DEFAULT, offset: Offset = 0) -> DefinitionCollection:
    """List the documents that have been sent"""
    found = definitions.list_definitions(call.store)
    shown = [DefinitionSummary.of(each) for each in page(found, limit, offset)]
    return DefinitionCollection(definitions=shown, total_entries=len(found))


@routes.get("/definitions/<name>")
def get_definition(call: ThisCall, name: Name) -> DefinitionDetails:
    """A document, its DAGs, and what became of the last one sent"""
    found = definitions.read_definition(call.store, name)
    return DefinitionDetails.of(found, document=definitions.document_of(call.store, found))


@routes.put("/definitions/<name>", raw_body=DOCUMENT, responses=REPLIES)
def put_definition(
    call: ThisCall, request: Request, name: Name, dry_run: Annotated[bool, Query()] = False
) -> Response[DefinitionOutcome]:
    """Put a document's DAGs in force

    Either all of them are taken, or none is. A DAG that the document no longer has is removed. The reply is a
    202 if no worker has loaded it in time: the stack goes on, and a GET gives the outcome. Repeat a dry run
    instead.
    """
    is_json = "json" in request.headers.get("content-type", "").lower()
    sending = Sending(name, (request.body or "").encode(), is_json, dry_run, call.user)
    try:
        found = send_definition(call.store, sending, call.seconds_left)
    except RefusedDocumentError as refusal:
        raise RequestValidationError([_fault(problem) for problem in refusal.problems]) from None
    call.facts["changes"] = dict(found.changes)
    outcome = DefinitionOutcome(
        name=name,
        state="pending" if found.state == "pending" else "accepted",
        dry_run=dry_run,
        changes=[
            DefinitionChange.model_validate({"dag_id": dag_id, "status": status})
            for dag_id, status in sorted(found.changes.items())
        ],
        warnings=_problems(found.warnings),
    )
    return Response(202 if found.state == "pending" else 200, "application/json", outcome)


@routes.delete("/definitions/<name>")
def delete_definition(call: ThisCall, name: Name) -> None:
    """Remove a document's DAGs

    The DAGs start no more runs, and keep their history.
    """
    call.facts["removed"] = list(definitions.delete_definition(call.store, name))


def _problems(problems: list[Problem]) -> list[DefinitionProblem]:
    return [filled(DefinitionProblem, each, message=masked(each.message)) for each in problems]


def _fault(problem: Problem) -> dict[str, Any]:
    field = problem.field or problem.dag_id
    message = masked(problem.message).removeprefix(f"{field}: ")
    return {
        "loc": ["body", field] if field else ["body"],
        "msg": f"Line {problem.line}: {message}" if problem.line else message,
        "type": "value_error",
    }
