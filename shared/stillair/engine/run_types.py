"""`allowed_run_types`: the ways in which a DAG's runs may start."""

from stillair.engine.serialized import SerializedDag
from stillair.engine.states import RunType
from stillair.errors import StillairError

_DEEDS = {
    RunType.SCHEDULED: "be run by its schedule",
    RunType.MANUAL: "be triggered by hand",
    RunType.ASSET_TRIGGERED: "be started by assets",
    RunType.OPERATOR_TRIGGERED: "be triggered by a task",
    RunType.BACKFILL: "be backfilled",
}


def allows(dag: SerializedDag, run_type: RunType) -> bool:
    return dag.allowed_run_types is None or run_type in dag.allowed_run_types


def refusal_of(dag: SerializedDag, run_type: RunType) -> str | None:
    if allows(dag, run_type):
        return None
    return (
        f"The DAG {dag.dag_id!r} cannot {_DEEDS[run_type]}, since its allowed_run_types are "
        f"{', '.join(dag.allowed_run_types or [])}. To allow it, add {run_type.value!r} there and publish."
    )


def refuse_unless_allowed(dag: SerializedDag, run_type: RunType) -> None:
    if refusal := refusal_of(dag, run_type):
        raise StillairError(refusal)
