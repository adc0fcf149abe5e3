"""Operators that load, with their place in the DAG, and fail when they run."""

import os
import re
from collections.abc import Mapping
from typing import Any

from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mapping import BASE_NAMES


class UnavailableOperator(BaseOperator):
    """Takes any arguments. One that is a task's result still puts this task after that one."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{name: value for name, value in kwargs.items() if name in BASE_NAMES})
        self.arguments = {name: value for name, value in kwargs.items() if name not in BASE_NAMES}
        self.template_fields = ("arguments",)
        vars(self).update(self.arguments | vars(self))


def unavailable_operator(name: str, message: str) -> type[BaseOperator]:
    return type(name, (UnavailableOperator,), {"cannot_run": f"{name} cannot run here. {message}"})


NO_DOCKER = (
    "Lambda and Fargate have no Docker daemon. Run the image with the Amazon provider's EcsRunTaskOperator, "
    "or run the code itself on a Fargate queue. To use a daemon on another machine, require "
    "apache-airflow-providers-docker and give the daemon's address as docker_url."
)
_MODULE = "airflow.providers.docker.operators.docker"
# Where the daemon of the machine itself would be, however its address is spelled.
_OWN_SOCKET = re.compile(r"(http\+)?unix:/+(var/)?run/docker\.sock")


def why_no_daemon(kind: type, attributes: Mapping[str, Any]) -> str | None:
    """`attributes` are an operator's, or the arguments that it will be given."""
    if not any(base.__module__ == _MODULE for base in kind.__mro__):
        return None
    given = {**attributes.get("default_args", {}), **attributes}.get("docker_url")
    urls = given or os.environ.get("DOCKER_HOST") or []
    if all(_OWN_SOCKET.fullmatch(str(url)) for url in (urls if isinstance(urls, list) else [urls])):
        return f"{getattr(kind, 'custom_operator_name', None) or kind.__name__} cannot run here. {NO_DOCKER}"
    return None
