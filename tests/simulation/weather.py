"""Which faults happen, and when. Everything that is left to chance outside the workload is drawn here.

A seed has a random few of these faults, at random rates.

- Any request: A crash before or after it; a lost response; landing up to 30 s late; throttling; errors,
  singly or for up to 30 s; slowness.
- DynamoDB: Transaction conflicts; an index up to 90 s stale; reads that show half of a transaction; short
  and empty pages; unprocessed keys.
- SQS: Repeated, late and reordered messages; failed entries of a batch; dropped messages, but for
  producers'.
- Lambda: Doubled and missed ticks; a worker that dies, stalls for up to 4 minutes, or is cut off from
  DynamoDB for up to 3; clocks 3 s off; an outage of up to a day.
"""

from collections import Counter
from random import Random

# The chance of each at one opportunity, in a storm of middling strength.
FAULTS = {
    "crash before": 0.006,
    "crash after": 0.006,
    "lost response": 0.02,
    "late request": 0.004,
    "server error": 0.01,
    "throttle": 0.02,
    "brownout": 0.001,
    "conflict": 0.04,
    "slow request": 0.08,
    "stall": 0.006,
    "stale": 0.15,
    "torn read": 0.3,
    "short page": 0.2,
    "unprocessed keys": 0.1,
    "failed entries": 0.08,
    "repeated message": 0.08,
    "late message": 0.05,
    "dropped message": 0.06,
    "doubled tick": 0.2,
    "missed tick": 0.2,
    "worker dies": 0.008,
    "worker stalls": 0.008,
    "worker cut off": 0.01,
    "clock skew": 0.3,
}
# Under these alone a dead worker is noticed in time. Lost ticks and wakes would add to it.
MILD_FAULTS = ("worker dies", "clock skew")
SKEW_SECONDS = 3


def draw_rates(random):
    """A different few each time, since faults that always come together hide one another."""
    if random.random() < 0.1:
        return {fault: FAULTS[fault] * 3 for fault in MILD_FAULTS}
    share = random.choice([0.3, 0.6, 1])
    return {
        fault: rate * random.choice([0.3, 1, 3]) for fault, rate in FAULTS.items() if random.random() < share
    }


class Weather:
    def __init__(self, kernel, seed, rates=None, on_fault=lambda fault: None):
        self.rates = rates or {}
        self.is_stormy = False
        self.seen = Counter()
        self.random = Random(f"weather {seed}")
        # When the request in hand left its client.
        self.sent_at = 0
        self._kernel, self._on_fault = kernel, on_fault

    @property
    def is_mild(self):
        return set(self.rates) <= set(MILD_FAULTS)

    def now(self):
        return self._kernel.now

    def time_in_flight(self):
        return self.now() - self.sent_at

    def happens(self, fault):
        if not (self.is_stormy and fault in self.rates and self.random.random() < self.rates[fault]):
            return False
        self.note(fault)
        return True

    def note(self, fault):
        self.seen[fault] += 1
        self._on_fault(fault)

    def lag(self, fault, longest):
        """Nothing, or up to so many seconds, and more often few."""
        return longest * self.random.random() ** 2 if self.happens(fault) else 0

    def some_of(self, fault, things, spare=0):
        if len(things) <= spare or not self.happens(fault):
            return []
        return self.random.sample(things, self.random.randint(1, len(things) - spare))

    def up_to(self, most):
        return self.random.uniform(0, most)

    def below(self, count):
        return self.random.randrange(count)

    def shuffle(self, things):
        self.random.shuffle(things)
