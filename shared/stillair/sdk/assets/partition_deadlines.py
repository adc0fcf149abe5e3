"""How long a consumer's partitions may wait, and how soon stale ones run again."""

from datetime import timedelta
from typing import Literal, get_args

from stillair.engine.serialized import SerializedPartitionDeadline
from stillair.errors import DefinitionError

Action = Literal["alert", "run", "give_up"]
LONGEST = timedelta(days=36_500)


class PartitionDeadline:
    """A partition that is not complete `after` its period has ended is reported. `then` says what else."""

    def __init__(self, after: timedelta, then: Action = "alert") -> None:
        if then not in get_args(Action):
            raise DefinitionError(f"PartitionDeadline cannot do {then!r}. Give 'alert', 'run' or 'give_up'.")
        self._form = SerializedPartitionDeadline(
            seconds=seconds_of("PartitionDeadline's after", after), action=then
        )
        self.after, self.then = after, then

    def to_form(self) -> SerializedPartitionDeadline:
        return self._form


def seconds_of(name: str, span: object) -> float:
    if not isinstance(span, timedelta) or span < timedelta():
        raise DefinitionError(f"{name} is {span!r}. Give a timedelta that is not negative.")
    return min(span, LONGEST).total_seconds()
