"""Run with either Airflow's Python, given the file to write. It lists all that DAG code may use."""

import ast
import inspect
import json
import sys
import typing
import warnings
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

import airflow
import pendulum
from airflow import settings

sys.path.insert(0, settings.DAGS_FOLDER)
import describing

IS_3 = airflow.__version__.startswith("3")
UTILS = (
    "context dag_cycle_tester dag_parsing_context dates decorators edgemodifier email file helpers json "
    "log.logging_mixin log.secrets_masker module_loading net operator_helpers operator_resources platform "
    "process_utils python_virtualenv session setup_teardown state strings task_group template timeout "
    "timezone trigger_rule types weekday weight_rule xcom yaml"
)
MODELS = (
    "abstractoperator baseoperator baseoperatorlink connection dag dagbag dagparam dagrun mappedoperator "
    "operator param skipmixin taskinstance taskinstancekey taskmixin variable xcom xcom_arg"
)
# Each part's modules, under `airflow`.
PARTS_OF_3 = {
    "SDK": ["sdk"],
    "standard provider": [
        f"providers.standard.{each}*"
        for each in ("operators", "sensors", "hooks", "triggers", "decorators", "exceptions")
    ],
    "its utils": ["providers.standard.utils*"],
    # The rest of the SDK is the process that runs a task and its client, which no DAG is meant to import.
    "SDK's submodules": [
        *(f"sdk.{each}*" for each in ("bases", "definitions", "io")),
        *(
            f"sdk.{each}"
            for each in ["configuration", "exceptions", "lineage", "log", "module_loading", "serde"]
        ),
        *(
            f"sdk.{each}"
            for each in ["observability.stats", "plugins_manager", "state", "timezone", "types", "yaml"]
        ),
        *(
            f"sdk.execution_time.{each}"
            for each in ["context", "macros", "secrets_masker", "timeout", "xcom"]
        ),
    ],
    "Airflow 3's core": [
        "timetables*",
        "triggers.base",
        "exceptions",
        "utils.state",
        "utils.types",
        "task.*_rule",
    ],
}
PARTS_OF_2 = {
    "Airflow 2": [
        "",
        *(
            f"{each}*"
            for each in [
                "operators",
                "sensors",
                "hooks",
                "decorators",
                "timetables",
                "notifications",
                "macros",
            ]
        ),
        *[
            "models",
            "datasets",
            "datasets.metadata",
            "exceptions",
            "stats",
            "io",
            "io.path",
            "lineage",
            "lineage.entities",
        ],
        *(f"triggers.{each}" for each in ("base", "external_task", "file", "temporal")),
        *(f"models.{each}" for each in MODELS.split()),
        *(f"utils.{each}" for each in UTILS.split()),
    ]
}
ROOT = Path(airflow.__file__).parent


def modules_matching(patterns):
    paths = (file.relative_to(ROOT).with_suffix("").parts for file in ROOT.rglob("*.py"))
    for parts in sorted(each[:-1] if each[-1] == "__init__" else each for each in paths):
        is_public = not any(part.startswith("_") for part in parts)
        if is_public and any(fnmatch(".".join(parts), pattern) for pattern in patterns):
            yield import_module(".".join(("airflow", *parts)))


def names_in(module):
    """What it exports or defines, and not what it only imports."""
    names = set(getattr(module, "__all__", ())) | set(vars(module).get("__lazy_imports", ()))
    if module.__name__ in ("airflow", "airflow.sdk"):
        return sorted(name for name in names if not name.startswith("_"))
    for node in ast.parse(inspect.getsource(module)).body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        names |= {each.id for each in targets if isinstance(each, ast.Name)}
    names |= {
        name for name, each in vars(module).items() if getattr(each, "__module__", 0) == module.__name__
    }
    return sorted(name for name in names if not name.startswith("_") and is_for_use(module, name))


def is_for_use(module, name):
    """Not a logger, nor what serves only annotations."""
    value = getattr(module, name, typing.Any)
    is_annotation = typing.get_origin(value) or type(value).__module__ == "typing" or value is typing.Any
    return name not in ("log", "logger") and not (is_annotation and not inspect.isclass(value))


def listed(found):
    """An object that has several names is described under the first."""
    first = {}
    for label, (_, value) in found.items():
        if inspect.isclass(value) or inspect.isfunction(value):
            first.setdefault(value, label)
    samples = {
        kind: describing.sample_of(kind, label, describing.arguments(kind))
        for kind, label in first.items()
        if can_be_made(kind)
    }
    for label, (part, value) in found.items():
        entry = {"part": part}
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            entry["value"] = describing.plain(value)
        elif first[value] != label:
            entry["same_as"] = first[value]
        elif inspect.isfunction(value):
            entry["arguments"] = describing.arguments(value)
        elif describing.is_airflows(value):
            public = [base for base in value.__mro__[1:] if base in first]
            inherited = {each for base in public for each in base.__mro__}
            names = describing.public_names(value, samples.get(value), inherited)
            names -= {name for base in public for name in getattr(samples.get(base), "__dict__", ())}
            # The nearest only, since each has its own listed.
            entry["bases"] = [
                first[base] for base in public if not any(base in each.__mro__[1:] for each in public)
            ]
            entry["required"] = describing.arguments(value)
            entry["arguments"] = describing.arguments(value, inherited)
            entry["members"] = describing.members(sorted(names), value, samples.get(value))
        yield label, entry


def value_of(module, name):
    try:
        return getattr(module, name)
    except AttributeError:
        return import_module(f"{module.__name__}.{name}")


def can_be_made(kind):
    return inspect.isclass(kind) and describing.is_airflows(kind)


def redirects():
    """Airflow 2 keeps the paths of 1.10 in a table in each package."""
    for module in modules_matching(["operators", "sensors", "hooks", "contrib*"]):
        for old, names in vars(module).get("__deprecated_classes", {}).items():
            for name, new in names.items():
                yield f"{module.__name__}.{old}.{name}", {"part": "Airflow 1.10", "leads_to": new}


def context():
    dag = (
        import_module("airflow.dag_processing.dagbag" if IS_3 else "airflow.models")
        .DagBag()
        .dags["seen_by_a_task"]
    )
    if not IS_3:
        dag.sync_to_db()
    run = dag.test(**{"logical_date" if IS_3 else "execution_date": pendulum.datetime(2026, 3, 4)})
    seen = run.get_task_instance("describe").xcom_pull("describe")
    part = "context" if IS_3 else "Airflow 2's context"
    return {label: entry | {"part": part} for label, entry in seen.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    everything = {
        f"{module.__name__}.{name}": (part, value_of(module, name))
        for part, patterns in (PARTS_OF_3 if IS_3 else PARTS_OF_2).items()
        for module in modules_matching(patterns)
        for name in names_in(module)
    }
    surface = context() | dict(listed(everything)) | ({} if IS_3 else dict(redirects()))
    Path(sys.argv[1]).write_text(json.dumps(surface), encoding="utf-8")
