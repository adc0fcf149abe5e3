"""A task's state in a reply: one enumeration, of those that are stored and those that are only shown."""

from enum import StrEnum
from typing import TYPE_CHECKING

from stillair.engine.human_input import ShownState, WaitState
from stillair.engine.states import TaskState

if TYPE_CHECKING:
    StateInReply = ShownState
else:
    # Generated clients know it by this name.
    StateInReply = StrEnum("TaskState", {each.name: each.value for each in (*TaskState, *WaitState)})
