"""Writing the files that follow from the settings. One template serves all of a project's environments.

Each environment's resources are combined by conditions on the stack's name. `resources/security.py` adds
the boundary, key and tags by each resource's type, and `quotas.py` then measures what each stack would get.

A rollback cannot delete a table that has deletion protection. So the tables are retained, and depend on all
that does not need them: a first deploy that fails has rarely made them. That is why policies name the
tables by their names, and not by `!GetAtt`.

SAM uploads what it has built only as a function or a layer. So a queue with no image keeps its libraries in
layers that no function need have, and the container's command (`deploy/start_container.py`) fetches them
with `GetLayerVersion`. A deploy then changes the code and the task definition together, and needs no step
after it. SAM builds each of a large queue's four layers apart, so each installs everything and keeps its
share. A digest of the whole shows a container whether its four belong together.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from stillair.deploy.cloudformation import Json, dump, logical_id, ref
from stillair.deploy.layers import layers_of_requirements
from stillair.deploy.quotas import check_quotas
from stillair.deploy.resources.console_address import console_outputs
from stillair.deploy.resources.scanning import skipped_checks
from stillair.deploy.resources.security import security_properties
from stillair.deploy.resources.stack import scheduler_variables, stage_resources
from stillair.deploy.settings import Settings, Stage

# The resources of `template.yaml.j2` that are made without the tables.
BEFORE_THE_TABLES = {
    "Bucket",
    "EventsDeadLetters",
    "Library",
    "SchedulerLogs",
    "WakeQueue",
    "WakeDeadLetters",
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals |= {"layers_of_requirements": layers_of_requirements, "skipped_checks": skipped_checks}
_TEMPLATES.filters["yaml"] = dump


def render(file: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(f"{file}.j2").render(values)


def render_template(settings: Settings) -> str:
    # A template has one section of conditions, so the bucket's is here too.
    conditions: Json = {"RunsExpire": {"Fn::Not": [{"Fn::Equals": [ref("RunRetentionDays"), "0"]}]}}
    stages = settings.stages.values()

    def entries(of: Callable[[Stage], Json]) -> Json:
        by_stack = {stage.stack: of(stage) for stage in stages}
        keys = dict.fromkeys(key for each in by_stack.values() for key in each)
        return {key: _entry(key, by_stack, conditions) for key in keys}

    def combined(of: Callable[[Stage], Json]) -> Any:
        return _combined({stage.stack: of(stage) for stage in stages}, conditions)

    resources = entries(stage_resources)
    kinds = ("DynamoDB::Table", "S3::Bucket", "SQS::Queue", "Logs::LogGroup", "Serverless::Function")
    template = render(
        "template.yaml",
        architecture=settings.architecture,
        resources=resources,
        outputs=entries(console_outputs),
        before_the_tables=_last_before_the_tables(resources),
        scheduler_variables=combined(scheduler_variables),
        secured={
            kind: combined(lambda stage: security_properties(f"AWS::{kind}", stage.security))  # noqa: B023
            for kind in kinds
        },
        conditions=conditions,
    )
    check_quotas(template, settings)
    return template


def _last_before_the_tables(resources: Json) -> list[str]:
    """What the tables can wait for: all that every stack has, and that does not itself wait for them."""
    needs = {key: _named_by(each) for key, each in resources.items()}

    @cache
    def is_early(key: str) -> bool:
        return key in BEFORE_THE_TABLES or (key in needs and all(map(is_early, needs[key])))

    always = (key for key, each in resources.items() if "Condition" not in each)
    early = [key for key in always if is_early(key) and "CloudWatch" not in resources[key]["Type"]]
    implied = {name for key in early for name in needs[key]}
    return [key for key in early if key not in implied]


def _named_by(resource: Json) -> set[str]:
    """The resources that this one waits for. Parameters are left out."""
    waited_for = resource.get("DependsOn", [])
    text = json.dumps(resource.get("Properties", {}))
    named = re.findall(r'(?:"(?:Ref|Fn::GetAtt)": "|\$\{)([A-Za-z0-9]+)["}.]', text)
    found = {*named, *([waited_for] if isinstance(waited_for, str) else waited_for)}
    return {name for name in found if not name.endswith(("RetentionDays", "PauseNewDags"))}


def _entry(key: str, by_stack: dict[str, Json], conditions: Json) -> Json:
    """A resource or an output that only some stacks have, such as a network, gets a condition."""
    having = {stack: entries[key] for stack, entries in by_stack.items() if key in entries}
    entry: Json = _combined(having, conditions)
    if len(having) == len(by_stack):
        return entry
    is_first_among = next(iter(by_stack)) in having
    others = [stack for stack in by_stack if (stack in having) != is_first_among]
    condition = logical_id("IsNot" if is_first_among else "Is", " ".join(others))
    conditions[condition] = {"Fn::Not": [_is_among(others)]} if is_first_among else _is_among(others)
    return {next(iter(entry)): None, "Condition": condition} | entry


def _is_among(stacks: list[str]) -> Json:
    """`Fn::Or` takes two to ten conditions."""
    if len(stacks) == 1:
        return {"Fn::Equals": [ref("AWS::StackName"), stacks[0]]}
    half = len(stacks) // 2
    return {"Fn::Or": [_is_among(stacks[:half]), _is_among(stacks[half:])]}


def _combined(by_stack: dict[str, Any], conditions: Json) -> Any:
    """One value that is each stack's own, by conditions that it adds. Any other stack gets the first's."""
    first, *_ = values = list(by_stack.values())
    if all(value == first for value in values):
        return first
    if all(isinstance(value, dict) and not _is_intrinsic(value) for value in values):
        keys, absent = dict.fromkeys(key for value in values for key in value), ref("AWS::NoValue")
        return {
            key: _combined({stack: value.get(key, absent) for stack, value in by_stack.items()}, conditions)
            for key in keys
        }
    if all(isinstance(value, list) and _is_like(value, first) for value in values):
        # A reviewer, and a scanner, then see each of a policy's statements once.
        columns = (dict(zip(by_stack, column, strict=True)) for column in zip(*values, strict=True))
        return [_combined(column, conditions) for column in columns]
    choice = first
    for stack, value in by_stack.items():
        if value != first:
            condition = logical_id("Is", stack)
            conditions[condition] = _is_among([stack])
            choice = {"Fn::If": [condition, value, choice]}
    return choice


def _is_like(one: list[Any], other: list[Any]) -> bool:
    def shape(items: list[Any]) -> list[object]:
        return [(list(each), each.get("Action")) if isinstance(each, dict) else None for each in items]

    return shape(one) == shape(other)


def _is_intrinsic(value: Json) -> bool:
    return len(value) == 1 and next(iter(value)).startswith(("Ref", "Fn::"))
