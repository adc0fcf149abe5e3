"""One hub's own account in moto, whose state is global to the process."""

import threading
from collections import deque
from functools import cache
from typing import Any, ClassVar, cast

import moto.core.utils
from moto.core.base_backend import AccountSpecificBackend, BackendDict
from moto.core.loaders import create_loader
from moto.core.model_instances import reset_model_data
from moto.core.models import DEFAULT_ACCOUNT_ID, MockAWS, botocore_stubber
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import Item
from moto.s3.models import s3_backends
from moto.sqs.models import Message, sqs_backends

from stillair.errors import StillairError
from stillair.local.corrections.dynamodb import (
    CorrectedDynamoDB,
    leave_sizes_to_the_backend,
    speed_up_expressions,
)
from stillair.local.corrections.s3 import NotifyingS3
from stillair.local.corrections.sqs import CorrectedSQS, QueueContext
from stillair.local.session import LocalSession
from stillair.local.variables import REGION

# Every use of moto holds this lock. This alone makes conditional writes and transactions atomic.
LOCK = threading.RLock()

speed_up_expressions()
leave_sizes_to_the_backend()
# moto would list every service's folder again for each model that it loads.
moto.core.utils.create_loader = cache(create_loader)  # type: ignore[attr-defined]


MOCK_TOO_LATE = (
    "mock_aws() cannot start while a local stack is running, since it would empty that stack. "
    "Start it before dag.test() or the first use of the `stillair` fixture."
)


def is_aws_mocked() -> bool:
    """Whether a test's own `mock_aws()` is active. It keeps its data in moto's default account."""
    return botocore_stubber.enabled


class _BucketOwners:
    """moto has one table of buckets' names. Who holds the lock gets a hub's, and a test's mock its own."""

    def __init__(self) -> None:
        self.of_mock = self.of_hub = s3_backends.bucket_accounts

    def __get__(self, *_: object) -> dict[str, tuple[str, str]]:
        return self.of_hub if LOCK._is_owned() else self.of_mock  # type: ignore[attr-defined]

    def __set__(self, _: object, owners: dict[str, tuple[str, str]]) -> None:
        self.of_hub = owners


_owners = type(s3_backends).bucket_accounts = _BucketOwners()  # type: ignore[assignment]
_start_as_usual = MockAWS.start


def _start_mock(mock: MockAWS, reset: bool = True) -> None:
    if reset and Account._open and not is_aws_mocked():
        raise StillairError(MOCK_TOO_LATE)
    _start_as_usual(mock, reset)


MockAWS.start = _start_mock  # type: ignore[assignment,method-assign]


def activate_mocks_account() -> str:
    """As `Account.activate`, for the account of `mock_aws()`. Returns its id."""
    _owners.of_hub = _owners.of_mock
    return DEFAULT_ACCOUNT_ID


class Account:
    _open: ClassVar[set[str]] = set()
    _used: ClassVar[int] = 0

    def __init__(self, session: LocalSession, context: QueueContext) -> None:
        self._context = context
        self._bucket_owners: dict[str, tuple[str, str]] = {}
        with LOCK:
            Account._used = max(Account._used, int(is_aws_mocked()))
            self.id = str(int(DEFAULT_ACCOUNT_ID) + Account._used)
            Account._used += 1
            Account._open.add(self.id)
            # moto's own session, from which it learns the regions, fails on a user's unknown profile.
            AccountSpecificBackend.get_session = lambda: session  # type: ignore[assignment,method-assign]
            # moto keeps every item and message that it ever made, for a dashboard.
            Item.instances_tracked = Message.instances_tracked = deque(maxlen=0)  # type: ignore[attr-defined]
            dynamodb_backends[self.id].backend = CorrectedDynamoDB
            sqs_backends[self.id].backend = self._new_sqs  # type: ignore[assignment]
            s3_backends[self.id].backend = self._new_s3  # type: ignore[assignment]
            self.dynamodb: Any = dynamodb_backends[self.id][REGION]
            self.sqs: Any = sqs_backends[self.id][REGION]

    def _new_sqs(self, region: str, account_id: str) -> CorrectedSQS:
        backend = CorrectedSQS(region, account_id)
        backend.context = self._context
        return backend

    def _new_s3(self, region: str, account_id: str) -> NotifyingS3:
        backend = NotifyingS3(region, account_id)
        backend.now = self._context.now
        return backend

    def activate(self) -> None:
        """Call this under the lock before using moto, which would share bucket names among all accounts."""
        s3_backends.bucket_accounts = self._bucket_owners

    @property
    def s3(self) -> NotifyingS3:
        self.activate()
        return cast(NotifyingS3, s3_backends[self.id]["aws"])

    def close(self) -> None:
        with LOCK:
            Account._open.discard(self.id)
            # A test may yet look at its mock, whose end resets all of moto.
            if not Account._open and not is_aws_mocked():
                BackendDict.reset()
                reset_model_data()
                # This cache would keep closed stacks alive, with their sockets.
                AccountSpecificBackend._generate_regions.cache_clear()
                s3_backends.bucket_accounts = {}
                _owners.of_mock.clear()
                Account._used = 0
