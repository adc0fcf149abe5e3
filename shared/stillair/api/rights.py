"""Who may call what. IAM's policies are made from `TABLE`, and signed-in callers are held to it.

One function serves every route, with the operator's rights. IAM applies the table to a signed request
before the function is invoked, and the function applies it to someone who has signed in.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from fnmatch import fnmatchcase


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    PUBLISHER = "publisher"


class Right(Enum):
    """What a route asks of its caller."""

    # Any caller who has signed in has this, so that the console can tell them that they have no role.
    SEE_OWN_RIGHTS = auto()
    VIEW = auto()
    # An operator of tags has this only for the DAGs with one of those tags. See `api/reach.py`.
    OPERATE_DAGS = auto()
    OPERATE_STACK = auto()
    PUBLISH = auto()


def _under(start: str, *ends: str) -> tuple[str, ...]:
    return tuple(start + end for end in ends)


# A row is the end of an `execute-api` ARN. IAM's `*` matches slashes too, so one is used only where all that
# lies beyond is allowed. A route has the first right with a row that matches it. One with none is refused.
TABLE: dict[Right, tuple[str, ...]] = {
    Right.SEE_OWN_RIGHTS: ("GET/api/stillair/v1/me",),
    # A viewer may not read variables, connections or sent definitions, which may hold secrets, nor dead
    # letters, which are hidden from others while they are read.
    Right.VIEW: (
        "GET/openapi.json",
        *_under("GET/api/v2/", "asset*", "backfills*", "dag*", "eventLogs*", "importErrors*", "monitor*"),
        *_under("GET/api/v2/", "pools*", "version*"),
        *_under("POST/api/v2/dags/~/dagRuns/", "list", "~/taskInstances/list"),
        *_under("GET/api/stillair/v1/", "console/*", "events*", "lineage*", "partitions*", "queues*"),
        *_under("GET/api/stillair/v1/", "rejectedEvents*", "why*"),
    ),
    Right.PUBLISH: tuple(f"{method}/api/stillair/v1/definitions*" for method in ("GET", "PUT", "DELETE")),
    Right.OPERATE_DAGS: (
        *_under("*/api/v2/", "dags", "dags/*", "backfills*"),
        *_under("POST/api/stillair/v1/", "partitions/*", "events/replay", "rejectedEvents/*"),
    ),
    # An asset belongs to no one DAG, and an event's id is the whole stack's, so sending is not by tag.
    Right.OPERATE_STACK: (
        *_under("*/api/v2/", "variables*", "connections*", "pools*", "assets/events"),
        *_under("*/api/stillair/v1/", "events", "deadLetters*", "me/operator"),
    ),
}
GRANTS = {
    Role.VIEWER: {Right.SEE_OWN_RIGHTS, Right.VIEW},
    Role.PUBLISHER: {Right.SEE_OWN_RIGHTS, Right.PUBLISH},
    Role.OPERATOR: set(Right),
}


@dataclass(frozen=True)
class Rights:
    """What a signed-in caller's groups give them. `Rights()` is nothing."""

    roles: frozenset[Role] = frozenset()
    # The caller sees what a viewer sees, and operates the DAGs that have any of these tags.
    dag_tags: frozenset[str] = frozenset()

    def include(self, right: Right | None) -> bool:
        by_tags = {Right.VIEW, Right.OPERATE_DAGS} if self.dag_tags else set()
        return right in {Right.SEE_OWN_RIGHTS}.union(by_tags, *(GRANTS[role] for role in self.roles))

    @property
    def cover_all_dags(self) -> bool:
        return Role.OPERATOR in self.roles


def right_for(method: str, path: str) -> Right | None:
    """`path` is a route's as it is declared, so that no id in a request can change the answer."""
    matching = (right for right, rows in TABLE.items() if any(fnmatchcase(method + path, r) for r in rows))
    return next(matching, None)


def routes_of(role: Role) -> tuple[str, ...]:
    """For the role's IAM policy. Nothing is denied, since that would also bind someone with a second one."""
    if GRANTS[role] == set(Right):
        return ("*",)
    return tuple(row for right, rows in TABLE.items() if right in GRANTS[role] for row in rows)
