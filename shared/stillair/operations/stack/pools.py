"""The limits that operators set: pools, parallelism and the stack-wide hold. A change applies at once."""

from collections.abc import Callable
from typing import IO, Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from stillair import limits
from stillair.documents import Document
from stillair.engine.claims import DEFAULT_SIZES, PARALLELISM, POOL_PREFIX, pool_gate
from stillair.engine.serialized import SerializedDag
from stillair.errors import ConflictError, LimitError, NotFoundError, StillairError
from stillair.names import DEFAULT_POOL
from stillair.operations.dags.serialized import cached_from_dags
from stillair.operations.dags.state import live_heads
from stillair.operations.filling import filled
from stillair.operations.wording import suggestion
from stillair.records.gates import Gate, read_gate, with_its_shards
from stillair.records.items import CHECK_AFTER
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.secrets.files import read_named
from stillair.store.stack import Store

# A pool with this many slots has no limit, as in Airflow.
UNLIMITED = -1
DESCRIPTION_CHARACTERS = 200
HALF_RESTORED = (
    "A restore has not finished, so the stack holds only a part of a backup. "
    "Wait for it or, if it was cut short, give the same `stillair restore` again."
)


class LimitView(Document):
    name: str
    # Null for no limit.
    slots: int | None
    description: str
    used: int
    waiting_runs: int
    is_held: bool


class ExportedPool(BaseModel):
    slots: Annotated[int, Field(ge=UNLIMITED, le=limits.SLOTS, strict=True)]
    description: str | None = None
    include_deferred: bool | None = None


def list_pools(store: Store) -> list[LimitView]:
    stored = {gate.name: gate for gate in store.db.records(Gate, Kind.GATE, POOL_PREFIX) if gate.exists}
    default = pool_gate(DEFAULT_POOL)
    return [_view(store, gate) for _, gate in sorted(({default: Gate(name=default)} | stored).items())]


def get_pool(store: Store, name: str) -> LimitView:
    pools = {pool.name: pool for pool in list_pools(store)}
    if name not in pools:
        raise NotFoundError(f"No pool is called {name!r}.{suggestion(name, pools)}")
    return pools[name]


def check_pool(name: str, description: str | None) -> None:
    limits.check_id("pool name", name)
    if len(description or "") > DESCRIPTION_CHARACTERS:
        raise LimitError(f"Keep the description of {name!r} within {DESCRIPTION_CHARACTERS} characters.")


def read_pools(file: IO[bytes]) -> dict[str, ExportedPool]:
    """Read and check a file such as `airflow pools export` writes."""
    advice = 'Give JSON such as {"warehouse": {"slots": 4}}.'
    try:
        given = TypeAdapter(dict[str, ExportedPool]).validate_python(read_named(file, "pools", advice))
    except ValidationError as error:
        first = error.errors()[0]
        cause = limits.shorten(": ".join(map(str, (*first["loc"], first["msg"]))), 300)
        raise StillairError(f"The file does not describe pools. {cause}. {advice}") from None
    for name, each in given.items():
        check_pool(name, each.description)
    return given


def set_pool(store: Store, name: str, slots: int, description: str | None = None) -> LimitView:
    check_pool(name, description)

    def resize(gate: Gate) -> None:
        _resize(gate, slots)
        gate.description = gate.description if description is None else limits.shorten(description)

    return _change(store, pool_gate(name), resize)


def delete_pool(store: Store, name: str) -> None:
    get_pool(store, name)
    if name == DEFAULT_POOL:
        raise StillairError(f"{DEFAULT_POOL} cannot be deleted. Resize it instead.")
    in_use = cached_from_dags(store, "pools", live_heads(store), _pools_of)
    if users := [dag_id for dag_id, pools in in_use if name in pools]:
        named = limits.shorten(", ".join(users), 200)
        raise ConflictError(f"The pool {name!r} is used by {named}. Publish them without it first.")

    def remove(gate: Gate) -> None:
        if (whole := with_its_shards(store.db, gate)).used or whole.waiting:
            raise ConflictError(f"Runs still hold or wait for the pool {name!r}. Let them finish first.")
        gate.size, gate.is_off, gate.description = None, False, ""

    _change(store, pool_gate(name), remove)


def get_parallelism(store: Store) -> LimitView:
    return _view(store, read_gate(store.db, PARALLELISM))


def set_parallelism(store: Store, slots: int) -> LimitView:
    return _change(store, PARALLELISM, lambda gate: _resize(gate, slots))


def set_hold(store: Store, is_held: bool) -> LimitView:
    """On hold no task starts. Events are kept, runs are created, and tasks already sent to workers finish.

    A restored stack is on hold too, with its scheduler suspended. The end of the hold ends both.
    """
    was_restored = False

    def change(gate: Gate) -> None:
        nonlocal was_restored
        gate.is_held = is_held
        if not is_held and gate.suspension and gate.suspension.is_for_a_restore:
            if gate.suspension.restoring:
                raise ConflictError(HALF_RESTORED)
            gate.suspension, was_restored = None, True

    view = _change(store, PARALLELISM, change)
    if was_restored:
        store.queues.wake(Wake(key=key) for _, key in store.db.due(store.runtime.now()))
    return view


def _pools_of(dags: list[SerializedDag]) -> list[tuple[str, set[str]]]:
    return [(dag.dag_id, {each.pool for task in dag.tasks for each in task.placings}) for dag in dags]


def _resize(gate: Gate, slots: int) -> None:
    if not UNLIMITED <= slots <= limits.SLOTS:
        raise StillairError(f"{slots} is no number of slots. Give 0 to {limits.SLOTS:,}, or -1 for no limit.")
    gate.is_off, gate.was_resized = slots == UNLIMITED, gate.may_have_waiters
    gate.size = None if gate.is_off else slots


def _change(store: Store, name: str, change: Callable[[Gate], None]) -> LimitView:
    def read_change_write() -> Gate:
        gate = read_gate(store.db, name)
        change(gate)
        gate.call_waiters(store.runtime.now() + CHECK_AFTER)
        store.db.commit(gate.save())
        return gate

    gate = store.db.until_won(read_change_write)
    store.queues.wake([Wake(key=gate.key)] if gate.may_have_waiters else [])
    return _view(store, gate)


def _view(store: Store, stored: Gate) -> LimitView:
    gate = with_its_shards(store.db, stored)
    size = DEFAULT_SIZES.get(gate.name) if gate.size is None else gate.size
    name, slots = gate.name.removeprefix(POOL_PREFIX), None if gate.is_off else size
    return filled(LimitView, gate, name=name, slots=slots, waiting_runs=gate.waiting)
