import gc

import pytest


@pytest.fixture(autouse=True)
def without_collection_timers():
    """Hypothesis leaves a callback that reads the clock, for which a forked load would be blamed."""
    callbacks, gc.callbacks[:] = gc.callbacks[:], []
    yield
    gc.callbacks[:] = callbacks
