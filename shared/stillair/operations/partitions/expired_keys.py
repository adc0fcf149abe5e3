"""What the runs of an asset's consumers still tell of keys whose events have expired."""

from collections.abc import Collection, Iterator

from stillair import partitions
from stillair.documents import JsonObject
from stillair.engine.serialized import AssetSchedule, SerializedDag
from stillair.events.assets import SerializedAsset
from stillair.operations.partitions.standings import Standing, State
from stillair.operations.partitions.subjects import Subject
from stillair.partitions import PartitionMapper, UnmappableKeyError
from stillair.partitions.base import downstream_keys
from stillair.partitions.placement import DEFAULT_MAX_DOWNSTREAM_KEYS
from stillair.records.backfills import LatestRun
from stillair.records.keys import Kind
from stillair.records.runs import Run
from stillair.store.spans import get_many
from stillair.store.stack import Store

CONSUMERS_ASKED = 3


def expired_standings(store: Store, subject: Subject, keys: Collection[str]) -> dict[str, Standing]:
    """An event outlives the run that took it, so only an expired run can have had one that is gone."""
    found: dict[str, Standing] = {}
    for form, mapper in list(_built_in_mappers(subject))[:CONSUMERS_ASKED] if keys else ():
        assert form.assets
        needs_each = _needs_each_key(form.assets, mapper, subject.assets[0])
        unproven = [key for key in keys if key not in found or found[key].state is State.EXPIRED]
        for key, run in _expired_takers(store, form, partitions.from_form(mapper), unproven):
            taker = f"{form.dag_id} {run.facts.partition_key}"
            if needs_each and run.consumed and not run.consumed.missing:
                state, reason = State.DONE, f"Its events have expired, and {taker} ran with it."
            else:
                state, reason = State.EXPIRED, f"Any events have expired, and {taker} could run without it."
            found[key] = Standing(partition_key=key, state=state, reason=reason)
    return found


def keys_fed_by(mapper: PartitionMapper, key: str) -> list[str]:
    try:
        return list(downstream_keys(mapper, key, mapper.max_downstream_keys or DEFAULT_MAX_DOWNSTREAM_KEYS))
    except UnmappableKeyError:
        return []


def _built_in_mappers(subject: Subject) -> Iterator[tuple[SerializedDag, JsonObject]]:
    """A fan-out is left out, as it would multiply the keys to be read."""
    for form in subject.consumers:
        asset = subject.assets[0]
        mapper = form.assets and form.assets.mapper_for(asset.name, asset.uri)
        if mapper and not partitions.holds_user_code(mapper) and mapper["kind"] != "FanOutMapper":
            yield form, mapper


def _needs_each_key(schedule: AssetSchedule, mapper: JsonObject, asset: SerializedAsset) -> bool:
    is_optional = schedule.condition.holds(lambda each: not each.selects(asset.name, asset.uri, []))
    is_strict = mapper["kind"] == "IdentityMapper" or mapper.get("wait_policy") == {"kind": "WaitForAll"}
    return is_strict and not is_optional


def _expired_takers(
    store: Store, dag: SerializedDag, mapper: PartitionMapper, keys: Collection[str]
) -> Iterator[tuple[str, Run]]:
    fed = {key: each for key in keys for each in keys_fed_by(mapper, key)[:1]}
    latest = get_many(store.db, LatestRun, Kind.LATEST, dag.dag_id, fed.values())
    runs = get_many(store.db, Run, Kind.RUN, dag.dag_id, filter(None, (e.run_id for e in latest.values())))
    for key, downstream in fed.items():
        run = runs.get(latest[downstream].run_id or "") if downstream in latest else None
        if run and run.remains and run.consumed:
            yield key, run
