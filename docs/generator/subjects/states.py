"""The states of tasks and runs with their legal moves, and the answers of `why`."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TypeVar

from docs.generator.markdown import code, codes, paragraphs, prose, table
from docs.generator.source import Described, by_section, described, description
from stillair.engine.states import RUN_MOVES, TASK_MOVES
from stillair.operations.why.causes import Cause, Code, Command, Explanation

State = TypeVar("State", bound=StrEnum)
ANSWER_PARTS = {"The answer": Explanation, "A cause": Cause, "A command": Command}


def _states(moves: Mapping[State, Sequence[State]]) -> str:
    first = next(iter(moves))
    arrows = [f"    {before} --> {after}" for before, allowed in moves.items() for after in allowed]
    diagram = "\n".join(["```mermaid", "stateDiagram-v2", f"    [*] --> {first}", *arrows, "```"])
    rows = [(code(state), prose(description(type(first), state.name))) for state in type(first)]
    return paragraphs(diagram, table(("State", "Meaning"), rows))


def why_json() -> str:
    rows = [
        ("" if index else title, code(each.name), prose(each.text))
        for title, model in ANSWER_PARTS.items()
        for index, each in enumerate(described(model))
    ]
    return table(("Of", "Key", "Holds"), rows)


def _code_row(member: Described) -> tuple[str, str, str]:
    meaning, _, details = member.text.partition(" Details: ")
    return code(Code[member.name]), prose(meaning), details and codes(details.rstrip(".").split(", "))


def why_codes() -> str:
    return paragraphs(
        *(
            paragraphs(f"#### {title}", table(("Code", "Meaning", "Main details"), map(_code_row, members)))
            for title, members in by_section(described(Code)).items()
        )
    )


BLOCKS = {
    "task-states": lambda: _states(TASK_MOVES),
    "run-states": lambda: _states(RUN_MOVES),
    "why-json": why_json,
    "why-codes": why_codes,
}
