"""What a route knows of the request that it serves."""

from dataclasses import dataclass, field
from typing import Annotated

from aws_lambda_powertools.event_handler import Depends, Request

from stillair.documents import JsonObject
from stillair.store.stack import Store


@dataclass
class Call:
    store: Store
    # The ARN that signed the request.
    user: str
    # By `runtime.elapsed()`: when to stop waiting, so as to answer before API Gateway gives up.
    ends_at: float
    # What a change's record should say beyond the request itself, such as the id of a new run.
    facts: JsonObject = field(default_factory=dict)

    @property
    def seconds_left(self) -> float:
        return max(0, self.ends_at - self.store.runtime.elapsed())


def _current(request: Request) -> Call:
    call: Call = request.context["call"]
    return call


ThisCall = Annotated[Call, Depends(_current)]
