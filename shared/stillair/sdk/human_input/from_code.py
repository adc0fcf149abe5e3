"""`request_input()`: asking from within a task's own code, which is run again with the answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypedDict

from stillair.sdk.authoring.params import ParamsDict
from stillair.sdk.authoring.values import as_list
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import get_current_context
from stillair.sdk.human_input import requests
from stillair.sdk.human_input.operators import notify, raise_for
from stillair.sdk.human_input.requests import HITLUser, TaskAwaitingInput
from stillair.sdk.human_input.waiting import FROM_THE_START

if TYPE_CHECKING:
    from stillair.sdk.execution.callbacks import BaseNotifier
    from stillair.sdk.execution.context import Context


class InputResponse(TypedDict):
    chosen_options: list[str]
    params_input: dict[str, Any]
    responded_at: datetime
    responded_by_user: HITLUser | None
    timedout: bool


class AnswerLog:
    """This try's answers so far, and the key of the one that it was run again with."""

    def __init__(self, answers: dict[str, InputResponse], latest: str) -> None:
        self.answers = answers
        self.latest = latest
        self._taken: set[str] = set()

    def take(self, key: str) -> InputResponse | None:
        """The answer, or None if the question has yet to be asked."""
        if key in self._taken:
            raise ValueError(
                f"request_input() has asked {key!r} in this try already. Give each question its own key=."
            )
        if key in self.answers:
            self._taken.add(key)
        else:
            self.check_latest_read()
        return self.answers.get(key)

    def check_latest_read(self) -> None:
        """A task that does not repeat its last question would go on without the answer, or ask for ever."""
        if self.latest not in self._taken:
            raise RuntimeError(
                f"The task was run again with the answer to {self.latest!r}, and did not ask that again. "
                "If the subject changes from one time to the next, give request_input() a key=."
            )


# A team's test can set it, to answer its task's questions.
answer_log_var: ContextVar[AnswerLog | None] = ContextVar("answers", default=None)


def request_input(
    *,
    subject: str,
    options: list[str],
    body: str | None = None,
    defaults: str | list[str] | None = None,
    multiple: bool = False,
    params: Mapping[str, Any] | None = None,
    notifiers: Sequence[BaseNotifier] | BaseNotifier | None = None,
    assigned_users: HITLUser | list[HITLUser] | None = None,
    timeout: timedelta | None = None,
    key: str | None = None,
) -> InputResponse:
    """Stops the task. Once there is an answer the task runs again from its start, and this returns it."""
    key, log = subject if key is None else key, answer_log_var.get()
    if log and (answer := log.take(key)):
        requests.check_chosen(answer["chosen_options"], options)
        return answer
    defaults, form = [defaults] if isinstance(defaults, str) else defaults, ParamsDict(params)
    requests.check_offered(options)
    requests.check_param_names(form)
    requests.check_defaults(defaults, options, multiple)
    users = [assigned_users] if isinstance(assigned_users, dict) else assigned_users
    fields = {name: form.get_param(name) for name in form}
    requests.upsert_hitl_detail(None, options, subject, body, defaults, multiple, fields, users)
    notify(as_list(notifiers), get_current_context())
    kwargs = {"key": key, "earlier": [list(each) for each in log.answers.items()] if log else []}
    raise TaskAwaitingInput(method_name=FROM_THE_START, kwargs=kwargs, timeout=timeout)


def run_again(context: Context, event: Any, key: str, earlier: list[Any]) -> Any:
    if "error" in event:
        raise_for(event)
    log = AnswerLog(dict(earlier) | {key: event}, key)
    answer_log_var.set(log)
    result = finish(context["ti"].task.execute(context=context), context)
    log.check_latest_read()
    return result
