"""What a check of `stillair verify` finds. Words that may be published are kept apart from all others."""

from typing import Literal

from stillair.documents import Document, Instant

Status = Literal["ok", "warning", "problem", "unchecked"]


class Timing(Document):
    what: str
    seconds: float
    # From docs/internals/performance.md, where that has a figure.
    estimate: float | None = None


class Result(Document):
    check: str = ""
    status: Status
    # Only Stillair's own words and numbers, since this goes into the report as it is.
    text: str
    timing: Timing | None = None
    # These three may hold the team's names, and what AWS or a log has said.
    subject: str | None = None
    cause: str | None = None
    fix: str | None = None


class Outcome(Document):
    began_at: Instant
    seconds: float
    region: str
    release: str
    results: list[Result]

    def count(self, status: Status) -> int:
        return sum(each.status == status for each in self.results)


class EndedError(Exception):
    """Ends a check early, with its result."""

    def __init__(self, status: Status, text: str, cause: str | None = None, fix: str | None = None) -> None:
        super().__init__(text)
        self.result = Result(status=status, text=text, cause=cause, fix=fix)


def passed(text: str, timing: Timing | None = None) -> Result:
    return Result(status="ok", text=text, timing=timing)
