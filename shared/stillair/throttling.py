"""Waiting one's turn at a service whose quota is small, and shared by the whole account."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from stillair.errors import ThrottledError
from stillair.runtime import Runtime

# Parameter Store takes 3 writes a second, so 200 at once need over a minute.
PATIENCE_SECONDS = 300
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 15
QUIET_SECONDS = 10
# The last is Parameter Store's answer to two writes of one name at once.
_BUSY = ("ThrottlingException", "TooManyUpdates")

_log = logging.getLogger(__name__)


@dataclass
class Patience:
    runtime: Runtime
    # A caller that must itself answer in time gives a deadline, on the clock of `runtime.elapsed()`.
    ends_at: float = math.inf
    was_throttled: bool = False

    @property
    def has_time(self) -> bool:
        return self.runtime.elapsed() < self.ends_at

    def ask(self, client: Any, method: str, advice: str, **request: Any) -> Any:
        """Make a request until it is let through. `advice` is what to do if it never is."""
        runtime, service = self.runtime, client.meta.service_model.service_id.hyphenize()
        client.meta.events.register_first(f"needs-retry.{service}", _leave_to_us, unique_id=__name__)
        started_at, longest, has_told = runtime.elapsed(), FIRST_WAIT_SECONDS, False
        while True:
            try:
                return getattr(client, method)(**request)
            except ClientError as error:
                if (code := _code_of(error.response)) not in _BUSY:
                    raise
                refusal = f"AWS is throttling {service}:{error.operation_name} ({code})"
            self.was_throttled = True
            wait, now = longest * runtime.jitter(), runtime.elapsed()
            if now + wait > min(self.ends_at, started_at + PATIENCE_SECONDS):
                raise ThrottledError(f"{refusal}, and has been for {now - started_at:.0f} s. {advice}")
            if now - started_at > QUIET_SECONDS and not has_told:
                _log.warning("%s. Stillair goes on trying.", refusal)
                has_told = True
            runtime.sleep(wait)
            longest = min(2 * longest, LONGEST_WAIT_SECONDS)


def _leave_to_us(response: tuple[Any, Any] | None, **_: Any) -> bool | None:
    """False stops botocore's own retries, which are few and know of no deadline. None leaves them be."""
    return False if response and _code_of(response[1]) in _BUSY else None


def _code_of(answer: Any) -> str:
    return str(answer.get("Error", {}).get("Code"))
