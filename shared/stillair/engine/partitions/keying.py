"""Events with a partition key go only to partitioned DAGs, and those with none only to the others."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from stillair.engine.serialized import SerializedDag
from stillair.limits import shorten

# A DAG's events have its run's key, keys that its tasks choose, or none. None means that it is not known.
Keys = Literal["of_run", "chosen", "none"] | None
# So many of an asset's latest events show whether it is sent with keys.
EVENTS_HEEDED = 10


class Ignored(NamedTuple):
    # The reason also says what to change.
    reason: str
    # It is certain if no task of the asset's producers can send an event that would be taken.
    is_certain: bool


def keys_emitted(dag: SerializedDag) -> Keys:
    clock = dag.timetable["kind"] if dag.timetable else None
    if clock == "cron_partition" or (dag.assets and dag.assets.is_partitioned):
        return "of_run"
    return "chosen" if dag.partitioned_at_runtime else None if clock == "own" else "none"


def suits(keys: Keys, is_partitioned: bool) -> bool:
    return keys is not None and (keys != "none") == is_partitioned


def why_ignored(
    dag_id: str,
    is_partitioned: bool,
    asset: str,
    producers: Mapping[str, Keys],
    latest: Sequence[str | None] = (),
) -> Ignored | None:
    """Say why the DAG takes none of the asset's events, if so. `latest` has their keys, newest first."""
    kinds, names = set(producers.values()), shorten(", ".join(sorted(producers)), 200)
    is_certain = kinds == {"of_run"} and not is_partitioned
    # Older events may be from before the asset's producers were partitioned.
    heeded = latest[: 1 if is_certain else EVENTS_HEEDED]
    if any((key is not None) == is_partitioned for key in heeded):
        return None
    if kinds and None not in kinds and not any(suits(each, is_partitioned) for each in kinds):
        fact = f"each one from {names} has {'no key' if is_partitioned else 'a key'}"
        if not (is_certain or heeded):
            fact += f" {'unless' if is_partitioned else 'if'} its task calls add_partitions"
    elif heeded:
        which = "its latest event has" if len(heeded) == 1 else f"each of its latest {len(heeded)} events has"
        fact = f"{which} {'no key' if is_partitioned else 'a key'}"
    else:
        return None
    if is_partitioned:
        how = "partition the producer, or call outlet_events[asset].add_partitions(...) in its task"
        rule = f"{dag_id} is partitioned, so it ignores events of {asset} that have no partition key"
        fix = (
            f"Schedule {dag_id} on the asset itself, without PartitionedAssetTimetable, "
            f"or give the events keys: {how if producers else 'send each with a partition_key'}."
        )
    else:
        rule = f"{dag_id} is not partitioned, so it ignores events of {asset} that have a partition key"
        fix = (
            f"To run {dag_id} once for each key, give it schedule=PartitionedAssetTimetable(assets=...). "
            "To run it as it is, have the asset's events sent with no key."
        )
    return Ignored(f"{rule}, and {fact}. {fix}", is_certain)
