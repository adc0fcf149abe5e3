"""How each state of a partition looks. Its symbol alone tells it from the others."""

import sys

from rich.text import Text

from stillair.operations.partitions.standings import State

# In the legend's order: a symbol, one for output that cannot hold it, and a style.
MARKS = {
    State.DONE: ("■", "#", "green"),
    State.RUNNING: ("►", ">", "bold cyan"),
    State.FAILED: ("X", "X", "bold red"),
    State.WAITING: ("◐", "?", "bold yellow"),
    State.STALE: ("~", "~", "bold magenta"),
    State.GIVEN_UP: ("/", "/", "red"),
    State.NEVER_SEEN: ("○", "o", "yellow"),
    State.EXPIRED: ("-", "-", "dim"),
    State.NOT_DUE: ("·", ".", "dim"),
}


def symbol(state: State) -> Text:
    preferred, in_ascii, style = MARKS[state]
    return Text(preferred if (sys.stdout.encoding or "").lower().startswith("utf") else in_ascii, style)


def word(state: State) -> Text:
    return Text(state.replace("_", " "), MARKS[state][2])


def progress(have: int | None, needed: int | None) -> str | None:
    return None if needed is None else f"{have:,} of {needed:,}"


def described(state: State, have: int | None = None, needed: int | None = None) -> Text:
    share = progress(have, needed)
    return word(state) + (f" ({share})" if share else "")
