"""A `KubernetesPodOperator` or a `@task.kubernetes` as a container, if the DAG folder's settings say so.

The provider builds the pod, with its template and `pod_mutation_hook`. Its size is the larger of the request
and the limit. `do_xcom_push` needs `cmds`, `/bin/sh` and `base64`, and a user who can make /airflow/xcom. A
retry starts a new container, and `pod_name` and `pod_namespace` are not pushed. `dags check` sees only what a
mapped pod's instances share, and no pod that needs a rendered field, so the try finds those errors. A DAG
that is sent to the API keeps its cluster.
"""

import copy
import json
import logging
from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from stillair.engine.containers import ContainerSpec
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mixins import HasFunction
from stillair.sdk.containers import commands, pod_fields, returned_files
from stillair.sdk.containers.functions import run_function
from stillair.sdk.containers.launches import ContainerKind, Launch, Objection, unused_methods
from stillair.sdk.containers.pod_fields import ELSEWHERE, Fields
from stillair.sdk.containers.running import adapt
from stillair.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from stillair.sdk.execution.context import Context
from stillair.sdk.loading import folder

_PROVIDER = "airflow.providers.cncf.kubernetes"
_PLAIN_MODULES = (f"{_PROVIDER}.operators.pod", f"{_PROVIDER}.decorators.kubernetes")
_XCOM_FILE = "/airflow/xcom/return.json"
_CLUSTER_METHODS = (
    *(
        "execute_sync",
        "execute_async",
        "execute_complete",
        "trigger_reentry",
        "get_or_create_pod",
        "find_pod",
    ),
    *("await_pod_start", "await_pod_completion", "extract_xcom", "cleanup", "post_complete_action"),
    "process_pod_deletion",
)
_UNCALLED = {
    "callbacks": "callbacks",
    "log_formatter": "log_formatter",
    "_progress_callback": "progress_callback",
}


class _NoCluster:
    """Answers what building a pod asks of the provider's hook."""

    is_in_cluster = False

    def get_namespace(self) -> str:
        return "default"


class PodTasks(ContainerKind):
    memory_argument = "container_resources"
    login_advice = "A private image must be in ECR."

    def applies(self, kind: type, attributes: Mapping[str, Any]) -> bool:
        """The providers' other kinds, such as `EksPodOperator`, are for one cluster or are no plain pods."""
        modules = {base.__module__ for base in kind.__mro__ if base.__module__.startswith("airflow.")}
        return folder.current.settings.pods_on_fargate and modules <= set(_PLAIN_MODULES)

    def objections(self, task: BaseOperator) -> Iterator[Objection]:
        yield from unused_methods(task.operator_class, _CLUSTER_METHODS, ELSEWHERE)
        try:
            # A mapped task gives its operator with only what the instances share.
            built: Any = task.unmap({})
            pod = _pod_of(built, None)
        except Exception:
            # It may need rendered fields or mapped arguments. If not, the try raises the same in `launch`.
            return
        yield from pod_fields.objections_to(pod)
        for attribute, name in _UNCALLED.items():
            if getattr(built, attribute, None):
                yield Objection(name, "Nothing calls it. Remove it.", False)
        container = pod["spec"]["containers"][0]
        if not (isinstance(built, HasFunction) or container.get("command")):
            environment = pod_fields.environment_of(container)
            words = [pod_fields.expanded(word, environment) for word in container.get("args") or ()]
            variables = commands.secret_variables(environment, {})
            yield from commands.secret_objections("arguments", words, variables)
            if built.do_xcom_push:
                reason = f"A shell must send {_XCOM_FILE} back after the command. Give the command as cmds."
                yield Objection("do_xcom_push", reason)

    def launch(self, task: Any, context: Context) -> Launch:
        pod = _pod_of(task, context)
        # A team's own way of building the pod may have needed the context.
        if errors := [each.message for each in pod_fields.objections_to(pod) if each.is_error]:
            raise AirflowFailException(" ".join(errors))
        container = pod["spec"]["containers"][0]
        if not container.get("image"):
            raise AirflowFailException("The pod has no image. Give it one.")
        environment = pod_fields.environment_of(container)
        entrypoint, arguments = (
            [pod_fields.expanded(word, environment) for word in container.get(name) or ()]
            for name in ("command", "args")
        )
        vcpus, memory_mb = pod_fields.size_of(container)
        spec = ContainerSpec(
            image=container["image"],
            working_dir=container.get("workingDir"),
            user=pod_fields.user_of(pod["spec"]),
            has_tty=bool(container.get("tty")),
            vcpus=vcpus,
            memory_mb=memory_mb,
            architecture=pod_fields.architecture_of(pod["spec"]),
        )
        launch = Launch(
            spec,
            environment,
            skipped_codes=task.skip_on_exit_code or (),
            shows_output=task.get_logs,
            deadline_seconds=pod["spec"].get("activeDeadlineSeconds"),
        )
        if isinstance(task, HasFunction):
            library = "dill" if getattr(task, "use_dill", False) else "pickle"
            commands.set_words(spec, run_function(launch, task, "python", library), [])
            return launch
        commands.set_words(spec, entrypoint or None, arguments)
        if task.do_xcom_push:
            returned_files.send_back(spec, _XCOM_FILE, makes_folder=True)
            launch.result, launch.read_file = "file", _json_in
        return launch

    def ended_badly(self, message: str, is_skip: bool, lines: list[str]) -> Exception:
        return (AirflowSkipException if is_skip else AirflowException)(message)


def _pod_of(task: Any, context: Context | None) -> Fields:
    """The provider builds it, so a pod template, a subclass and `pod_mutation_hook` all have their say."""
    builder = copy.copy(task)
    vars(builder).update(
        hook=_NoCluster(),
        env_vars=copy.copy(task.env_vars),
        labels=copy.copy(task.labels),
        full_pod_spec=copy.deepcopy(task.full_pod_spec),
        do_xcom_push=False,
    )
    # The provider would log that it builds a pod, at each look.
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    try:
        built = builder.build_pod_request_obj(context)
    finally:
        logging.disable(before)
    pod: Fields = import_module(f"{_PROVIDER}.pod_generator").PodGenerator.serialize_pod(built)
    return pod


def _json_in(content: bytes) -> Any:
    try:
        return json.loads(content) if content.strip() else None
    except ValueError as error:
        raise AirflowException(f"The container's {_XCOM_FILE} is not JSON: {error}.") from None


def adapt_operators(module: ModuleType) -> None:
    adapt(module.KubernetesPodOperator, PodTasks())


def adapt_decorators(module: ModuleType) -> None:
    adapt(module._KubernetesDecoratedOperator, PodTasks())
