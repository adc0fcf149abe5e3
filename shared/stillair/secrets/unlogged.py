"""Keeping secrets out of botocore's own log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_asking = ContextVar("is_asking", default=False)


@contextmanager
def bodies_unlogged() -> Iterator[None]:
    """At DEBUG, botocore logs each request and answer, before anything knows to mask it."""
    # The filter stays: taking one off while another thread logs can make that thread pass over its own.
    for part in ("endpoint", "parsers"):
        logging.getLogger(f"botocore.{part}").addFilter(_is_logged)
    before = _is_asking.set(True)
    try:
        yield
    finally:
        _is_asking.reset(before)


def _is_logged(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG or not _is_asking.get()
