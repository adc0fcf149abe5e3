from itertools import product

import pytest

from stillair.engine.states import TaskState, TriggerRule
from stillair.engine.trigger_rules import Decision, Needs, Role, Tally, decide
from tests.conformance import vectors

FINISHED = ["success", "failed", "upstream_failed", "skipped"]


def tally_of(states):
    tally = Tally()
    for state in states:
        if state in FINISHED:
            tally = tally.with_result(Role(), [TaskState(state)], is_finished=True)
    return tally


def test_every_recorded_decision():
    cases = vectors("trigger_rules")
    wrong = [
        case
        for case in cases
        if decide(TriggerRule(case["rule"]), tally_of(case["upstream"]), Needs(len(case["upstream"])))
        != case["decision"]
    ]
    assert cases
    assert wrong == []


@pytest.mark.parametrize("rule", TriggerRule)
def test_a_task_is_decided_by_its_last_upstream_and_never_goes_back_to_waiting(rule):
    for states in product(FINISHED, repeat=4):
        waits = [decide(rule, tally_of(states[:seen]), Needs(4)) is Decision.WAIT for seen in range(5)]
        assert waits == sorted(waits, reverse=True)
        assert not waits[-1]


def test_a_failure_outweighs_a_skip():
    tally = tally_of(["skipped", "failed"])
    assert decide(TriggerRule.ALL_SUCCESS, tally, Needs(3)) is Decision.UPSTREAM_FAILED


def test_the_old_names_are_the_same_rules_and_there_are_13():
    assert (TriggerRule.DUMMY, TriggerRule.NONE_FAILED_OR_SKIPPED) == (
        "always",
        "none_failed_min_one_success",
    )
    assert len(TriggerRule) == 13
