"""Who is calling, and what they may do."""

from datetime import datetime

from stillair.api.calls import ThisCall
from stillair.api.routing import OWN, Routes
from stillair.api.shapes import Reply

routes = Routes(OWN, "Caller")


class Caller(Reply):
    user: str
    stack: str
    now: datetime


@routes.get("/me")
def get_caller(call: ThisCall) -> Caller:
    """The caller's ARN, the stack's name and its time"""
    runtime = call.store.runtime
    return Caller(user=call.user, stack=runtime.settings.stack, now=runtime.now())


@routes.post("/me/operator", status=204, only_reads=True)
def check_operator() -> None:
    """Find out whether the caller may make changes

    It does nothing. IAM refuses it to a viewer.
    """
