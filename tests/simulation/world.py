"""One simulated stack, with its clock, its weather and its invariants.

The handlers, the worker's supervisor and lease, the operations, the SDK, and botocore with its retries are
real. Faults come in where botocore would send. Queues, timeouts and batch sizes come from `template.yaml`.

Each invocation is a greenlet, which gives way at every request. `test_contract.py` holds the stand-ins for
DynamoDB, SQS, S3 and SNS, and moto, to the same answers. Ticks and sweeps that would find nothing are left
out. Requests that the product sends side by side go one after another, in a random order.
"""

from collections import Counter
from contextlib import contextmanager
from random import Random

from stillair.records.keys import WRITTEN_BY
from stillair.runtime import Settings
from tests.simulation.aws.wire import ENDPOINT
from tests.simulation.bodies import PADDING
from tests.simulation.cloud import STACK, Cloud
from tests.simulation.invariants.alerts import MONITORING
from tests.simulation.invariants.watch import Watch
from tests.simulation.kernel import HOUR, Kernel
from tests.simulation.lambdas import Lambdas
from tests.simulation.ledger import Ledger
from tests.simulation.operators import Operator
from tests.simulation.outcomes import Outcomes
from tests.simulation.releases import CURRENT
from tests.simulation.trace import Trace
from tests.simulation.weather import Weather

START = -90
# A lost message is sent again within an hour, and that can be needed a few times over.
TIME_TO_FINISH = 8 * HOUR


class World:
    cloud_type, lambdas_type = Cloud, Lambdas
    most_requests = 40_000
    # What tasks return.
    values = (1, 1, 1, PADDING)

    def __init__(
        self,
        seed=0,
        rates=None,
        retention=(0, 0),
        releases=(CURRENT,),
        write=None,
        start=START,
        has_alerts=False,
    ):
        self.seed, self.releases = seed, releases
        self.settings = Settings(
            STACK, "bucket", f"{ENDPOINT}/0/", "airflow", *retention, MONITORING if has_alerts else None
        )
        self.kernel = Kernel(start)
        self.trace = Trace(self.kernel, write)
        self.weather = Weather(self.kernel, seed, rates, self.trace.fault)
        self.cloud = self.cloud_type(self.kernel, self.weather, self.trace)
        # By their source text.
        self.folders = {}
        self.ledger = Ledger(self.cloud.s3.objects, self.folders)
        self.lambdas, self.operator, self.outcomes = self.lambdas_type(self), Operator(self), Outcomes(self)
        self.watch = Watch(self, self.outcomes)
        self.cloud.dynamodb.on_change = self._on_change

        self.failures, self.refusals, self.logged = [], [], Counter()
        # By event id: when a producer last sent it, and its body.
        self.sent = {}
        # By run: how often an operator has put something right, after which its tasks end differently.
        self.fixes = Counter()
        # Those that were paused, or had their mapper changed or a backfill cancelled.
        self.disturbed_dags = set()
        self.has_lost_evaluations = False
        # Deadlines and refreshes make runs, so which there are depends on timing.
        self.has_runs_by_timing = False
        self.longest_silence = 0
        # The write that the invariants are being shown is a run's step, taken by a worker.
        self.is_workers_step = False
        # The commands and the outage that were yet to come are called off.
        self.is_left_alone = False

    @contextmanager
    def running(self):
        with self.cloud.connected():
            try:
                yield self
            finally:
                self.kernel.close()

    def at(self, time, action):
        """Have the operator do something at that time."""
        self.kernel.at(time, lambda: self.is_left_alone or self._spawn(action))

    def now_do(self, action):
        """Have the operator do something, and run until that is done."""
        process = self._spawn(action)
        while not (process.dead or self.failures):
            self.kernel.run(self.kernel.now + 0.25)

    def run_until(self, is_so, most_seconds=HOUR):
        ends_at = self.kernel.now + most_seconds
        while not is_so():
            assert self.failures == [] and self.kernel.now < ends_at, self.failures
            self.kernel.run(self.kernel.now + 0.25)

    def storm_until(self, time):
        self.weather.is_stormy = True
        self.kernel.run(time)
        self.weather.is_stormy = False
        self.trace.say("weather", "the faults stop")

    def finish(self):
        """With no faults and no operator, everything must now end."""
        self.kernel.run(self.kernel.now + TIME_TO_FINISH)
        self.watch.audit()

    def draw(self, *names):
        """Chance that is the same whenever it is asked for under these names."""
        return Random(repr((self.seed, *names)))

    def retention_days(self, kind):
        return self.settings.run_retention_days if kind == "RUN" else self.settings.event_retention_days

    def is_amending(self, job):
        return job.kind == "TASK" and bool(self.ledger.run_of(job).get("amendments"))

    def note_fix(self, run):
        self.fixes[f"{run.owner}#{run.name}"] += 1
        self.outcomes.disturb(run)

    def fail(self, complaint):
        self.trace.say("FAILED", complaint)
        self.failures.append(complaint)
        self.kernel.is_stopped = True

    def unexpected(self, traceback):
        self.fail(f"An error that no fault explains:\n{traceback}")

    def _spawn(self, action):
        return self.kernel.spawn("person", "operator", lambda: action(self.operator))

    def _on_change(self, changes):
        self.watch.on_change(changes)
        # A request that lands after its sender has given up is in no process.
        role = getattr(self.kernel.current, "role", None)
        kinds = {
            (before or after)["pk"]["S"].partition("#")[0] for _, before, after in changes if before or after
        }
        if role in WRITTEN_BY and (others := kinds - WRITTEN_BY[role]):
            self.fail(f"The {role}'s role may not write {', '.join(sorted(others))}.")
        self.logged["steps of watched runs"] += sum("watched_until" in str(after) for *_, after in changes)
        self.logged["runs admitted together"] += (runs := _runs_in(changes)) * (runs > 1)
        if self.cloud.requests > self.most_requests:
            self.fail(f"It has made {self.most_requests:,} requests, and does not end.")


def _runs_in(changes):
    return sum(bool(after) and after["pk"]["S"].startswith("RUN#") for *_, after in changes)
