"""Reading a `DockerOperator`'s arguments, and which of them Fargate cannot honour.

The rest are honoured, as `working_dir`, `user`, `labels`, `tty`, `xcom_all` and `skip_on_exit_code` are, or
make no difference: `container_name`, `host_tmp_dir`, `log_opts_*`, `api_version`, `timeout` and `tls_*`.
"""

import ast
import math
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from stillair.sdk.authoring.values import as_list
from stillair.sdk.containers.launches import Objection, size_objections

ELSEWHERE = "or give the address of a daemon on another machine as docker_url."
_OWN_HOSTS = ("localhost", "127.0.0.1", "0.0.0.0", "[::1]", "172.17.0.1", "host.docker.internal", "")
# A Compose service that passes its machine's socket on, or has a daemon in it, is named with these words.
_COMPOSE_WORDS = {"airflow", "daemon", "dind", "docker", "in", "podman", "proxy", "socat", "sock", "socket"}
_BYTES = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}
_READ = {"cpus", "mem_limit", "network_mode", "ipc_mode"}

_NO_HOST = f"The container shares no folder with any machine. Use the image or S3 for its files, {ELSEWHERE}"
# Any value but an empty one is refused.
REFUSED = {
    "volumes": _NO_HOST,
    "privileged": f"Fargate has no privileged mode. Remove it, {ELSEWHERE}",
    "cap_add": f"The container gets no added capabilities. Remove it, {ELSEWHERE}",
    "device_requests": f"Fargate has no GPUs or other devices. Remove it, {ELSEWHERE}",
    "extra_hosts": f"The container's hosts file is fixed. Use names that the VPC resolves, {ELSEWHERE}",
    "port_bindings": f"The container has no host whose ports it could take. Remove it, {ELSEWHERE}",
}
IGNORED = {
    "dns": "The container uses its VPC's resolver. Remove it.",
    "dns_search": "The container uses its VPC's search domains. Remove it, and give names in full.",
    "hostname": "ECS names the container's host. Remove it.",
    "shm_size": "Fargate sets the size of /dev/shm. Remove it.",
    "ulimits": "The container has Fargate's own limits. Remove it.",
}


def daemon_elsewhere(given: Mapping[str, Any]) -> bool:
    urls = as_list(given.get("docker_url") or os.environ.get("DOCKER_HOST") or [])
    return not all(_is_own_machine(str(url)) for url in urls)


def _is_own_machine(url: str) -> bool:
    """Such an address meant the machine that Airflow ran on, and no worker has a daemon."""
    scheme, _, rest = url.strip().lower().rpartition("://")
    if scheme in ("unix", "http+unix", "npipe") or rest.startswith(("/", "unix:")):
        return True
    host = re.sub(r"(:\d+)?(/.*)?$", "", rest, count=1)
    return scheme != "ssh" and (host in _OWN_HOSTS or set(re.split("[-_]", host)) <= _COMPOSE_WORDS)


def words_of(value: object) -> list[str]:
    """A command or an entrypoint is a list, the text of a list, or text that is split as a shell would."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            raise ValueError("It begins with [ and is not a Python list") from None
    return list(map(str, value)) if isinstance(value, list | tuple) else shlex.split(str(value))


def vcpus_of(cpus: Any) -> float | None:
    """In Docker this is a weight, so the default of 1 asks for no size."""
    if cpus is not None and not (isinstance(cpus, int | float) and 0 <= cpus < math.inf):
        raise ValueError("Give a number, such as 2")
    return None if cpus in (None, 0, 1) else float(cpus)


def megabytes_of(limit: Any) -> int | None:
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?(?:e\+?\d\d?)?) *([kmg]?)b?", str(limit or 0).lower())):
        raise ValueError("Give a number of bytes, or text such as '512m' or '4g'")
    return math.ceil(float(size[1]) * _BYTES[size[2]] / 2**20) or None


def objections_to(given: Mapping[str, Any], template_fields: Iterable[str]) -> Iterator[Objection]:
    # A subclass may make templates of these. They are judged once they are rendered.
    later = {name for name in _READ.intersection(template_fields) if "{" in str(given.get(name))}
    given = {name: value for name, value in given.items() if name not in later}
    yield from (Objection(name, reason) for name, reason in REFUSED.items() if given.get(name))
    yield from (Objection(name, reason, False) for name, reason in IGNORED.items() if given.get(name))
    yield from _mount_objections(given)
    yield from _sharing_objections(given)
    try:
        yield from size_objections("cpus", vcpus_of(given.get("cpus")), None)
    except ValueError as error:
        yield Objection("cpus", f"{error}.")
    try:
        yield from size_objections("mem_limit", None, megabytes_of(given.get("mem_limit")))
    except ValueError as error:
        yield Objection("mem_limit", f"{error}.")


def _mount_objections(given: Mapping[str, Any]) -> Iterator[Objection]:
    types = set()
    for mount in as_list(given.get("mounts") or []):
        kind = None
        with suppress(AttributeError):
            kind = mount.get("Type") or mount.get("type")
        types.add(kind)
    if types == {"tmpfs"}:
        yield Objection("mounts", "No tmpfs is mounted, so its files go to the container's disk.", False)
    elif types:
        yield Objection("mounts", _NO_HOST)
    if given.get("mount_tmp_dir", True) and given.get("tmp_dir", "/tmp") not in ("/tmp/airflow", "/tmp"):
        yield Objection("tmp_dir", "The folder is not made, and AIRFLOW_TMP_DIR is /tmp. Remove it.", False)


def _sharing_objections(given: Mapping[str, Any]) -> Iterator[Objection]:
    network, ipc = (str(given.get(name) or "") for name in ("network_mode", "ipc_mode"))
    own_network = "The container has an address of its own in its Fargate queue's network"
    if network in ("host", "none") or network.startswith("container:"):
        yield Objection(
            "network_mode", f"{own_network}, so {network!r} is impossible. Remove it, {ELSEWHERE}"
        )
    elif network not in ("", "bridge", "default"):
        reason = f"{own_network}, where the names of {network!r} do not resolve. Remove it."
        yield Objection("network_mode", reason, False)
    if ipc not in ("", "private", "shareable"):
        yield Objection("ipc_mode", f"The container shares memory with nothing else. Remove it, {ELSEWHERE}")
