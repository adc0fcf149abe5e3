"""The Docker provider's operators run only if they name a daemon, since no worker has one."""

import os
import re
from collections.abc import Mapping
from typing import Any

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
