"""A request for input: checking and storing it, reading its answer, and what a wait for one raises."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict

from pydantic import ValidationError

from stillair.engine.human_input import Exchange, InputQuestion, quoted
from stillair.errors import DefinitionError, StillairError
from stillair.sdk.authoring.params import Param
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowException
from stillair.sdk.execution.context import get_current_context
from stillair.secrets.masking import MASK, URI_PASSWORD, Masker, secrets_in

if TYPE_CHECKING:
    from stillair.sdk.execution.instance import TaskInstance

# In a link to the request, this query parameter holds the options that are chosen already.
OPTIONS_IN_A_LINK = "_options"


class HITLUser(TypedDict):
    id: str
    name: str


class HITLTriggerEventSuccessPayload(TypedDict, total=False):
    chosen_options: list[str]
    params_input: dict[str, Any]
    responded_by_user: HITLUser | None
    responded_at: datetime
    timedout: bool


class HITLTriggerEventFailurePayload(TypedDict):
    error: str
    error_type: str


def upsert_hitl_detail(
    ti_id: object,
    options: list[str],
    subject: str,
    body: str | None = None,
    defaults: list[str] | None = None,
    multiple: bool = False,
    params: Mapping[str, Any] | None = None,
    assigned_users: Sequence[HITLUser] | None = None,
) -> None:
    """Store the request. People read it, so the secrets in it are masked."""
    try:
        question = InputQuestion(
            subject=subject,
            options=options,
            body=body,
            defaults=defaults,
            multiple=multiple,
            params={name: as_param(each).to_serialized(name) for name, each in (params or {}).items()},
            assigned_users=assigned_users or [],
        )
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise DefinitionError(f"The request for input cannot be made. {place}: {fault['msg']}.") from None
    ti = _own_instance(ti_id)
    _mask(question, [get_current_context().get("params"), ti.request.conf, question.default_params])
    ti.services.ask_for_input(question)


def get_hitl_detail_content_detail(ti_id: object) -> SimpleNamespace:
    answer = exchange_of(_own_instance(ti_id)).answer
    answer = answer if answer and answer.chosen_options else None
    return SimpleNamespace(
        response_received=answer is not None,
        responded_by_user=answer and answer.user,
        responded_at=answer and answer.at,
        chosen_options=answer and answer.chosen_options,
        params_input=answer.params_input if answer else {},
    )


def update_hitl_detail_response(
    ti_id: object, chosen_options: list[str], params_input: dict[str, Any]
) -> NoReturn:
    raise StillairError(
        "Task code cannot answer a request for input. Give the request `defaults` and a timeout, "
        "or answer it with `stillair hitl answer`."
    )


def exchange_of(ti: TaskInstance) -> Exchange:
    if (exchange := ti.services.input_exchange()) is None:
        raise StillairError(
            "The task waits for input and has asked for none. Call upsert_hitl_detail() first."
        )
    return exchange


def event_of(exchange: Exchange) -> dict[str, Any] | None:
    """What the task's method is called with, once there is an answer or the time has run out."""
    if (answer := exchange.answer) is None:
        return None
    if not answer.chosen_options:
        error = f"Nobody answered {exchange.question.subject!r} in time, and the request has no defaults."
        return {"error": error, "error_type": "timeout"}
    return {
        "chosen_options": answer.chosen_options,
        "params_input": answer.params_input,
        "responded_at": answer.at,
        "responded_by_user": answer.user and {"id": answer.user.id, "name": answer.user.name},
        "timedout": answer.user is None,
    }


def check_offered(options: Sequence[str]) -> None:
    if not options or isinstance(options, str):
        raise DefinitionError(f"options is {options!r}. Give a list of at least one option.")


def check_param_names(params: Mapping[str, Any]) -> None:
    if OPTIONS_IN_A_LINK in params:
        raise DefinitionError(f"A request cannot have a param called {OPTIONS_IN_A_LINK!r}. Rename it.")


def check_defaults(defaults: Sequence[str] | None, options: Sequence[str], multiple: bool) -> None:
    if unknown := [each for each in defaults or () if each not in options]:
        raise DefinitionError(f"The default {quoted(unknown)} is not among the options {quoted(options)}.")
    if len(defaults or ()) > 1 and not multiple:
        raise DefinitionError("Several defaults are given. Give one, or set multiple=True.")


def check_chosen(chosen_options: Sequence[str], options: Sequence[str]) -> None:
    if unknown := [each for each in chosen_options if each not in options]:
        raise ValueError(f"The option {quoted(unknown)} is not among the task's: {quoted(options)}.")


def as_param(given: Any) -> Param:
    """Takes a Param, a serialized Param or a plain value."""
    if isinstance(given, dict) and given.keys() >= {"value", "description", "schema"}:
        return Param(given["value"], given["description"], schema=given["schema"])
    return given if isinstance(given, Param) else Param(given)


def _mask(question: InputQuestion, given: object) -> None:
    """Hides known secrets, and those under sensitive names in `given`. A link keeps its query, to work."""
    masker = Masker()
    for secret in (*secrets.installed.reported, *secrets_in(given, is_secret=False)):
        masker.add(secret)

    def hidden(text: str) -> str:
        return masker.mask(URI_PASSWORD.sub(rf"\1{MASK}", text))

    question.subject, question.body = hidden(question.subject), question.body and hidden(question.body)
    for param in question.params.values():
        param.description = param.description and hidden(param.description)
    shown = {name: masker.mask_json(value) for name, value in question.default_params.items()}
    question.masked_defaults = {
        name: shown[name] for name, value in question.default_params.items() if shown[name] != value
    }


def _own_instance(ti_id: object) -> TaskInstance:
    ti: TaskInstance = get_current_context()["ti"]
    if ti_id is not None and str(ti_id) != str(ti.id):
        raise StillairError("A task reaches only its own request for input. Give ti_id=context['ti'].id.")
    return ti


class TaskAwaitingInput(BaseException):
    """Frees the worker. The task's method is called once its request is answered or has timed out."""

    def __init__(
        self,
        *,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.method_name = method_name
        self.kwargs = kwargs
        self.timeout = timeout


class HITLTriggerEventError(Exception):
    """The wait ended with no answer that the task can use. The argument is the event."""

    def __str__(self) -> str:
        event = self.args[0] if self.args else None
        return str(event["error"]) if isinstance(event, dict) and "error" in event else super().__str__()


class HITLTimeoutError(HITLTriggerEventError):
    """Nobody answered in time, and the request has no defaults."""


class HITLRejectException(AirflowException):
    """An `ApprovalOperator` with `fail_on_reject` was rejected."""
