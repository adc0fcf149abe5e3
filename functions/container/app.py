"""A Fargate container's entry point."""

from functools import partial

from stillair.handlers import loading

with loading():
    from stillair.handlers.container import handle
    from stillair.runtime import Runtime

handler = partial(handle, runtime=Runtime())

if __name__ == "__main__":
    handler()
