"""Asking a mapper where an event goes. A worker answers when the mapper holds user code."""

from collections.abc import Callable
from typing import Self

from stillair.documents import Document, Instant
from stillair.partitions import PartitionMapper, Placement, UnmappableKeyError, members, place
from stillair.schedules import Bounds, PlannedRun


class Question(Document):
    name: str
    uri: str
    key: str
    date: Instant | None = None


class Answer(Document):
    placements: list[Placement] = []
    # Each window's members, by downstream key. Only workers fill this in, as only they can list them.
    members: dict[str, dict[str, str]] = {}
    refusal: str | None = None


class TimetableQuestion(Document):
    """Asks a custom timetable which runs follow `last`."""

    last: PlannedRun | None
    bounds: Bounds
    count: int
    asked_at: Instant


class Answers(Document):
    answers: list[Answer]
    runs: list[PlannedRun] | None = None

    def masked(self, mask: Callable[[str], str]) -> Self:
        """A user's mapper may quote a secret in its errors."""
        for each in self.answers:
            each.refusal = each.refusal and mask(each.refusal)
            for anchor in (placement.anchor for placement in each.placements):
                anchor.error = anchor.error and mask(anchor.error)
        return self


def answer(
    mapper: PartitionMapper, question: Question, windows: dict[str, dict[str, str]] | None = None
) -> Answer:
    try:
        return Answer(placements=place(mapper, question.key, question.date, windows))
    except UnmappableKeyError as error:
        return Answer(refusal=str(error))


def answer_with_members(mapper: PartitionMapper, question: Question) -> Answer:
    listed: dict[str, dict[str, str]] = {}
    result = answer(mapper, question, listed)
    rolled_up = (placement.key for placement in result.placements if placement.size is not None)
    result.members = {key: listed[key] if key in listed else members(mapper, key) for key in rolled_up}
    return result
