"""The supervisor's side of a watcher's turn. It stores each event before the trigger may go on."""

from functools import partial
from itertools import count

from pydantic import JsonValue

from stillair.documents import digest
from stillair.engine.tries import TryOutcome
from stillair.engine.watchers import TurnReport, TurnRequest
from stillair.events.assets import AssetEvent
from stillair.records.assets import AssetDirectory
from stillair.records.events import event_key, event_writes, stored_event
from stillair.records.items import CHECK_AFTER, in_transactions
from stillair.records.jobs import Job
from stillair.records.messages import Wake, WatcherOrder
from stillair.records.watchers import receipt_key, receipts
from stillair.store.stack import Store
from stillair.worker.host_handle import Host
from stillair.worker.protocol import Assignment
from stillair.worker.services import Services
from stillair.worker.supervisor import Supervisor

# A turn with a backlog ends after this long, since a new version of the trigger waits for its end.
LONGEST_TURN_SECONDS = 300
# A watcher that stays on gets longer turns, since each new turn leaves a gap of a few seconds.
LONGEST_STAY_SECONDS = 840
# This much time is kept for loading the DAG's file before a turn, and stopping the trigger after it.
MARGIN_SECONDS = 60
DENIED = ("AccessDenied", "not authorized to perform")


class TurnServices(Services):
    """`WatcherServices` says what each method means."""

    def __init__(self, store: Store, order: WatcherOrder, job: Job) -> None:
        super().__init__(store, job, is_task=False)
        self._order = order
        self._directory = AssetDirectory(store)
        self._numbers = count()

    def store_event(self, trigger: int, payload: JsonValue, messages: list[str]) -> None:
        store = self._store
        # An event with no message to identify it counts as new whenever it comes.
        origin = sorted(messages) or [str(self._job.key), str(self._job.attempt), str(next(self._numbers))]
        events = [
            AssetEvent(
                id=digest(asset, *origin),
                asset=self._directory.resolve(asset),
                timestamp=store.runtime.now(),
                extra={"from_trigger": True, "payload": payload},
            )
            for asset in self._order.triggers[trigger].assets
        ]
        store.db.until_won(partial(self._store_once, events, messages))
        store.queues.wake(Wake(key=event_key(event.id)) for event in events)

    def stored_messages(self, messages: list[str]) -> list[str]:
        found = self._store.db.read(map(receipt_key, messages))
        return [message for message in messages if receipt_key(message) in found]

    def _store_once(self, events: list[AssetEvent], messages: list[str]) -> None:
        store, now = self._store, self._store.runtime.now()
        already = store.db.read(event_key(event.id) for event in events)
        # After a stall past the lease, a later turn may have stored these messages in another event.
        groups = [[self._job.check_running()]] if messages else []
        for event in events:
            if event_key(event.id) not in already:
                stored = stored_event(store.blobs, event)
                stored.due_at = now + CHECK_AFTER
                groups.append(event_writes(event, stored))
        # The receipts go last, so that a crash between two transactions repeats an event and loses none.
        groups += ([receipt.put()] for receipt in receipts(messages, now))
        for writes in in_transactions(groups):
            store.db.commit(*writes)


def take_turn(
    store: Store, supervisor: Supervisor, host: Host, order: WatcherOrder, queue: str
) -> TryOutcome:
    if not store.runtime.executes_tasks:
        return TryOutcome(result="success")
    seconds_left = supervisor.seconds_left
    longest = LONGEST_STAY_SECONDS if order.stays else LONGEST_TURN_SECONDS
    last = store.blobs.document(TurnReport, order.last_report) if order.last_report else TurnReport()
    request = TurnRequest(
        watcher_id=order.watcher_id,
        triggers=[
            each.model_copy(update={"root": str(host.dag_folder(store.blobs, each.root))})
            for each in order.triggers
        ],
        seconds=min(longest, max(seconds_left - MARGIN_SECONDS, seconds_left / 3)),
        stays=order.stays,
        is_asked_for=order.is_asked_for,
        memory=last.memory,
    )
    first = request.triggers[0]
    assignment = Assignment(dag_id=first.dag_id, root=first.root, file=first.file, turn=request)
    blocks = "The trigger never gave way. Have it await asyncio.sleep, and not call time.sleep."
    outcome = supervisor.run(assignment, request.seconds + MARGIN_SECONDS, blocks)
    if outcome.error and any(sign in outcome.error for sign in DENIED):
        outcome.error = (
            f"{outcome.error.rstrip('.')}. Add that action to `allow` under [queues.{queue}] in "
            "stillair.toml, and deploy. An SQS queue needs sqs:ReceiveMessage and sqs:DeleteMessage."
        )
    return outcome
