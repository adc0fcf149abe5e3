"""Operators that load, with their place in the DAG, and fail when they run."""

import os
import re
from collections.abc import Mapping
from typing import Any

from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.mapping import BASE_NAMES

NO_DOCKER = (
    "Lambda and Fargate have no Docker daemon. Run the image with the Amazon provider's EcsRunTaskOperator, "
    "or run the code itself on a Fargate queue. To use a daemon on another machine, require "
    "apache-airflow-providers-docker and give the daemon's address as docker_url."
)
_DOCKER_MODULE = "airflow.providers.docker.operators.docker"
# This matches each spelling of the address of a daemon on the worker's own machine.
_OWN_SOCKET = re.compile(r"(http\+)?unix:/+(var/)?run/docker\.sock")


class UnavailableOperator(BaseOperator):
    """Takes any arguments. The task still comes after those whose results are among them."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{name: value for name, value in kwargs.items() if name in BASE_NAMES})
        self.arguments = {name: value for name, value in kwargs.items() if name not in BASE_NAMES}
        self.template_fields = ("arguments",)
        vars(self).update(self.arguments | vars(self))


def unavailable_operator(name: str, message: str) -> type[BaseOperator]:
    return type(name, (UnavailableOperator,), {"cannot_run": f"{name} cannot run here. {message}"})


def why_no_daemon(kind: type, attributes: Mapping[str, Any]) -> str | None:
    """A Docker operator runs only if its `attributes`, or its arguments, name a daemon elsewhere."""
    if not any(base.__module__ == _DOCKER_MODULE for base in kind.__mro__):
        return None
    given = {**attributes.get("default_args", {}), **attributes}.get("docker_url")
    urls = given or os.environ.get("DOCKER_HOST") or []
    if all(_OWN_SOCKET.fullmatch(str(url)) for url in (urls if isinstance(urls, list) else [urls])):
        return f"{getattr(kind, 'custom_operator_name', None) or kind.__name__} cannot run here. {NO_DOCKER}"
    return None
