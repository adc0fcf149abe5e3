"""What one consumer has collected towards its next run for one partition key."""

from collections.abc import Callable
from datetime import datetime

from stillair.documents import Document, Instant, Payload
from stillair.events.assets import AssetEvent, AssetSelector, Condition
from stillair.partitions import Anchor, DateVerdict, Placement, carried_date, decide_date, merge_carried


def input_name(selector: AssetSelector) -> str:
    """Names one input of a condition. An alias may share its name with an asset."""
    return f"alias:{selector.alias}" if selector.alias else f"asset:{selector.label}"


def inputs_fed_by(condition: Condition, event: AssetEvent) -> list[str]:
    asset = event.asset
    fed = (each for each in condition.selectors() if each.selects(asset.name, asset.uri, event.aliases))
    return sorted({input_name(selector) for selector in fed})


class InputCount(Document):
    asset: str
    have: int = 0
    needed: int = 1
    # This counts the members of a rollup's window. It is None for an input that is no rollup.
    size: int | None = None
    anchor: Anchor = Anchor()
    # A user's own window cannot be listed without their code, so its members are kept.
    members: Payload | None = None

    @property
    def is_met(self) -> bool:
        return self.have >= self.needed


class Collection(Document):
    inputs: dict[str, InputCount] = {}
    carried: list[Instant] = []
    # This is the greatest loop depth among the collected events: see `engine/loops.py`.
    depth: int = 0
    opened_at: Instant | None = None

    def add(
        self, name: str, asset: str, placement: Placement, is_new_member: bool, members: Payload | None
    ) -> None:
        count = self.inputs.setdefault(name, InputCount(asset=asset))
        count.needed, count.size, count.anchor = placement.needed, placement.size, placement.anchor
        count.members = members
        if placement.size is None:
            count.have = 1
        elif is_new_member:
            count.have += 1

    def carry(self, date: datetime | None) -> None:
        self.carried = merge_carried(self.carried, date)

    def is_met(self, selector: AssetSelector) -> bool:
        count = self.inputs.get(input_name(selector))
        return count is not None and count.is_met

    def shortfall(self, condition: Condition, name: Callable[[AssetSelector], str] | None = None) -> str:
        """Say why the collection has not become a run. `name` resolves assets that are given by reference."""
        lacks = {}
        for selector in condition.unmet(self.is_met):
            count, asset = self.inputs.get(input_name(selector)), name(selector) if name else selector.label
            lacks[asset] = (
                f"has {count.have} of the {count.needed} keys needed" if count else "has no event yet"
            )
        if not lacks:
            return "The asset condition is met, and the run waits for a slot of max_active_runs."
        return "; ".join(map(" ".join, lacks.items())) + "."

    def date_verdict(self) -> DateVerdict:
        anchors = {count.asset: count.anchor for count in self.inputs.values()}
        return decide_date(anchors, carried_date(self.carried))
