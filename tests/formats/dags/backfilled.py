"""Recorded in the middle of a backfill from its asset's keys."""

from stillair import DAG, Asset, PartitionedAssetTimetable, task

with DAG("backfilled", schedule=PartitionedAssetTimetable(Asset("days"))):

    @task
    def echo(triggering_asset_events):
        return [event.partition_key for events in triggering_asset_events.values() for event in events]

    echo()
