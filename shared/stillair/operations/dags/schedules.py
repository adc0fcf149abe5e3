"""A DAG's schedule in words."""

from stillair import partitions, schedules
from stillair.engine.serialized import SerializedDag


def describe_schedule(dag: SerializedDag) -> str | None:
    parts = [schedules.from_form(dag.timetable).caption] if dag.timetable else []
    if dag.assets:
        mapper = dag.assets.default_mapper
        through = "per-asset mappers" if dag.assets.mappers else mapper and partitions.describe(mapper)
        parts.append(f"{dag.assets.condition} through {through}" if through else str(dag.assets.condition))
    return " or ".join(parts) or None
