"""The part of the template that follows from the settings."""

import json
import re
import textwrap
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from stillair import names
from stillair.api import rights
from stillair.deploy.alarms import alarms_of
from stillair.deploy.cloudformation import dump, logical_id, parse
from stillair.deploy.dashboard import dashboard
from stillair.deploy.settings import Queue, Settings, Stage
from stillair.folders.options import judge_stack

ECR_IMAGE = re.compile(r"(?P<account>\d{12})\.dkr\.ecr\.(?P<region>[a-z0-9-]+)\.[^/]+/(?P<name>[^:@]+)")
NO_VALUE = {"Ref": "AWS::NoValue"}


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("resources")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {"logical_id": logical_id, "names": names, "rights": rights}
    templates.globals["readable_by_backends"] = readable_by_backends
    # JSON is YAML, so whatever a setting holds stays a value.
    templates.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)
    return templates


def render(file: str, /, **values: object) -> str:
    return _templates().get_template(f"{file}.j2").render(values)


def queue_resources(stage: Stage, name: str, queue: Queue) -> dict[str, Any]:
    values: dict[str, object] = {
        "stage": stage,
        "name": name,
        "queue": queue,
        "id": logical_id("Tasks", name),
    }
    values["repository"] = ECR_IMAGE.match(queue.image_uri or "")
    parts = "queue.yaml", "fargate.yaml" if queue.runs_on == "fargate" else "lambda.yaml"
    return parse("".join(render(part, **values) for part in parts))


def stage_resources(stage: Stage) -> dict[str, Any]:
    resources = parse(
        "".join(render(f"{part}.yaml", stage=stage) for part in ("stack", "notifier", "api", "people"))
    )
    for name, queue in stage.queues.items():
        resources |= queue_resources(stage, name, queue)
    alarms = alarms_of(stage)
    resources |= {key: alarm.resource() for key, alarm in alarms.items()}
    return resources | {"Dashboard": dashboard(stage, alarms)}


def fill_template(template: str, settings: Settings) -> str:
    """Write the marked sections of Stillair's own template afresh."""
    by_stack = {stage.stack: stage_resources(stage) for stage in settings.stages.values()}
    # A template has one section of conditions, so the bucket's is here too.
    conditions: dict[str, Any] = {
        "RunsExpire": {"Fn::Not": [{"Fn::Equals": [{"Ref": "RunRetentionDays"}, "0"]}]}
    }
    resources = _combined(by_stack, conditions)
    sections = {
        "conditions": dump({"Conditions": conditions}),
        "resources": textwrap.indent("\n".join(dump({key: each}) for key, each in resources.items()), "  "),
    }
    template = template.replace("arm64", settings.architecture)
    for name, text in sections.items():
        marks = re.search(rf"# BEGIN {name}[^\n]*\n(.*?) *# END {name}", template, re.DOTALL)
        assert marks
        template = template[: marks.start(1)] + text + template[marks.end(1) :]
    return template


def _combined(by_stack: dict[str, Any], conditions: dict[str, Any]) -> Any:
    """One value that is each stack's own. A stack of any other name has the first's."""
    first, *_ = values = list(by_stack.values())
    if all(value == first for value in values):
        return first
    if all(isinstance(value, dict) and not _is_intrinsic(value) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return {
            key: _combined({stack: value.get(key, NO_VALUE) for stack, value in by_stack.items()}, conditions)
            for key in keys
        }
    choice = first
    for stack, value in by_stack.items():
        if value != first:
            condition = logical_id("Is", stack)
            conditions[condition] = {"Fn::Equals": [{"Ref": "AWS::StackName"}, stack]}
            choice = {"Fn::If": [condition, value, choice]}
    return choice


def _is_intrinsic(value: dict[str, Any]) -> bool:
    return len(value) == 1 and next(iter(value)).startswith(("Ref", "Fn::"))


_AMAZONS = "airflow.providers.amazon.aws.secrets"
_SECRETS_MANAGER = f"{_AMAZONS}.secrets_manager.SecretsManagerBackend"
_PARAMETER_STORE = f"{_AMAZONS}.systems_manager.SystemsManagerParameterStoreBackend"
# With one of these it asks as someone else.
_OTHER_IDENTITIES = ("role_arn", "aws_access_key_id", "profile_name")


class Readable(NamedTuple):
    action: str
    # For Fn::Sub.
    arn: str


def readable_by_backends(stage: Stage) -> list[Readable]:
    """Nothing for an empty prefix, which would open every secret of the account."""
    found = []
    for path, arguments in judge_stack(stage.variables).options.secrets_backends:
        given = json.loads(arguments or "{}")
        if path not in (_SECRETS_MANAGER, _PARAMETER_STORE) or any(map(given.get, _OTHER_IDENTITIES)):
            continue
        region = given.get("region_name")
        region = region if re.fullmatch(r"[a-z0-9-]+", str(region or "")) else "${AWS::Region}"
        for kind in ("connections", "variables"):
            prefix = str(given.get(f"{kind}_prefix", f"airflow/{kind}") or "")
            if path == _SECRETS_MANAGER:
                separator = str(given.get("sep", "/"))
                action, start, folder = "secretsmanager:GetSecretValue", "secret:", prefix.rstrip(separator)
            else:
                action, start, folder, separator = "ssm:GetParameter", "parameter/", prefix.strip("/"), "/"
            if folder and re.fullmatch(r"[\w/+=.@-]+", folder + separator, re.ASCII):
                account = f"arn:${{AWS::Partition}}:{action.partition(':')[0]}:{region}:${{AWS::AccountId}}"
                found.append(Readable(action, f"{account}:{start}{folder}{separator}*"))
    return list(dict.fromkeys(found))
