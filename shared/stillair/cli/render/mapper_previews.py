"""Printing what a DAG's mappers make of a key."""

from collections.abc import Iterator
from datetime import timedelta

from rich.text import Text

from stillair.cli.render.terminal import (
    INDENT,
    aligned,
    badge,
    counted,
    hanging,
    heading,
    plain,
    print_lines,
    some_of,
)
from stillair.operations.partitions.mapper_previews import (
    AssetPreview,
    DeadlinePreview,
    KeyPreview,
    MapperPreview,
)
from stillair.partitions import DateVerdict
from stillair.times import as_minute

MEMBERS_SHOWN = 4
KEYS_SHOWN = 32
VERDICTS = {
    "anchor": "the mapper's date for the key",
    "carried": "the event's own",
    "none": "no mapper dates the key, and no date is carried",
    "conflict": "the mappers disagree",
    "mapper_error": "a mapper failed",
}
ACTIONS = {
    "alert": "alerts and goes on waiting",
    "run": "runs with what has come",
    "give_up": "is given up",
}


def print_preview(preview: MapperPreview, shows_all: bool) -> None:
    title = Text.assemble(
        f"DAG {plain(preview.dag_id)}, an event with the key ", (plain(preview.partition_key), "bold")
    )
    lines = [title]
    if [each.asset for each in preview.assets] != [preview.condition]:
        lines += hanging("A partition runs on ", preview.condition)
    print_lines([*lines, *(line for each in preview.assets for line in _asset(each, shows_all))])


def _asset(preview: AssetPreview, shows_all: bool) -> Iterator[Text]:
    yield from heading(f"From {preview.asset}")
    yield from hanging(INDENT, Text(plain(preview.mapper), "dim"))
    if preview.refusal:
        yield from hanging(Text.assemble(INDENT, badge("rejected"), "  "), preview.refusal)
    shown = preview.partitions if shows_all else preview.partitions[:KEYS_SHOWN]
    if len(shown) > 1 and not any(each.members for each in shown):
        yield from _fan_out(shown, len(preview.partitions))
    else:
        yield from (line for each in shown for line in _partition(each, shows_all))
    if left := len(preview.partitions) - len(shown):
        yield Text(f"{INDENT}and {left:,} more: add --all", "dim")


def _fan_out(previews: list[KeyPreview], count: int) -> Iterator[Text]:
    deadline = previews[0].deadline
    names = (counted(count, "partition"), "partition_date", "Deadline" if deadline else "")
    rows = [
        (each.partition_key, _date(each.date_verdict), each.deadline and _when(each.deadline))
        for each in previews
    ]
    yield from aligned([[Text(name, "bold") if name else None for name in names], *rows])
    if detail := previews[0].date_verdict.detail:
        yield from hanging(INDENT, detail)
    if deadline:
        yield Text(f"{INDENT}At its deadline, each partition {ACTIONS[deadline.action]}.")


def _partition(preview: KeyPreview, shows_all: bool) -> Iterator[Text]:
    verdict, members, deadline = preview.date_verdict, preview.members, preview.deadline
    fields: dict[str, object] = {
        "Partition": Text(plain(preview.partition_key), "bold"),
        "partition_date": f"{_date(verdict)}: {verdict.detail or VERDICTS[verdict.why]}",
        "Deadline": deadline and f"{_when(deadline)}, when it {ACTIONS[deadline.action]}",
    }
    if members is not None:
        needs = "all" if preview.needed == len(members) else f"{preview.needed:,}"
        fields["This key"] = (
            "is a member" if preview.is_member else Text("is no member, and does not count", "yellow")
        )
        fields["Members"] = f"{len(members):,}, of which it needs {needs}"
    yield from aligned([(name, value) for name, value in fields.items() if value])
    yield from some_of(members or [], None if shows_all else MEMBERS_SHOWN, INDENT * 2)


def _date(verdict: DateVerdict) -> str:
    return f"{as_minute(verdict.date) if verdict.date else 'null'} ({verdict.why})"


def _when(deadline: DeadlinePreview) -> str:
    return (
        as_minute(deadline.at)
        if deadline.at
        else f"{timedelta(seconds=deadline.seconds)} after its first event"
    )
