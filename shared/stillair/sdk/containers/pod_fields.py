"""Reading a pod, as Kubernetes's API would get it, and which of its fields Fargate cannot honour.

`image`, `cmds`, `arguments`, `env_vars` with values, `workingDir`, `runAsUser` with `runAsGroup`,
`active_deadline_seconds` and the node selector `kubernetes.io/arch` are honoured, and `$(NAME)` is replaced.
The cluster's connection, `namespace`, `name`, `labels`, `image_pull_policy`, `on_finish_action` and the
start-up timeouts make no difference. Any other field, such as `service_account_name`, is an objection.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from stillair.sdk.containers.launches import Objection, size_objections

Fields = Mapping[str, Any]

ELSEWHERE = "or turn off pods_on_fargate under [dags] in stillair.toml."
_ARCHITECTURE = "kubernetes.io/arch"
_ARCHITECTURES: dict[str, Literal["x86_64", "arm64"]] = {"amd64": "x86_64", "arm64": "arm64"}
_FACTORS = {"": 1, "m": 1e-3}
_FACTORS |= {unit: 1000**power for power, unit in enumerate("kMGT", 1)}
_FACTORS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGT", 1)}

# These are honoured, or make no difference, or have a function below.
_KNOWN = {
    *("name", "image", "command", "args", "env", "resources", "workingDir", "tty", "securityContext"),
    *("containers", "volumes", "volumeMounts", "nodeSelector", "activeDeadlineSeconds", "restartPolicy"),
    *("imagePullPolicy", "terminationMessagePolicy", "terminationMessagePath", "runAsUser", "runAsGroup"),
    *("capabilities", "automountServiceAccountToken", "enableServiceLinks"),
}
_NO_CLUSTER = "There is no cluster to read it from. Put a variable or a connection in env_vars"
_NO_HOST = "The container shares nothing with a host. Remove it"
_REFUSED = {
    "envFrom": _NO_CLUSTER,
    "initContainers": "A task has one container. Give each a task of its own",
    "hostAliases": "The container's hosts file is fixed. Use names that the VPC resolves",
    "privileged": "Fargate has no privileged mode. Remove it",
    "sysctls": "The container has Fargate's own kernel settings. Remove it",
    "lifecycle": "Nothing would run its hooks. Put them in the command",
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "volumeDevices", "resourceClaims"), _NO_HOST),
}
_NO_NODES = "Fargate has no nodes to choose among. Remove it."
_IGNORED = {
    "serviceAccountName": "The container has the rights of its Fargate queue. Grant those, and remove it.",
    "imagePullSecrets": "The image is pulled with no login, or from ECR by the stack's role. Remove it.",
    **dict.fromkeys(("affinity", "tolerations", "schedulerName", "priorityClassName"), _NO_NODES),
}


def objections_to(pod: Fields) -> Iterator[Objection]:
    spec = pod["spec"]
    container, *others = spec["containers"]
    if others:
        yield Objection("further containers", f"A task has one. Give each a task of its own, {ELSEWHERE}")
    if pod["metadata"].get("annotations"):
        yield Objection("annotations", "No cluster reads them. Remove them.", False)
    for fields in (spec, container, spec.get("securityContext"), container.get("securityContext")):
        yield from _plain_objections(fields or {})
    for variable in container.get("env") or ():
        if variable.get("valueFrom"):
            yield Objection(f"variable {variable['name']}", f"{_NO_CLUSTER}, {ELSEWHERE}")
    for volume in spec.get("volumes") or ():
        if "emptyDir" in volume:
            reason = "Its folder is not made. Have the image or the command make it, on the container's disk."
            yield Objection(f"volume {volume['name']}", reason, False)
        else:
            reason = f"The container mounts nothing. Use the image or S3 for its files, {ELSEWHERE}"
            yield Objection(f"volume {volume['name']}", reason)
    if (spec.get("nodeSelector") or {}).keys() - {
        "kubernetes.io/os",
        architecture_of(spec) and _ARCHITECTURE,
    }:
        yield Objection("nodeSelector", f"{_NO_NODES} Only {_ARCHITECTURE} is read.", False)
    yield from _resource_objections(container)


def _plain_objections(fields: Fields) -> Iterator[Objection]:
    for name, value in fields.items():
        # This one asks for something by being false.
        if name in _KNOWN or not (value or (name, value) == ("allowPrivilegeEscalation", False)):
            continue
        if name in _REFUSED:
            yield Objection(name, f"{_REFUSED[name]}, {ELSEWHERE}")
        else:
            yield Objection(name, _IGNORED.get(name, "Remove it."), False)
    capabilities = fields.get("capabilities") or {}
    if capabilities.get("add"):
        yield Objection(
            "capabilities.add", f"The container gets no added capabilities. Remove it, {ELSEWHERE}"
        )
    if capabilities.get("drop"):
        yield Objection("capabilities.drop", "The container has Docker's usual ones. Remove it.", False)


def _resource_objections(container: Fields) -> Iterator[Objection]:
    for name in sorted({name for each in _amounts(container) for name in each} - {"cpu", "memory"}):
        if name == "ephemeral-storage":
            yield Objection(
                f"resource {name}", "The container has its Fargate task's disk. Remove it.", False
            )
        else:
            yield Objection(
                f"resource {name}", f"Fargate has no GPUs or other devices. Remove it, {ELSEWHERE}"
            )
    try:
        yield from size_objections("container_resources", *size_of(container))
    except ValueError as error:
        # A template is judged once it is rendered.
        if "{" not in str(error):
            yield Objection("container_resources", f"{error} is no quantity. Write it as 500m, 2 or 4Gi.")


def size_of(container: Fields) -> tuple[float | None, int | None]:
    """The vCPUs and the megabytes. A pod may use up to its limits, so the container gets those."""
    vcpus, memory = (
        max((_quantity(each[name]) for each in _amounts(container) if name in each), default=0)
        for name in ("cpu", "memory")
    )
    return vcpus or None, math.ceil(memory / 2**20) or None


def _amounts(container: Fields) -> list[Fields]:
    return [(container.get("resources") or {}).get(name) or {} for name in ("requests", "limits")]


def _quantity(value: object) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?([a-zA-Z]*)", str(value).strip())
    if not found or found[3] not in _FACTORS:
        raise ValueError(repr(value))
    return float(found[1] + (found[2] or "")) * _FACTORS[found[3]]


def architecture_of(spec: Fields) -> Literal["x86_64", "arm64"] | None:
    return _ARCHITECTURES.get((spec.get("nodeSelector") or {}).get(_ARCHITECTURE, ""))


def user_of(spec: Fields) -> str | None:
    context = {**(spec.get("securityContext") or {}), **(spec["containers"][0].get("securityContext") or {})}
    user, group = context.get("runAsUser"), context.get("runAsGroup")
    return None if user is None else str(user) if group is None else f"{user}:{group}"


def environment_of(container: Fields) -> dict[str, str]:
    found: dict[str, str] = {}
    for variable in container.get("env") or ():
        found[variable["name"]] = expanded(variable.get("value", ""), found)
    return found


def expanded(text: object, variables: Mapping[str, str]) -> str:
    """Kubernetes replaces `$(NAME)` if it has that variable, and `$$` with `$`."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda each: variables.get(each[1], each[0]) if each[1] is not None else "$",
        str(text),
    )
