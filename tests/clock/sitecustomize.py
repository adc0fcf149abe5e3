"""Python runs this at the start of each process that a test starts, to give it the tests' clock."""

import os
import sys
import time
from importlib.util import find_spec

# For `pytest --no-stack`: no stack starts without moto.
if "TESTS_NO_STACK" in os.environ:
    sys.modules["moto"] = None

# A virtual environment that a test makes has no time-machine.
if find_spec("time_machine"):
    # It would bring in pytest, and slow every start.
    sys.modules["pytest"] = None
    import time_machine

    del sys.modules["pytest"]
    time_machine.travel(time.time() + float(os.environ["TESTS_CLOCK_OFFSET"])).start()
    # time-machine starts to tick at the first reading.
    time.time()
