"""Doing what an answer suggests, in a copy of the world, and seeing the cause go."""

import os
import traceback

from tests.simulation.kernel import HOUR, MINUTE, seconds_at
from tests.simulation.why.answers import WrongAnswerError, instance_name, require, tree

# The command itself removes these. Time would remove some of them too, so it is given none.
AT_ONCE = {
    *("paused", "on_hold", "limit_full", "limit_reserved", "limit_too_small", "on_long_queue"),
    *("keys_missing", "event_missing", "overdue", "dropped", "refresh_not_asked", "quiet_period"),
}
# With no command to give, these need only time.
PASSING = {
    *("tick_due", "planning", "being_changed", "run_not_due", "run_starting", "run_ending", "being_judged"),
    *("ready_to_start", "awaits_worker", "running", "worker_lost", "stopping", "awaits_retry", "awaits_poke"),
    *("ready_to_fire", "being_rejudged", "events_on_their_way", "refresh_starting", "becoming_fresh"),
    *("quiet_period", "deadline", "awaits_fargate"),
}
# A message that the storm lost is sent again within an hour.
LOOKS = (2, 15, 2 * MINUTE, 10 * MINUTE, 2 * HOUR)


def in_a_copy(world, work):
    """Returns its complaint, if any. The world itself is left as it was, so every remedy meets one state."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        with open(reading) as pipe:
            complaint = pipe.read()
        has_died = os.waitpid(child, 0)[1] != 0
        return complaint or ("its process died" if has_died else None)
    try:
        _leave_alone(world)
        work()
        require(not world.failures, "".join(world.failures))
    except BaseException as error:
        os.write(
            writing, (str(error) if isinstance(error, WrongAnswerError) else traceback.format_exc()).encode()
        )
    finally:
        os._exit(0)


def _leave_alone(world):
    """No more faults, and nobody else's commands, which might remove the cause or bring it back."""
    world.weather.is_stormy = world.trace.is_on = False
    world.is_left_alone = True
    world.lambdas.come_back()
    for process in list(world.kernel.processes):
        if process.role == "operator":
            world.kernel.kill(process)


def follow_advice(world, terminal, words, cause, commands):
    sent = [each[each.index("--partition-key") + 1] for each in commands if "--partition-key" in each]
    # Only a few of many keys are suggested. One that the cause does not name must excuse none of the others.
    before = _marks(world, cause, [each for each in sent if each in cause["details"].get("keys", ())])
    for _, *arguments in commands:
        result = terminal.run(*arguments)
        require(result.exit_code == 0, f"{arguments} is refused: {result.output}")
    for seconds in [0] if cause["code"] in AT_ONCE else LOOKS:
        world.kernel.run(world.kernel.now + seconds)
        causes = list(tree(terminal.why(*words)["causes"]))
        # While a clear is being applied, it is all that is said of its run.
        is_hidden = seconds and any(
            each["code"] == "being_changed" and each["subject"]["run_id"] == cause["subject"]["run_id"]
            for each in causes
        )
        if not (is_hidden or any(before & _marks(world, each) for each in causes)):
            return
    raise WrongAnswerError(f"after {commands} it still says: {cause['message']}")


def wait_out(world, terminal, waits):
    """`waits` has the words of a question, and a cause in its answer that only time is said to remove."""
    left = [(words, cause, _marks(world, cause)) for words, cause in waits]
    for seconds in LOOKS:
        world.kernel.run(world.kernel.now + seconds)
        answers = {words: terminal.why(*words)["causes"] for words in dict.fromkeys(each[0] for each in left)}
        left = [
            (words, cause, marks)
            for words, cause, marks in left
            if any(marks & _marks(world, each) for each in tree(answers[words]))
        ]
    for _, cause, _ in left:
        is_far_off = cause["until"] and seconds_at(cause["until"]) > world.kernel.now - HOUR
        require(is_far_off, f"hours later it still says of {cause['subject']}: {cause['message']}")


def _marks(world, cause, keys=()):
    """What makes a cause the same one later. A task's next try, or a partition's next wait, is another."""
    subject, details, ledger = cause["subject"] or {}, cause["details"], world.ledger
    if subject.get("task_id"):
        owner, name = f"{subject['dag_id']}#{subject['run_id']}", instance_name(subject)
        # A mapped task as a whole has no tries, but its instances do.
        own = (row for row in ledger.rows("TASK", owner) if name in (row.name, row.name.partition("#")[0]))
        occasion = sum(row.get("attempt") or 0 for row in own)
    elif subject.get("run_id"):
        occasion = (ledger.get("RUN", subject["dag_id"], subject["run_id"]) or {}).get("ended_at")
    elif cause["code"] == "no_schedule":
        occasion = len(ledger.rows("RUN", subject["dag_id"]))
    elif subject and cause["code"] != "paused":
        row = ledger.get("PARTITION", subject["dag_id"], f"#{subject['partition_key'] or ''}") or {}
        occasion = row.get("firing", 0), details.get("run_after")
    else:
        occasion = None
    whole = cause["code"], *subject.values(), occasion, details.get("limit"), details.get("asset")
    return {(*whole, each) for each in keys or details.get("event_ids") or details.get("keys") or [None]}
