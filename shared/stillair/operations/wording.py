"""Times, counts and lists in words, for messages."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from itertools import groupby

from stillair.engine.instances import UNMAPPED, split_name
from stillair.times import as_duration, as_utc

NAMES_SHOWN = 4
SPANS_SHOWN = 6


def instant(time: datetime) -> str:
    return f"{as_utc(time):%Y-%m-%d %H:%M:%S}".removesuffix(":00") + " UTC"


def duration(time: timedelta) -> str:
    return f"{time.days:,} days" if time.days >= 2 else as_duration(time)


def when(time: datetime, now: datetime) -> str:
    distance = f"in {duration(time - now)}" if time > now else f"{duration(now - time)} ago"
    return f"{instant(time)} ({distance})"


def counted(number: int, noun: str, most: int | None = None) -> str:
    """Counting stopped at `most`, so that number is only a lower bound."""
    return f"{'at least ' * (number == most)}{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], shown: int = NAMES_SHOWN) -> str:
    words = [*names[:shown], f"{len(names) - shown:,} more"] if len(names) > shown + 1 else names
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def spans(keys: Sequence[str], window: Sequence[str]) -> str:
    """Three or more keys that follow one another in the window are written as "first to last"."""
    wanted = set(keys)
    groups = [list(group) for is_in, group in groupby(window, wanted.__contains__) if is_in]
    runs = [run for group in groups for run in ([group] if len(group) > 2 else [[key] for key in group])]
    words = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs[:SPANS_SHOWN]]
    left = sum(map(len, runs[SPANS_SHOWN:]))
    return listed([*words, f"{left:,} more"] if left else words, SPANS_SHOWN)


def instance_label(name: str) -> str:
    task_id, index = split_name(name)
    return task_id if index == UNMAPPED else f"{task_id}[{index}]"


def sentence(text: str) -> str:
    return text.rstrip() + "." * (not text.rstrip().endswith((".", "?", "!", "…")))


def suggestion(given: str, known: Collection[str]) -> str:
    nearest = get_close_matches(given, list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else " Check the spelling."
