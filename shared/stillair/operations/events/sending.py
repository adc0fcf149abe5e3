"""Checking events' assets before they are sent, and sending many."""

from collections.abc import Iterator, Mapping, Sequence

from stillair import limits, names
from stillair.errors import NotFoundError
from stillair.operations.events.lineage import stack_lineage
from stillair.operations.publishing.checking import suggestion
from stillair.records.assets import AssetDirectory
from stillair.records.messages import Outgoing
from stillair.runtime import PARALLEL_REQUESTS
from stillair.store.queues import MESSAGES_PER_SEND
from stillair.store.stack import Store

EVENTS_AT_ONCE = MESSAGES_PER_SEND * PARALLEL_REQUESTS


def check_assets(store: Store, places: Mapping[str, str]) -> None:
    """Refuse the first name or URI that the stack would. `places` says where each was given, if anywhere."""
    directory = AssetDirectory(store)
    for label, place in places.items():
        try:
            directory.resolve(label)
        except NotFoundError as error:
            raise NotFoundError(f"{place and place + ': '}{_why_unknown(store, label, error)}") from None


def send_bodies(store: Store, bodies: Sequence[str], sent_for: str | None = None) -> Iterator[int]:
    """Yields how many SQS has taken so far."""
    for start in range(0, len(bodies), EVENTS_AT_ONCE):
        some = bodies[start : start + EVENTS_AT_ONCE]
        store.queues.send(Outgoing(names.EVENTS_QUEUE, body, sent_for=sent_for) for body in some)
        yield start + len(some)


def _why_unknown(store: Store, label: str, error: NotFoundError) -> str:
    assets = [node for node in stack_lineage(store).nodes if node.kind == "asset"]
    known = {each for asset in assets for each in (asset.name, asset.uri) if each}
    if label in known:
        return str(error)
    shown = limits.shorten(label, limits.ID_CHARACTERS)
    return f"No published DAG names the asset {shown!r}.{suggestion(shown, known)}"
