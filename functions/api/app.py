"""The API function's entry point."""

from functools import partial

from stillair.handlers import loading

with loading():
    from stillair.api.handler import handle
    from stillair.runtime import Runtime

handler = partial(handle, runtime=Runtime())
