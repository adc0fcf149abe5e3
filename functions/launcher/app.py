"""The launcher function's entry point."""

from functools import partial

from stillair.handlers import loading

with loading():
    from stillair.handlers.launcher import handle
    from stillair.runtime import Runtime

handler = partial(handle, runtime=Runtime())
