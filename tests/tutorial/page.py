"""The tutorial's code blocks, and whether an output is the one that a block shows."""

import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"
PROMPT = r"(?:\(Pdb\)|\[y/N\]:) "


@dataclass(frozen=True)
class Block:
    """`kind` is all that follows the opening fence. Readers see the effect of only its first word."""

    kind: str
    text: str


def blocks():
    return [Block(*each) for each in re.findall(r"(?ms)^```(.*?)\n(.*?)^```$", PAGE.read_text("utf-8"))]


def answers(shown):
    """What the reader types at the prompts of an output."""
    return re.findall(PROMPT + r"(.*\n)", shown)


def echoed(output, typed):
    """A terminal shows each answer after its prompt, and a pipe does not."""
    left = iter(typed)
    return re.sub(PROMPT, lambda prompt: prompt[0] + next(left, ""), output)


def first_missing(shown, output):
    """Each line must be a whole line of the output, in order. `…` is any text, and columns may be wider."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    for line in (" ".join(line.split()) for line in shown.splitlines()):
        pattern = re.compile(".*".join(map(re.escape, line.split("…"))))
        if line not in ("", "…") and not any(map(pattern.fullmatch, lines)):
            return line
    return None


def patched(source, diff):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other) for other in "+-"
    )
    assert source.count(old) == 1, f"The file should have these lines once:\n{old}"
    return source.replace(old, new)
