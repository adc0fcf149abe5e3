"""A world that is stopped at random, and asked why each of its runs, tasks and partitions is unfinished.

One seed in thirteen, or each with `--why`, is stopped at random moments and at the end of each storm, which
changes nothing that it does. `why` is asked about every unfinished run, task and partition, and must give
just the causes that the oracles in `why/` find in the raw items. Each command that it suggests is then
typed in a fork of the stopped world, with no faults and no other operator, and the cause must go. So must
each that is said to need only time. The resending of rejected events is left out, since it needs a change
to the DAG first.
"""

import json
import traceback
from functools import partial
from itertools import groupby
from operator import itemgetter

from tests.simulation.terminal import Terminal
from tests.simulation.why.answers import WrongAnswerError, require, tree
from tests.simulation.why.judging import Judge
from tests.simulation.why.remedies import PASSING, follow_advice, in_a_copy, wait_out
from tests.simulation.world import World

# In each storm: how many of the things that the operator or a producer does have a stop soon after.
STOPS = 4
READS = {"BatchGetItem", "Query", "GetObject"}
MOST_REQUESTS = 150


class QuestionedWorld(World):
    """It goes just as a `World` of the same seed does."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._moments, self._tried = [], set()

    def at(self, time, action):
        super().at(time, action)
        self._moments.append(time)

    def storm_until(self, time):
        random, question = self.draw("stops", time), partial(self.question, self.releases[0])
        moments = [each for each in [self.kernel.now, *self._moments] if self.kernel.now <= each < time]
        for moment in random.sample(moments, min(STOPS, len(moments))):
            self.kernel.at(moment + random.choice([0.5, 3, 20, 100]) * random.random(), question)
        super().storm_until(time)
        question()

    def question(self, release):
        if self.failures or self.is_left_alone:
            return
        self.trace.say("terminal", "asks why")
        self.logged["why: stops"] += 1
        terminal, judge, said = Terminal(self, release), Judge(self), []
        for kind, words, check in judge.questions():
            try:
                causes, requests = terminal.why(*words)["causes"], terminal.requests
                require({*requests} <= READS and len(requests) <= MOST_REQUESTS, f"it sends {requests}")
                check(causes)
                judge.check_what_is_followed(causes)
            except Exception as error:
                complaint = error if isinstance(error, WrongAnswerError) else traceback.format_exc()
                self.fail(f"why {' '.join(words)}: {complaint}")
                return
            self.logged[f"why: {kind} explained"] += 1
            said += [(words, cause) for cause in tree(causes)]
        self._try_remedies(terminal, said)
        self._try_waiting(terminal, said)

    def _try_remedies(self, terminal, said):
        """Each once in a seed."""
        for words, cause in said:
            for commands in _remedies(cause):
                if (name := (cause["code"], json.dumps(commands))) not in self._tried:
                    self._tried.add(name)
                    self.logged.update(["why: remedies tried", f"why: remedies for {cause['code']}"])
                    self._try(partial(follow_advice, self, terminal, words, cause, commands))

    def _try_waiting(self, terminal, said):
        waits = {
            (cause["code"], json.dumps(cause["subject"])): (words, cause)
            for words, cause in reversed(said)
            if cause["code"] in PASSING
        }
        if waits:
            self.logged["why: waits seen to end"] += len(waits)
            self._try(partial(wait_out, self, terminal, waits.values()))

    def _try(self, work):
        if not self.failures and (complaint := in_a_copy(self, work)):
            self.fail(f"why: {complaint}")


def _remedies(cause):
    """Commands with one purpose go together, and the others are alternatives."""
    # A rejection needs a change to the DAG first.
    commands = cause["commands"] if cause["code"] != "events_rejected" else []
    changes = (each for each in commands if each["effect"] != "inspect")
    return [[each["arguments"] for each in group] for _, group in groupby(changes, itemgetter("purpose"))]
