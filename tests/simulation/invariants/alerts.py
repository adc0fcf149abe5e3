from collections import Counter

from tests.simulation.invariants.base import Invariant
from tests.simulation.kernel import seconds_at
from tests.simulation.ledger import FINISHED
from tests.simulation.weather import SKEW_SECONDS

OCCASIONS = {"failed": "failure", "up_for_retry": "retry"}
# The settings of a world that has alerts.
DEADLINE_SECONDS = 120
MONITORING = """{
    "channels": {"topic": {"service": "sns", "to": ["topic"], "on": ["failure", "retry", "success", "late"]}},
    "deadlines": [{"minutes": 2}]
}"""
# A tick's reach and its lateness, with room for all the faults of a storm.
SURELY_NOTICED_AFTER = 30 * 60


class Alerts(Invariant):
    """Each failed try and each success is in just one message, and a run is called late only if it is."""

    def __init__(self, world):
        super().__init__(world)
        self._happened, self._noticed, self._amended = Counter(), Counter(), set()

    def changed(self, before, after):
        if not (after and self.world.settings.monitoring):
            return
        state, earlier = after.get("state"), (before or {}).get("state")
        if after.kind == "TASK" and earlier == "running" and state in OCCASIONS:
            self._happened[after.owner, OCCASIONS[state]] += 1
        elif after.kind == "TASK" and "note" in after and state != earlier:
            self._amended.add(after.owner)
        elif after.kind == "RUN":
            name = f"{after.owner}#{after.name}"
            self._happened[name, "success"] += state == "success" != earlier
            is_stranded = state == "failed" != earlier and "never start" in after.get("end_reason", "")
            self._happened[name, "failure"] += is_stranded
            self._amended |= {name} if after.get("amendments") else set()
        elif after.kind == "DAG" and after.get("unlogged_pause") not in (
            None,
            (before or {}).get("unlogged_pause"),
        ):
            self._happened[f"{after.name}#{after['unlogged_pause']['run_id']}", "failure"] += 1
        elif after.kind == "NOTICE" and not before:
            for alert in (each["alert"] for each in self.ledger.value(after["alerts"])):
                self._noticed[f"{alert['dag_id']}#{alert.get('run_id', '')}", alert["occasion"]] += alert.get(
                    "count", 1
                )
        elif after.kind == "LATE":
            self.require(seconds_at(after["deadline"]) <= self.now + SKEW_SECONDS, f"{after} is not late yet")

    def audit(self):
        if not self.world.settings.monitoring:
            return
        for name, occasion in {*self._happened, *self._noticed}:
            happened, noticed = self._happened[name, occasion], self._noticed[name, occasion]
            is_of_partitions = name.endswith("#")
            is_right = noticed <= 1 or is_of_partitions if occasion == "late" else noticed == happened
            self.require(
                is_right or name in self._amended, f"{name}: {noticed} alerts of {happened} {occasion}"
            )
        for run in self.ledger.rows("RUN"):
            name, facts = f"{run.owner}#{run.name}", run["facts"]
            took = seconds_at(run["ended_at"]) - seconds_at(facts["run_after"])
            is_plain = (
                run["state"] in FINISHED and facts["run_type"] != "backfill" and name not in self._amended
            )
            if is_plain and took > DEADLINE_SECONDS + SURELY_NOTICED_AFTER:
                self.require(self._noticed[name, "late"], f"{run} was late, and nobody was told")
        dispatches = [row["dispatch"] for row in self.ledger.rows("DISPATCH")]
        told = sum(
            sum(a.get("count", 1) for a in each["alerts"]) + each.get("left_out", 0) for each in dispatches
        )
        self.require(
            told == self._noticed.total(), f"messages tell of {told} of {self._noticed.total()} alerts"
        )
        delivered = sum("error" not in each for each in dispatches)
        self.require(
            delivered <= len(self.world.cloud.sns.subjects), "a message that counts as sent never was"
        )
