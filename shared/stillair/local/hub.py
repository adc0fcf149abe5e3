"""The hub: moto in this process, served to the stack's other processes over loopback."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from email.message import Message
from typing import Any, Self
from urllib.parse import unquote

from stillair.errors import StillairError
from stillair.local.corrections import LOCK, Account, Logbook, QueueContext, TimedQueue
from stillair.local.corrections.account import activate_mocks_account
from stillair.local.corrections.capacity import metered
from stillair.local.corrections.keeping import Contents
from stillair.local.corrections.routing import Call, is_signed_for_moto
from stillair.local.costs.ledger import Ledger
from stillair.local.server import LOOPBACK, LoopbackServer, Request, Response
from stillair.local.session import LocalSession
from stillair.local.state.entries import Entry
from stillair.local.variables import DUMMY_KEY, REGION

# The stack's functions make these for container tasks, and count them themselves.
METERED = ("CreateSecret", "DescribeSecret", "DeleteSecret")


class MotoHub:
    """A hub serves from the moment it is made until `close`. No two hubs see each other's data."""

    def __init__(
        self,
        server: LoopbackServer | None = None,
        now: Callable[[], float] = time.time,
        ledger: Ledger | None = None,
    ) -> None:
        self._ledger = ledger
        self._server = server or LoopbackServer()
        self.endpoint = self._server.endpoint
        self.session = LocalSession(self.endpoint)
        self.requests: Counter[tuple[str, str]] = Counter()
        self.queue_context = QueueContext(now, threading.Condition(LOCK))
        self._account = Account(self.session, self.queue_context)
        self.account = self._account.id
        self.logbook = Logbook(self.account, now)
        # The stack replaces these three. One that returns None leaves the request to moto.
        self.answer_for_ecs: Callable[[str, bytes], Response | None] = lambda operation, body: None
        self.answer_for_stack: Callable[[Call], Response | None] = lambda call: None
        # This one serves the console and the API, and is called without the lock.
        self.answer_for_site: Callable[[Request], Response | None] = lambda request: None
        # This one is called after each request, and returns why its changes could not be saved.
        self.save: Callable[[], str | None] = lambda: None
        # This one is called before each request, without the lock, and may `put` what that needs.
        self.prepare: Callable[[Call], None] = lambda call: None
        # With this, a test's `mock_aws()` answers each request that lacks the stack's own key.
        self.shares_with_mock = False
        # By bucket, the latest address that S3 was asked for and did not have.
        self.missed: dict[str, str] = {}
        self._contents: Contents | None = None
        self._closed = self._is_stopping = False
        self._server.start(self._answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stop_answering(self) -> None:
        with LOCK:
            self._is_stopping = True

    def close(self) -> None:
        self._server.close()
        with LOCK:
            if not self._closed:
                self._closed = True
                self._account.close()

    def _answer(self, request: Request) -> Response:
        if not is_signed_for_moto(request) and (response := self.answer_for_site(request)):
            return response
        if "Origin" in request.headers:
            return Response(403, {}, f"Call {self.endpoint} from a program, not from a web page")
        call = Call.of(request, self.account)
        signature = request.headers.get("Authorization") or unquote(request.path)
        if self.shares_with_mock and f"={DUMMY_KEY}" not in signature:
            with LOCK:
                return replace(call, account=activate_mocks_account()).answer()
        try:
            self.prepare(call)
        except StillairError as error:
            return call.error(400, "ReadingTheStackFailed", str(error))
        with LOCK:
            # A late request must not land in the next hub, which may have this one's account.
            if self._closed or self._is_stopping:
                raise ConnectionAbortedError
            self._account.activate()
            self.requests[call.service, call.operation()] += 1
            if self._contents:
                self._contents.expect(call)
            response = self._answer_call(call)
            if call.service == "s3" and response.status == 404 and "Authorization" in request.headers:
                place = unquote(request.path.partition("?")[0])[1:]
                self.missed[place.partition("/")[0]] = f"s3://{place}"
            # Nobody hears of a change, by this answer or another, until it is saved.
            return call.error(507, "NotSaved", failure) if (failure := self.save()) else response

    def _answer_call(self, call: Call) -> Response:
        body = call.request.body
        if call.service == "logs":
            self.logbook.hand_over()
        if call.service == "ecs" and (response := self.answer_for_ecs(call.target, body)):
            return response
        if response := self.answer_for_stack(call):
            return response
        if self._ledger and call.service == "dynamodb":
            return metered(self._account.dynamodb, call.target, body, call.answer)
        if self._ledger and call.service in ("ssm", "secretsmanager") and call.target not in METERED:
            self._ledger.note_secret_read(call.service, call.target)
        return call.answer()

    def contents(self, stack: str, bucket: str) -> Contents:
        """What a stack that remembers keeps of this hub. Call it once."""
        self._contents = Contents(self._account, self.logbook, stack, bucket)
        return self._contents

    def put(self, entry: Entry) -> None:
        """Add a user's bucket, object, parameter or secret. Nothing hears of it."""
        with LOCK:
            if not self._closed:
                Contents(self._account, self.logbook, "", "").put(entry)

    def warm_up(self) -> None:
        """Load what S3's first request would, while the caller waits for something else."""
        threading.Thread(target=self._list_buckets, name="stillair-warm-up", daemon=True).start()

    def _list_buckets(self) -> None:
        headers = Message()
        headers["Host"] = LOOPBACK
        with LOCK:
            if not self._closed:
                Call.of(Request("GET", "/", headers, b""), self.account).answer()

    def create_table(self, properties: dict[str, Any]) -> None:
        """Make a table from its CloudFormation properties."""
        name = properties["TableName"]
        dynamodb = self._account.dynamodb
        with LOCK:
            dynamodb.create_table(
                name,
                schema=properties["KeySchema"],
                attr=properties["AttributeDefinitions"],
                global_indexes=properties.get("GlobalSecondaryIndexes"),
                indexes=properties.get("LocalSecondaryIndexes"),
                billing_mode=properties["BillingMode"],
                throughput=None,
                streams=None,
                sse_specification=None,
                tags=[],
                deletion_protection_enabled=False,
                warm_throughput=None,
            )
            if expiry := properties.get("TimeToLiveSpecification"):
                dynamodb.update_time_to_live(name, expiry)

    def create_queue(self, properties: dict[str, Any]) -> None:
        """Make a queue from its CloudFormation properties."""
        attributes = dict(properties)
        name = attributes.pop("QueueName")
        tags = {tag["Key"]: tag["Value"] for tag in attributes.pop("Tags", [])}
        with LOCK:
            self._account.sqs.create_queue(name, tags, **attributes)

    def create_bucket(self, name: str) -> None:
        with LOCK:
            self._account.s3.create_bucket(name, REGION)

    def report_uploads(self, bucket: str, queue: str) -> None:
        with LOCK:
            self._account.s3.report_uploads(bucket, queue)

    def queue(self, name: str) -> TimedQueue:
        """A standard queue, to be used while holding `queue_context.changed`."""
        queue: TimedQueue = self._account.sqs.get_queue(name)
        return queue
