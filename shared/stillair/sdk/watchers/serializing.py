"""Gathering the watchers of the assets that a DAG names, for its serialized DAG."""

from collections.abc import Iterator
from typing import Any

from stillair import limits
from stillair.engine.watchers import USUAL_INTERVAL_SECONDS, SerializedTriggerWatcher
from stillair.errors import DefinitionError, LimitError
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.sdk.assets.assets import Asset, BaseAsset
from stillair.sdk.assets.s3_watcher import S3Watcher
from stillair.sdk.assets.schedules import AssetTriggeredTimetable, PartitionedAssetTimetable
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder
from stillair.sdk.triggers.base import MUST_STAY, BaseEventTrigger, identity_of
from stillair.sdk.watchers.declaring import AssetWatcher, rebuilt


def watchers_in(dag: DAG) -> list[tuple[Asset, Any]]:
    named: list[BaseAsset] = [each for task in dag.tasks for each in (*task.inlets, *task.outlets)]
    if isinstance(dag.timetable, AssetTriggeredTimetable):
        named.append(dag.timetable.asset_condition)
    distinct = {
        (asset.name, id(each)): (asset, each) for asset in _assets_in(named) for each in asset.watchers
    }
    return list(distinct.values())


def serialized_watchers(dag: DAG) -> dict[str, Any]:
    """Returns the serialized DAG's two fields for watchers."""
    objects: dict[str, SerializedS3Watcher] = {}
    triggers: dict[tuple[str, str], SerializedTriggerWatcher] = {}
    for asset, watcher in watchers_in(dag):
        if isinstance(watcher, S3Watcher):
            objects[watcher.to_serialized(asset.name).to_json()] = watcher.to_serialized(asset.name)
        elif isinstance(watcher, AssetWatcher):
            serialized = _serialized_watcher(dag, asset, watcher)
            if triggers.setdefault((asset.name, watcher.name), serialized).identity != serialized.identity:
                raise DefinitionError(
                    f"The asset {asset.name!r} has two watchers called {watcher.name!r}. Rename one of them."
                )
        else:
            raise DefinitionError(
                f"The asset {asset.name!r} has a {type(watcher).__name__} among its watchers. "
                "Give AssetWatcher(name=..., trigger=...), or an S3Watcher."
            )
    if (count := len(objects) + len(triggers)) > limits.WATCHERS_PER_DAG:
        raise LimitError(
            f"The DAG's assets have {count:,} watchers; the limit is {limits.WATCHERS_PER_DAG}. "
            "Let one pattern cover more objects, or split the DAG."
        )
    return {
        "watchers": [objects[key] for key in sorted(objects)],
        "trigger_watchers": [triggers[key] for key in sorted(triggers)],
    }


def _serialized_watcher(dag: DAG, asset: Asset, watcher: AssetWatcher) -> SerializedTriggerWatcher:
    subject = f"The watcher {watcher.name!r} of the asset {asset.name!r}"
    try:
        path, arguments = watcher.trigger.serialize()
        identity, trigger = identity_of([path, arguments]), rebuilt(watcher.trigger)
        stream = trigger.shared_stream_key() if isinstance(trigger, BaseEventTrigger) else None
        stream = None if stream is None else identity_of(stream)
    except Exception as error:
        raise DefinitionError(
            f"{subject} has a trigger that cannot be built from its serialize(). {one_line(error)}"
        ) from error
    interval = watcher.interval
    if interval is None and path in MUST_STAY:
        interval = 0
        message = (
            f"{subject} keeps a worker running all the time, since its broker keeps no message for a "
            "subscriber that is away. Give it interval=0 to accept that cost."
        )
        warn_ignored(message, dag.dag_id, dag.source_line)
    if getattr(watcher.trigger, "_trigger_queue", None):
        message = (
            f"{subject} has a trigger_queue, which has no effect. To choose its workers, add a route with "
            f'operator = "{path.rpartition(".")[2]}" to stillair.toml.'
        )
        warn_ignored(message, dag.dag_id, dag.source_line)
    timetable = dag.timetable
    if isinstance(timetable, PartitionedAssetTimetable) and asset in _assets_in([timetable.asset_condition]):
        message = (
            f"{subject} gives events with no partition key, which start no run of this partitioned DAG. "
            "Schedule another DAG on a watched asset, and have its task add the partition."
        )
        warn_ignored(message, dag.dag_id, dag.source_line)
    choices = (interval, folder.options().watcher_interval, USUAL_INTERVAL_SECONDS)
    return SerializedTriggerWatcher(
        asset=asset.name,
        name=watcher.name,
        trigger=path,
        identity=identity,
        stream=stream,
        interval=next(each for each in choices if each is not None),
        **({"queue": queue} if (queue := folder.options().default_queue) else {}),
    )


def _assets_in(members: list[BaseAsset]) -> Iterator[Asset]:
    assets = (each for member in members if isinstance(member, BaseAsset) for each in member.members())
    return (each for each in assets if isinstance(each, Asset))
