"""Drawing one partition, and the symbol and the word for each state of a partition."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, tzinfo
from datetime import time as time_of_day
from zoneinfo import ZoneInfo

from rich.text import Text

from stillair.cli.render.terminal import (
    INDENT,
    aligned,
    badge,
    cell,
    counted,
    hanging,
    heading,
    hint_line,
    plain,
    print_lines,
    some_of,
)
from stillair.operations.partitions.details import Descendant, PartitionDetail
from stillair.operations.partitions.events import PartitionEvent
from stillair.operations.partitions.states import State
from stillair.times import as_minute

# Each state has a symbol, an ASCII symbol and a style, in the legend's order. No two differ by colour alone.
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
KEYS_SHOWN = 24
EVENTS_SHOWN = 8
CAUSES = {"refresh": "by a refresh", "deadline": "at its deadline", "hand": "fired by hand"}
ORIGINS = {"asset_triggered": "by its events", "scheduled": "by the schedule", "backfill": "by a backfill"}


def symbol(state: State) -> Text:
    preferred, in_ascii, style = MARKS[state]
    return Text(preferred if (sys.stdout.encoding or "").lower().startswith("utf") else in_ascii, style)


def word(state: State) -> Text:
    return Text(state.replace("_", " "), MARKS[state][2])


def described(state: State, have: int | None = None, needed: int | None = None) -> Text:
    return word(state) + ("" if needed is None else f" ({have:,} of {needed:,})")


def print_partition(detail: PartitionDetail, shows_all: bool, for_why: list[str]) -> None:
    owner = f"{'DAG' if detail.kind == 'dag' else 'Asset'} {plain(detail.name)}, partition "
    state = Text.assemble(symbol(detail.state), " ", described(detail.state, detail.have, detail.needed))
    fields = {
        "State": state,
        "Why": detail.reason,
        "Producer": detail.dag_id if detail.kind == "asset" else None,
        "Starts": detail.start and detail.timezone and _in_zone(detail.start, detail.timezone),
        "Deadline": detail.deadline and as_minute(detail.deadline),
    }
    print_lines(
        [
            Text.assemble(owner, (plain(detail.partition_key), "bold")),
            *aligned([(name, value) for name, value in fields.items() if value]),
            *_missing(detail, shows_all),
            *_events(detail, shows_all),
            *_runs(detail),
            *_descendants(detail),
            *_commands(detail, for_why),
        ]
    )


def _title(detail: PartitionDetail, name: str, count: int, which: str) -> list[Text]:
    return heading(f"{name.title()} ({f'the {which} ' * (name in detail.truncated)}{count:,})")


def _missing(detail: PartitionDetail, shows_all: bool) -> Iterator[Text]:
    if detail.missing:
        yield from heading("Missing")
    for asset, keys in detail.missing.items():
        yield cell(f"{INDENT}{asset}: {counted(len(keys), 'key') if keys else 'an event'}")
        yield from some_of(keys, None if shows_all else KEYS_SHOWN, INDENT * 2)


def _events(detail: PartitionDetail, shows_all: bool) -> Iterator[Text]:
    events = detail.events
    if not events:
        return
    corrections = [each for each in events if each.is_correction][-EVENTS_SHOWN:]
    wanted = {each.id for each in (*corrections, *events[-EVENTS_SHOWN:])}
    shown = [each for each in events if shows_all or each.id in wanted]
    numbers = {run.run_id: number for number, run in enumerate(detail.runs, start=1)}
    has_several_assets = len({each.asset for each in events}) > 1
    yield from _title(detail, "events", len(events), "newest")
    if left := len(events) - len(shown):
        yield Text(f"{INDENT}{left:,} earlier: add --all", "dim")
    yield from aligned(
        [
            (
                each.asset if has_several_assets else None,
                each.partition_key if each.outcome else each.id,
                _clock(each.timestamp),
                _fate(each, numbers),
                Text("correction", "bold magenta") if each.is_correction else None,
            )
            for each in shown
        ]
    )
    for event in shown:
        for refusal in event.refusals:
            yield from hanging(INDENT, f"{refusal.dag_id} {refusal.outcome} {event.id}: {refusal.reason}")


def _fate(event: PartitionEvent, numbers: dict[str, int]) -> Text | None:
    if event.run_id in numbers:
        return Text(f"in run {numbers[event.run_id]}")
    if event.outcome:
        return badge(event.outcome)
    return Text(f"from run {numbers[event.source_run_id]}") if event.source_run_id in numbers else None


def _runs(detail: PartitionDetail) -> Iterator[Text]:
    if detail.runs:
        yield from _title(detail, "runs", len(detail.runs), "newest")
    for number, run in enumerate(detail.runs, start=1):
        lead = f"{INDENT}{number:>{len(str(len(detail.runs)))}}  "
        cause = CAUSES[run.cause] if run.cause else ORIGINS.get(run.run_type, "triggered")
        facts = [cause, run.ended_at and f"ended {_clock(run.ended_at)}", run.has_expired and "expired"]
        yield Text.assemble(lead, badge(run.state), ", ", ", ".join(each for each in facts if each))
        yield Text(" " * len(lead) + plain(f"{run.dag_id} " * (detail.kind == "asset") + run.run_id), "dim")


def _descendants(detail: PartitionDetail) -> Iterator[Text]:
    children: dict[tuple[str, str] | None, list[Descendant]] = defaultdict(list)
    for each in detail.descendants:
        children[(each.parent.dag_id, each.parent.partition_key) if each.parent else None].append(each)

    def rows(parent: tuple[str, str] | None, depth: int) -> Iterator[tuple[Text, Text]]:
        for each in children[parent]:
            name = cell(f" {each.dag_id} {each.partition_key}")
            yield (
                Text.assemble(INDENT * depth, symbol(each.state), name),
                described(each.state, each.have, each.needed),
            )
            yield from rows((each.dag_id, each.partition_key), depth + 1)

    if detail.descendants:
        yield from _title(detail, "descendants", len(detail.descendants), "nearest")
        yield from aligned(list(rows(None, 0)))


def _commands(detail: PartitionDetail, for_why: list[str]) -> Iterator[Text]:
    dag_id, key = detail.name if detail.kind == "dag" else detail.dag_id, detail.partition_key
    commands = []
    if for_why and detail.state not in (State.DONE, State.NOT_DUE):
        commands.append(hint_line("why", *for_why))
    if dag_id and detail.run_id and detail.state in (State.FAILED, State.RUNNING):
        commands.append(hint_line("runs show", dag_id, detail.run_id))
    if dag_id and detail.state is State.STALE:
        commands.append(hint_line("partitions refresh --dry-run", dag_id, key))
    if commands:
        yield from (*heading("Look further"), *commands)


def _in_zone(time: datetime, zone: str) -> str:
    return f"{time.astimezone(zone_named(zone)):%Y-%m-%d %H:%M} {zone}"


def _clock(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}Z"


def zone_named(label: str) -> tzinfo:
    return (time_of_day.fromisoformat(f"00:00{label}").tzinfo if label[0] in "+-" else None) or ZoneInfo(
        label
    )
