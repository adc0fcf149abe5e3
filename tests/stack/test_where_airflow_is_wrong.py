"""The fault of Airflow's scheduler whose test needs a worker. `tests/rules/` has the others."""

import pytest

from tests.harness import hours


def consumer(mapper, assets='Asset("a")'):
    return f"""
class Mine(StartOfDayMapper):
    pass
with DAG("c", schedule=PartitionedAssetTimetable(assets={assets}, default_partition_mapper={mapper})):
    @task
    def count(triggering_asset_events=None): return sum(map(len, triggering_asset_events.values()))
    count()
"""


@pytest.mark.long
def test_waiting_events_move_to_their_new_keys_and_make_one_run_for_each(lab):
    lab.publish(consumer("IdentityMapper()", 'Asset("a") & Asset("b")'))
    keys = hours("2026-03-01") + hours("2026-03-02") + hours("2026-03-03")[:5]
    unreadable = lab.send("a", *keys, "eu")

    lab.publish(consumer("Mine()"))
    lab.settle()

    assert lab.results("c") == [("2026-03-01", 24), ("2026-03-02", 24), ("2026-03-03", 5)]
    assert lab.fates(unreadable) == {("c", "rejected")}
    assert lab.waiting() == {}
