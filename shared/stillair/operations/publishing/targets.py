"""Where DAGs are to run, as far as a stack or a project's settings can say. None is "cannot tell"."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import packages_distributions

from stillair import names
from stillair.folders.queue_routes import Route
from stillair.installing.files import canonical
from stillair.operations.stack.pools import list_pools
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Kind, environment_name
from stillair.store.stack import Store

LAMBDA_SECONDS = 900


@dataclass
class Target:
    store: Store | None = None
    # The rest is from the project's settings. This is each queue's timeout.
    queues: Mapping[str, float] | None = None
    routes: Sequence[Route] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    # The distributions that the workers will have, and whether that is all of them.
    libraries: Set[str] = frozenset()
    has_requirements: bool = False

    def __post_init__(self) -> None:
        self._has_entry = cache(self._find_entry)
        self._queue_seconds = cache(self._find_queue)
        self._distributions = cache(packages_distributions)

    @cached_property
    def pools(self) -> dict[str, int | None] | None:
        return {pool.name: pool.slots for pool in list_pools(self.store)} if self.store else None

    def lacks_entry(self, kind: Kind, key: str) -> bool | None:
        """This machine's own environment does not count, since the workers will not have it."""
        if environment_name(kind, key) in self.environment:
            return False
        return not self._has_entry(kind, key) if self.store else None

    def lacks_queue(self, queue: str) -> bool | None:
        return self._queue_seconds(queue) is None if self.store or self.queues is not None else None

    def seconds_of(self, queue: str) -> float:
        return self._queue_seconds(queue) or LAMBDA_SECONDS

    def lacks_library(self, name: str) -> bool | None:
        """For a module or a provider that is installed on this machine."""
        owners = self._distributions().get(name.partition(".")[0], [name])
        if self.libraries & set(map(canonical, owners)):
            return False
        return True if self.has_requirements else None

    def _find_entry(self, kind: Kind, key: str) -> bool:
        assert self.store
        runtime = self.store.runtime
        return AwsBackend(runtime.settings.secrets_prefix, runtime.client).find(kind, key) is not None

    def _find_queue(self, queue: str) -> float | None:
        if not self.store:
            return (self.queues or {}).get(queue)
        if not re.fullmatch(names.TASK_QUEUE_PATTERN, queue):
            return None
        tags = self.store.queues.tags(names.task_queue(queue))
        return None if tags is None else float(tags.get(names.TIMEOUT_TAG, LAMBDA_SECONDS))
