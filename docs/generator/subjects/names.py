"""The page of names: what a DAG file can import, and the arguments and members of the main classes."""

import inspect
from collections import defaultdict
from typing import Any

import stillair
from docs.generator.markdown import code, codes, paragraphs, table
from docs.generator.pages import BlockError
from stillair.compat import stand_ins
from stillair.compat.modules import AIRFLOW2_NAMES, MODULES
from stillair.compat.xcoms import XCom
from stillair.sdk.authoring import arguments
from stillair.sdk.execution.instance import TaskInstance
from stillair.sdk.models.dag_run import DagRun


def imports() -> str:
    """Give each name once, under the newest and shortest of its paths."""
    homes: dict[str, list[tuple[bool, bool, int, str]]] = defaultdict(list)
    cannot_run = set()
    for module, names in MODULES.items():
        for name, source in names.items():
            if name.startswith("_"):
                continue
            if source.partition(":")[0] == stand_ins.__name__:
                cannot_run.add(name)
            elif not source.startswith("airflow.providers."):
                is_old = name in AIRFLOW2_NAMES.get(module, ())
                is_newest = module.startswith(("airflow.sdk", "airflow.providers.standard"))
                homes[name].append((not is_newest, is_old, module.count("."), module))
    by_module = defaultdict(list)
    for name in sorted(homes):
        by_module[min(homes[name])[-1]].append(name)
    by_module["stillair"] = sorted(set(stillair.__all__) - homes.keys())
    return paragraphs(
        table(
            ("From", "Names"), [(code(module), codes(names)) for module, names in sorted(by_module.items())]
        ),
        f"These can be imported, and fail when they are used: {codes(sorted(cannot_run - homes.keys()))}.",
    )


def own_arguments(kind: type) -> list[str]:
    """Follow `**kwargs` up the class's bases, as far as one whose arguments all of its kind share."""
    names = []
    for base in kind.__mro__:
        if base is not kind and base in (stillair.BaseOperator, stillair.BaseSensorOperator):
            break
        is_mixin = issubclass(kind, stillair.BaseOperator) and base in stillair.BranchMixIn.__mro__
        if is_mixin or not inspect.isfunction(constructor := vars(base).get("__init__")):
            continue
        _, *parameters = inspect.signature(constructor).parameters.values()
        names += [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break
    kept = {
        stillair.DAG: arguments.DAG_ARGUMENTS,
        stillair.BaseOperator: arguments.TASK_ARGUMENTS,
        stillair.TaskGroup: arguments.GROUP_ARGUMENTS,
    }
    return list(dict.fromkeys([*names, *(kept[kind].kept if kind in kept else ())]))


def class_arguments() -> str:
    endings = ("DAG", "TaskGroup", "Operator", "Sensor", "Timetable")
    names = sorted(name for name in stillair.__all__ if name.endswith(endings))
    rows = [(code(name), codes(own)) for name in names if (own := own_arguments(getattr(stillair, name)))]
    return table(("Class", "Arguments"), rows)


def having(owner: Any, names: str) -> list[str]:
    """These classes have internal members too, so the public ones are named here and checked."""
    if lacking := set(names.split()) - set(dir(owner)):
        raise BlockError(f"{owner!r} has no {', '.join(sorted(lacking))}. Correct the list in {__name__}.")
    return names.split()


def members() -> str:
    rows = {
        "`@task`": [name for name in dir(stillair.task) if not name.startswith("_")],
        "`@asset`": having(stillair.asset, "multi"),
        "`trigger_rule`": [rule.value for rule in stillair.TriggerRule],
        "An operator": having(
            stillair.BaseOperator,
            "execute pre_execute post_execute on_kill defer template_fields template_ext partial as_setup "
            "as_teardown",
        ),
        "A task's result": having(stillair.XComArg, "map zip concat"),
        "`SkipMixin`": having(stillair.SkipMixin, "skip skip_all_except"),
        "`BaseHook`": having(stillair.BaseHook, "get_connection get_hook"),
        "`XCom`": having(XCom, "get_one get_value get_all get_many set delete clear"),
        "`ti`": having(
            TaskInstance,
            "id try_number hostname log_url mark_success_url xcom_push xcom_pull axcom_push axcom_pull "
            "get_dag get_dagrun_state get_dr_count get_ti_count get_task_states get_previous_ti "
            "get_previous_dagrun",
        ),
        "`dag_run`": having(
            DagRun,
            "id conf queued_at clear_number note triggered_by triggering_user_name consumed_asset_events "
            "missing_partition_keys get_task_instance get_task_instances find",
        ),
    }
    return table(("Of", "Main names"), [(owner, codes(names)) for owner, names in rows.items()])


BLOCKS = {"imports": imports, "class-arguments": class_arguments, "members": members}
