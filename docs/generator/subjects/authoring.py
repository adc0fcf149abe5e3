"""The names that the pages on writing DAGs list."""

import inspect
import re
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from docs.generator.markdown import code, codes, prose, table
from docs.generator.pages import ROOT
from stillair import partitions
from stillair.operations.partitions import calendars, details, mapper_previews, states
from stillair.sdk.authoring import arguments, job_operators
from stillair.sdk.containers import docker_arguments
from stillair.sdk.execution import context
from stillair.secrets.masking import SENSITIVE_WORDS

SAMPLE_KEY = "2024-03-13T10:42:00"


def ignored_arguments() -> str:
    tables = (arguments.DAG_ARGUMENTS, arguments.TASK_ARGUMENTS, arguments.ASSET_ARGUMENTS)
    rows = [(each.owner[0].upper() + each.owner[1:], codes(each.ignored)) for each in tables]
    return table(("On", "Arguments"), rows)


def context_keys() -> str:
    with_asset, when_mapped = context.TASKS_OWN_KEYS
    keys = {
        "Always": context.USUAL_KEYS,
        "The run has a logical date": context.DATED_KEYS,
        "Always, from the last successful run before this logical date, or `None`": context.PREVIOUS_KEYS,
        "The task has an asset as an inlet or outlet": [with_asset],
        "The task is mapped": [when_mapped],
    }
    keys["In Python tasks"] = sorted(context.CONTEXT_KEYS.difference(*keys.values()))
    return table(("When", "Keys"), [(when, codes(names)) for when, names in keys.items()])


def docker_arguments_lacking() -> str:
    outcomes = {"The task fails.": docker_arguments.REFUSED, "It is ignored.": docker_arguments.IGNORED}
    return table(
        ("On Fargate", "Arguments"), [(outcome, codes(names)) for outcome, names in outcomes.items()]
    )


def partitions_json() -> str:
    models: dict[str, type[BaseModel]] = {
        "`partitions list`": calendars.Calendar,
        "Each of its `partitions`": states.Standing,
        "`partitions show`": details.PartitionDetail,
        "`partitions preview`": mapper_previews.MapperPreview,
        "Each of its `assets`": mapper_previews.AssetPreview,
        "Each of their `partitions`": mapper_previews.KeyPreview,
    }
    return table(("Object", "Fields"), [(name, codes(model.model_fields)) for name, model in models.items()])


def operators_for_jobs() -> str:
    paths = sorted(path.split(".") for path in job_operators.SERVICES)
    modules = groupby(paths, key=lambda path: path[0])
    rows = [(code(module), codes(name for _, name in members)) for module, members in modules]
    return table(("Module", "Operators"), rows)


def built_in(base: type) -> list[type[Any]]:
    exported = [each for each in vars(partitions).values() if inspect.isclass(each)]
    kinds = [
        each for each in exported if issubclass(each, base) and each not in (base, partitions.TemporalMapper)
    ]
    return sorted(kinds, key=lambda each: (each.__module__, inspect.getsourcelines(each)[1]))


def call_of(kind: type) -> str:
    """Give the arguments that are the class's own. A keyword-only one ends with `=`."""
    marks: dict[int, str] = {inspect.Parameter.VAR_POSITIONAL: "*{}", inspect.Parameter.KEYWORD_ONLY: "{}="}
    own = [
        marks.get(each.kind, "{}").format(name)
        for name, each in inspect.signature(kind).parameters.items()
        if name not in ("max_downstream_keys", "direction")
    ]
    return code(f"{kind.__name__}({', '.join(own)})")


def summary(kind: type) -> str:
    return prose((inspect.getdoc(kind) or "").partition("\n")[0])


def mappers() -> str:
    temporal = built_in(partitions.TemporalMapper)
    others = [each for each in built_in(partitions.PartitionMapper) if each not in temporal]
    return table(("Mapper", "What it does"), [(call_of(each), summary(each)) for each in others])


def temporal_mappers() -> str:
    rows = [
        (code(each.__name__), code(each.default_output_format), code(each().to_downstream(SAMPLE_KEY)))
        for each in built_in(partitions.TemporalMapper)
    ]
    return table(("Mapper", "Default `output_format`", f"`{SAMPLE_KEY}` becomes"), rows)


def windows() -> str:
    defaults = partitions.FanOutMapper.default_downstream_mapper_by_window_name
    written_by = {window: code(mapper.__name__) for window, mapper in defaults.items()}
    rows = [
        (call_of(each), summary(each), written_by.get(each.__name__, "None, so give one"))
        for each in built_in(partitions.Window)
    ]
    return table(("Window", "Members", "A fan-out's default `downstream_mapper`"), rows)


def pinned_providers(file: str) -> str:
    pins = (ROOT / "requirements/migration" / file).read_text(encoding="utf-8")
    found = re.findall(r"(?m)^apache-airflow-providers-(\S+)==(\S+)", pins)
    return ", ".join(f"`{name}` {version}" for name, version in found)


BLOCKS = {
    "ignored-arguments": ignored_arguments,
    "context-keys": context_keys,
    "docker-arguments": docker_arguments_lacking,
    "partitions-json": partitions_json,
    "job-operators": operators_for_jobs,
    "sensitive-words": lambda: codes(SENSITIVE_WORDS),
    "mappers": mappers,
    "temporal-mappers": temporal_mappers,
    "windows": windows,
    "providers": lambda: pinned_providers("providers.txt"),
    "airflow-2-providers": lambda: pinned_providers("providers-2.10.txt"),
}
