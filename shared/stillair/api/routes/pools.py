"""Pools."""

from operator import attrgetter
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from pydantic import AfterValidator, Field

from stillair import limits
from stillair.api.refusals import FieldError
from stillair.api.routing import AIRFLOW, Routes, ThisCall
from stillair.api.searches import Listing, Pattern
from stillair.api.shapes import (
    Body,
    Id,
    NoTeam,
    PathId,
    Reply,
    UpdateMask,
    fields_to_update,
)
from stillair.operations.stack import pools
from stillair.operations.stack.pools import DESCRIPTION_CHARACTERS, UNLIMITED, LimitView

routes = Routes(AIRFLOW, "Pool")

ORDERS = dict.fromkeys(("id", "name", "pool"), attrgetter("name"))


def _only_false(include_deferred: bool) -> bool:
    if include_deferred:
        raise ValueError(
            "A deferred task always gives its slots back, so a pool cannot count deferred tasks."
        )
    return include_deferred


Slots = Annotated[int, Field(ge=UNLIMITED, le=limits.SLOTS, description="-1 for no limit.")]
Description = Annotated[str, Field(max_length=DESCRIPTION_CHARACTERS)]
IncludeDeferred = Annotated[bool, AfterValidator(_only_false)]


class PoolFilters(Listing):
    pool_name_pattern: Pattern | None = None
    pool_name_prefix_pattern: Pattern | None = None


class PoolBody(Body):
    name: Id
    slots: Slots
    description: Description | None = None
    include_deferred: IncludeDeferred = False
    team_name: NoTeam = None


class PoolPatchBody(Body):
    pool: Id | None = None
    slots: Slots | None = None
    description: Description | None = None
    include_deferred: IncludeDeferred | None = None
    team_name: NoTeam = None


class PoolResponse(Reply):
    """A task counts in `running_slots` from when it is sent to a worker, so `queued_slots` is 0.

    `scheduled_slots` counts the runs that wait for the pool, and not their tasks. A pool of -1 slots counts
    nothing.
    """

    name: str
    slots: int
    description: str | None
    include_deferred: bool = False
    occupied_slots: int
    running_slots: int = Field(description="A task counts here from when it is sent to a worker.")
    queued_slots: int = 0
    scheduled_slots: int = Field(description="The runs that wait for the pool, each counted once.")
    open_slots: int
    deferred_slots: int = 0
    team_name: str | None = None


class PoolCollectionResponse(Reply):
    pools: list[PoolResponse]
    total_entries: int


@routes.get("/pools")
def get_pools(call: ThisCall, filters: Annotated[PoolFilters, Query()]) -> PoolCollectionResponse:
    """The pools, and their use"""
    found = [pool for pool in pools.list_pools(call.store) if filters.finds("pool_name", pool.name)]
    shown = filters.page_of(found, ORDERS, "name")
    return PoolCollectionResponse(pools=list(map(_response, shown)), total_entries=len(found))


@routes.post("/pools", status=201)
def post_pool(call: ThisCall, body: PoolBody) -> PoolResponse:
    """Make a pool

    `include_deferred` must be false, since a deferred task always gives its slots back. A description has up
    to 200 characters.
    """
    if any(pool.name == body.name for pool in pools.list_pools(call.store)):
        said = f"The pool {body.name!r} exists already. Change that one, or choose another name."
        raise FieldError(("body", "name"), said, status=409)
    return _response(pools.set_pool(call.store, body.name, body.slots, body.description))


@routes.get("/pools/<pool_name>")
def get_pool(call: ThisCall, pool_name: PathId) -> PoolResponse:
    """A pool, and its use"""
    return _response(pools.get_pool(call.store, pool_name))


@routes.patch("/pools/<pool_name>")
def patch_pool(
    call: ThisCall, pool_name: PathId, body: PoolPatchBody, update_mask: UpdateMask = None
) -> PoolResponse:
    """Change a pool's size or description

    The change applies at once. A null description removes it.
    """
    if body.pool not in (None, pool_name):
        said = f"A pool cannot be renamed. Keep the name {pool_name!r}, or add another pool."
        raise FieldError(("body", "pool"), said, status=400)
    fields, present = fields_to_update(body, update_mask), _response(pools.get_pool(call.store, pool_name))
    slots = body.slots if "slots" in fields and body.slots is not None else present.slots
    description = (body.description or "") if "description" in fields else None
    return _response(pools.set_pool(call.store, pool_name, slots, description))


@routes.delete("/pools/<pool_name>")
def delete_pool(call: ThisCall, pool_name: PathId) -> None:
    """Delete a pool that no published DAG and no run uses"""
    pools.delete_pool(call.store, pool_name)


def _response(pool: LimitView) -> PoolResponse:
    return PoolResponse(
        name=pool.name,
        slots=UNLIMITED if pool.slots is None else pool.slots,
        description=pool.description or None,
        occupied_slots=pool.used,
        running_slots=pool.used,
        scheduled_slots=pool.waiting_runs,
        open_slots=UNLIMITED if pool.slots is None else max(0, pool.slots - pool.used),
    )
