"""A run as the console's lists show it."""

from datetime import datetime
from typing import Self

from stillair.api.shapes import Reply
from stillair.engine.states import RunState, RunType
from stillair.records.runs import Run


class BriefRun(Reply):
    run_id: str
    state: RunState
    run_type: RunType
    run_after: datetime
    logical_date: datetime | None
    partition_key: str | None
    started_at: datetime | None
    ended_at: datetime | None
    version: int

    @classmethod
    def of(cls, run: Run, **more: object) -> Self:
        own = run.model_dump(include={"state", "started_at", "ended_at"})
        return cls.model_validate(run.facts.model_dump() | own | {"version": run.version.number} | more)
