"""Sending asset events, one at a time or from a file, after checking them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from stillair import exact_json, limits, names
from stillair.errors import LimitError, NotFoundError
from stillair.events.bodies import BadEventError, EventBody
from stillair.operations.events.lineage import stack_lineage
from stillair.operations.wording import listed, suggestion
from stillair.records.assets import AssetDirectory
from stillair.records.dags import AssetLink, DagHead, dag_key, link_owner
from stillair.records.events import StoredEvent, event_key
from stillair.records.keys import Kind
from stillair.records.messages import Outgoing
from stillair.runtime import PARALLEL_REQUESTS
from stillair.store.queues import MESSAGES_PER_SEND
from stillair.store.stack import Store

EVENTS_AT_ONCE = MESSAGES_PER_SEND * PARALLEL_REQUESTS
# `str.splitlines` would also split at characters that a JSON string may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")
POLL_SECONDS = 0.1


def check_assets(store: Store, places: Mapping[str, str]) -> None:
    """Refuse the first name or URI that no DAG names. `places` says where each was given, if known."""
    directory = AssetDirectory(store)
    for label, place in places.items():
        try:
            directory.resolve(label)
        except NotFoundError as error:
            raise NotFoundError(f"{place and place + ': '}{_why_unknown(store, label, error)}") from None


def why_all_ignore(store: Store, label: str, has_key: bool) -> str | None:
    """Say so if the asset has consumers, and each ignores an event that has, or lacks, a partition key."""
    asset = AssetDirectory(store).resolve(label)
    owners = dict.fromkeys(map(link_owner, (asset.name, asset.uri)))
    dag_ids = {link.dag_id for owner in owners for link in store.db.records(AssetLink, Kind.LINK, owner)}
    heads = store.db.get_all(DagHead, list(map(dag_key, sorted(dag_ids))))
    takes_keys = {
        dag.dag_id: dag.assets.mapper_for(asset.name, asset.uri) is not None
        for dag in (store.dag(head.version.dag_hash) for head in heads if not head.is_retired)
        if dag.assets
        and any(each.selects(asset.name, asset.uri, []) for each in dag.assets.condition.selectors())
    }
    if not takes_keys or has_key in takes_keys.values():
        return None
    consumers = f"{asset.name}'s consumers ({listed(list(takes_keys))})"
    if has_key:
        return f"None of {consumers} is partitioned, so an event with a key starts no run. Leave the key out."
    return f"Each of {consumers} is partitioned, so an event with no key starts no run. Give it a key."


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


class Line(NamedTuple):
    # The file and the line's number, for messages.
    place: str
    asset: str
    id: str
    body: str

    @property
    def has_key(self) -> bool:
        return "partition_key" in json.loads(self.body)


def read_events(file: BinaryIO, name: str, id_prefix: str) -> list[Line]:
    """Read and check one event a line. One with no id gets `id_prefix` and its number in the file."""
    lines = enumerate(_LINE_END.split(_text_of(file, name)), 1)
    texts = [(number, text) for number, text in lines if text.strip()]
    if len(texts) > limits.EVENTS_PER_FILE:
        raise LimitError(
            f"{name} has {len(texts):,} events; the limit is {limits.EVENTS_PER_FILE:,}. Split it."
        )
    events: list[Line] = []
    first_with_id: dict[str, Line] = {}
    for count, (number, text) in enumerate(texts, 1):
        line = _read_line(f"{name}, line {number}", text, f"{id_prefix}-{count}")
        check_repeat(line, first_with_id.setdefault(line.id, line))
        events.append(line)
    return events


def check_repeat(line: Line, first: Line) -> None:
    """Refuse a line that differs from `first`, the earliest with the same id."""
    if first.body != line.body and json.loads(first.body) != json.loads(line.body):
        raise BadEventError(
            f"{line.place}: the id {line.id!r} is that of another event ({first.place}), so only one "
            "of them would count. Give each its own, or none."
        )


def _text_of(file: BinaryIO, name: str) -> str:
    content = file.read(limits.INPUT_BYTES + 1)
    if len(content) > limits.INPUT_BYTES:
        raise LimitError(f"{name} is over {limits.INPUT_BYTES // 2**20} MB. Split it.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        number = len((error.object[: error.start] + b".").splitlines())
        raise BadEventError(f"{name}, line {number}: this is not UTF-8. Save the file as UTF-8.") from None


def _read_line(place: str, text: str, default_id: str) -> Line:
    try:
        event = EventBody.from_fields(exact_json.read(text))
        event.id = event.id or default_id
        return Line(place, event.asset, event.id, event.to_body())
    except BadEventError as error:
        raise BadEventError(f"{place}: {error}") from None
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise BadEventError(
            f"{place}: this is not JSON ({cause}). Write one whole object on each line, in UTF-8, with no "
            "commas between them."
        ) from None


def send_event(
    store: Store,
    body: str,
    first_id: str | None = None,
    queue: str = names.EVENTS_QUEUE,
    group: str | None = None,
) -> str:
    """Send a body as a producer would, or again under its `first_id`. Returns the SQS message id."""
    url = store.runtime.settings.queue_url(queue)
    marks = {names.FIRST_ID_ATTRIBUTE: {"DataType": "String", "StringValue": first_id}} if first_id else {}
    request = {
        "MessageBody": body,
        "MessageAttributes": marks,
        **({"MessageGroupId": group} if group else {}),
    }
    reply = store.runtime.client("sqs").send_message(QueueUrl=url, **request)
    return str(reply["MessageId"])


def await_event(store: Store, event_id: str, seconds: float) -> StoredEvent | None:
    """Wait until every consumer has the event, or the time is up. Returns None if it is still queued."""
    give_up_at = store.runtime.elapsed() + seconds
    while True:
        stored = store.db.get(StoredEvent, event_key(event_id))
        if (stored and not stored.due_at) or store.runtime.elapsed() >= give_up_at:
            return stored
        store.runtime.sleep(POLL_SECONDS)
