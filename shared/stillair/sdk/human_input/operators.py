"""The operators that ask a person, and go on with the answer."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn, Unpack
from urllib.parse import quote, urlencode, urlsplit

from stillair.engine.human_input import quoted
from stillair.errors import DefinitionError
from stillair.links import console_page
from stillair.names import CONSOLE_URL_VARIABLE
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.values import as_list, optional_duration
from stillair.sdk.configuration import conf
from stillair.sdk.execution.calls import finish
from stillair.sdk.human_input import requests
from stillair.sdk.human_input.requests import (
    HITLRejectException,
    HITLTimeoutError,
    HITLTriggerEventError,
    HITLUser,
    TaskAwaitingInput,
)
from stillair.sdk.operators.branching import BranchMixIn, SkipMixin
from stillair.sdk.timezone import utcnow

if TYPE_CHECKING:
    from stillair.sdk.execution.callbacks import BaseNotifier
    from stillair.sdk.execution.context import Context
    from stillair.sdk.execution.instance import TaskInstance
    from stillair.sdk.typed import keywords

RESULT_KEYS = ("chosen_options", "params_input", "responded_at", "responded_by_user")


def raise_for(event: Mapping[str, Any]) -> NoReturn:
    raise (HITLTimeoutError if event.get("error_type") == "timeout" else HITLTriggerEventError)(event)


def notify(notifiers: Sequence[BaseNotifier], context: Context) -> None:
    for notifier in notifiers:
        finish(notifier(context), context)


class HITLOperator(BaseOperator):
    """Offers `options`, and a form of its own `params`. The result is the answer.

    That has `chosen_options`, `params_input`, `responded_at` and `responded_by_user`. The user's `id` is the
    caller's ARN, or the `sub` of someone who signed in. A param with no default must be answered. One that is
    left out takes its default, which the run's conf overrides. With no `response_timeout`,
    `execution_timeout` ends the wait. In a paused DAG, an answer is kept until it is unpaused.

    `assigned_users` cannot name a group, and outside IAM Identity Center whoever assumes a role chooses the
    session's name. `notifiers` are called once, after the request is stored, and one that raises fails the
    try. `generate_link_to_ui` leads to the stack's own console if it hosts one, and otherwise to
    `api.base_url`: with `http://127.0.0.1:8080` there, it opens the reader's `stillair ui`.

    Known secrets are masked in `subject`, `body` and the params' descriptions and defaults, but not in
    options or schemas. A param with a sensitive name is shown as `***`, and stored as it was given.

    A subclass can override `execute_complete`. Any operator can call `upsert_hitl_detail`, and then raise
    `TaskAwaitingInput` or defer on `HITLTrigger`. Other tasks see it as `up_for_reschedule` meanwhile.
    """

    template_fields: Sequence[str] = ("subject", "body")

    def __init__(
        self,
        *,
        subject: str,
        options: list[str],
        body: str | None = None,
        defaults: str | list[str] | None = None,
        multiple: bool = False,
        params: Mapping[str, Any] | None = None,
        notifiers: Sequence[BaseNotifier] | BaseNotifier | None = None,
        assigned_users: HITLUser | list[HITLUser] | None = None,
        response_timeout: timedelta | None = None,
        **kwargs: Unpack[keywords.ForHITLOperator],
    ) -> None:
        super().__init__(params=params, **kwargs)
        self._own_params = set(self.params.filter_params_by_source(self.params, "task"))
        for name in set(self.params) - self._own_params:
            del self.params[name]
        if self.execution_timeout and not response_timeout:
            # Older providers took `execution_timeout` as the time to wait for an answer.
            response_timeout, self.execution_timeout = self.execution_timeout, None
        self.response_timeout = optional_duration("response_timeout", response_timeout)
        self.subject = subject
        self.body = body
        self.options = options
        self.defaults = [defaults] if isinstance(defaults, str) else defaults
        self.multiple = multiple
        self.notifiers: Sequence[BaseNotifier] = as_list(notifiers)
        self.assigned_users = [assigned_users] if isinstance(assigned_users, dict) else assigned_users
        self.hitl_summary_extra: dict[str, Any] = {}
        self.validate_options()
        self.validate_params()
        self.validate_defaults()

    @property
    def serialized_params(self) -> dict[str, dict[str, Any]]:
        names = self.params_to_ask_for()
        return {name: self.params.get_param(name).serialize() | {"source": "task"} for name in names}

    @property
    def hitl_summary(self) -> dict[str, Any]:
        names = "subject", "body", "options", "defaults", "multiple", "assigned_users"
        asked = {name: getattr(self, name) for name in names}
        return {**asked, "serialized_params": self.serialized_params or None, **self.hitl_summary_extra}

    def params_to_ask_for(self) -> list[str]:
        """A mapped instance is given the DAG's params as well, which are no part of its form."""
        of_dag = self.dag.params if self.has_dag() else ()
        return [name for name in self.params if name in self._own_params or name not in of_dag]

    def validate_options(self) -> None:
        requests.check_offered(self.options)

    def validate_params(self) -> None:
        requests.check_param_names(self.params)

    def validate_defaults(self) -> None:
        requests.check_defaults(self.defaults, self.options, self.multiple)

    def validate_chosen_options(self, chosen_options: list[str]) -> None:
        requests.check_chosen(chosen_options, self.options)

    def validate_params_input(self, params_input: Mapping[str, Any]) -> None:
        """The answer's values also become those of `self.params`."""
        names = self.params_to_ask_for()
        if names and params_input and params_input.keys() != set(names):
            raise ValueError(
                f"The answer has the params {quoted(params_input)}, and the task has {quoted(names)}."
            )
        for name, value in params_input.items():
            self.params[name] = value
            self.params.get_param(name).resolve(value)

    def execute(self, context: Context) -> Any:
        timeout = self.response_timeout
        self.hitl_summary_extra["timeout_datetime"] = (utcnow() + timeout).isoformat() if timeout else None
        requests.upsert_hitl_detail(
            None,
            self.options,
            self.subject,
            self.body,
            self.defaults,
            self.multiple,
            self.serialized_params,
            self.assigned_users,
        )
        notify(self.notifiers, context)
        raise TaskAwaitingInput(method_name="execute_complete", timeout=timeout)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        if "error" in event:
            self.hitl_summary_extra["error_type"] = event["error_type"]
            self.process_trigger_event_error(event)
        result = {name: event[name] for name in RESULT_KEYS}
        result["params_input"] = result["params_input"] or {}
        self.validate_chosen_options(result["chosen_options"])
        self.validate_params_input(result["params_input"])
        self.hitl_summary_extra |= result | {"responded_at": result["responded_at"].isoformat()}
        return result

    def process_trigger_event_error(self, event: dict[str, Any]) -> None:
        raise_for(event)

    def generate_link_to_ui(
        self,
        *,
        task_instance: TaskInstance,
        base_url: str | None = None,
        options: str | list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        """The request's address, with `options` and `params_input` filled in.

        It is in the stack's console, unless there is none or `base_url` is another. Then it is Airflow's.
        """
        chosen, values, ti = as_list(options), params_input or {}, task_instance
        requests.check_chosen(chosen, self.options)
        if unknown := [name for name in values if name not in self.params_to_ask_for()]:
            known = quoted(self.params_to_ask_for()) or "none"
            raise ValueError(f"The param {quoted(unknown)} is not among the task's: {known}.")
        console = os.environ.get(CONSOLE_URL_VARIABLE)
        if console and (base_url or console).rstrip("/") == console:
            task: dict[str, Any] = {"run_id": ti.run_id, "task_id": ti.task_id, "map_index": ti.map_index}
            answer = {"chosen_options": chosen, "params_input": values}
            text = json.dumps(answer, separators=(",", ":"), default=str) if chosen or values else None
            return console_page(console, ti.dag_id, **task, answer=text)
        if not (base_url := base_url or conf.get("api", "base_url", fallback=None)):
            raise ValueError(
                "The link needs a base URL. Give base_url=, or set base_url under [dags.config.api] "
                "in stillair.toml."
            )
        query: dict[str, Any] = {requests.OPTIONS_IN_A_LINK: chosen} if chosen else {}
        query |= values | {"map_index": ti.map_index}
        dag_id, run_id, task_id = (quote(each, safe=":+~") for each in (ti.dag_id, ti.run_id, ti.task_id))
        path = f"/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/required_actions"
        return urlsplit(base_url)._replace(path=path, query=urlencode(query), fragment="").geturl()

    @staticmethod
    def generate_link_to_ui_from_context(
        *,
        context: Context,
        base_url: str | None = None,
        options: list[str] | None = None,
        params_input: dict[str, Any] | None = None,
    ) -> str:
        task = context["task"]
        if not isinstance(task, HITLOperator):
            raise ValueError(
                f"The task {task.task_id!r} is no HITLOperator, so it has no request to link to."
            )
        return task.generate_link_to_ui(
            task_instance=context["task_instance"],
            base_url=base_url,
            options=options,
            params_input=params_input,
        )


class ApprovalOperator(HITLOperator, SkipMixin):
    """A rejection skips the tasks that follow directly, or else all that is downstream.

    `ignore_downstream_trigger_rules` chooses the second. With `fail_on_reject`, the try fails instead.
    """

    APPROVE, REJECT = "Approve", "Reject"
    FIXED_ARGS = ["options", "multiple"]
    inherits_from_skipmixin = True

    def __init__(
        self,
        *,
        ignore_downstream_trigger_rules: bool = False,
        fail_on_reject: bool = False,
        **kwargs: Unpack[keywords.ForApprovalOperator],
    ) -> None:
        if fixed := [name for name in self.FIXED_ARGS if name in kwargs]:
            raise DefinitionError(
                f"{type(self).__name__} takes no {fixed[0]}: it offers Approve and Reject. Use HITLOperator."
            )
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules
        self.fail_on_reject = fail_on_reject
        self.hitl_summary_extra |= {
            "ignore_downstream_trigger_rules": ignore_downstream_trigger_rules,
            "fail_on_reject": fail_on_reject,
        }

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        result = super().execute_complete(context=context, event=event)
        self.hitl_summary_extra["approved"] = is_approved = result["chosen_options"][0] == self.APPROVE
        if is_approved:
            return result
        if self.fail_on_reject:
            user = result["responded_by_user"]
            by = f"by {user['name']}" if user else "by default, as nobody answered in time"
            raise HITLRejectException(f"Task {self.task_id} was rejected {by}.")
        skips_all = self.ignore_downstream_trigger_rules
        self.skip(ti=context["ti"], tasks=self.get_flat_relatives() if skips_all else self.downstream_list)
        return result


class HITLBranchOperator(HITLOperator, BranchMixIn):
    """An option is the id of the task to follow, unless `options_mapping` gives that."""

    inherits_from_skipmixin = True

    def __init__(
        self,
        *,
        options_mapping: dict[str, str] | None = None,
        **kwargs: Unpack[keywords.ForHITLBranchOperator],
    ) -> None:
        super().__init__(**kwargs)
        self.options_mapping = options_mapping or {}
        self.validate_options_mapping()
        self.hitl_summary_extra["options_mapping"] = self.options_mapping

    def validate_options_mapping(self) -> None:
        for option, target in self.options_mapping.items():
            if option not in self.options:
                raise DefinitionError(
                    f"options_mapping has {option!r}, which is not among the options {quoted(self.options)}."
                )
            if not isinstance(target, str):
                raise DefinitionError(f"options_mapping leads from {option!r} to {target!r}. Give a task id.")

    def execute_complete(self, context: Context, event: dict[str, Any]) -> Any:
        chosen = super().execute_complete(context=context, event=event)["chosen_options"]
        branches = [self.options_mapping.get(option, option) for option in chosen]
        self.hitl_summary_extra["branches_to_execute"] = branches
        return self.do_branch(context=context, branches_to_execute=branches)


class HITLEntryOperator(HITLOperator):
    """Asks for values in a form. Unless options are given, the only one is OK, which is the default."""

    OK = "OK"

    def __init__(self, **kwargs: Unpack[keywords.ForHITLEntryOperator]) -> None:
        implied: dict[str, Any] = {} if "options" in kwargs else {"options": [self.OK], "defaults": [self.OK]}
        super().__init__(**implied | dict[str, Any](kwargs))
