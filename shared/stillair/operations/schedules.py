"""A DAG's schedule in words."""

from stillair import partitions, schedules
from stillair.engine.forms import DagForm


def describe_schedule(form: DagForm) -> str | None:
    parts = [schedules.from_form(form.timetable).caption] if form.timetable else []
    if form.assets:
        mapper = form.assets.default_mapper
        through = "per-asset mappers" if form.assets.mappers else mapper and partitions.describe(mapper)
        parts.append(f"{form.assets.condition} through {through}" if through else str(form.assets.condition))
    return " or ".join(parts) or None
