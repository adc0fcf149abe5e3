from stillair.engine.states import TASK_MOVES, TaskState, states_before


def test_every_state_can_be_reached_and_only_finished_ones_are_final():
    assert {after for allowed in TASK_MOVES.values() for after in allowed} == set(TaskState) - {
        TaskState.NONE
    }
    assert set(TASK_MOVES) == {state for state in TaskState if not state.is_finished}


def test_a_task_is_queued_only_from_a_state_that_waits():
    assert set(states_before(TaskState.QUEUED)) == {"none", "up_for_retry", "up_for_reschedule"}
