"""How the functions' entry points load."""

import subprocess
import sys

import pytest

from stillair.deploy.stock import stock_project

PROGRAM = """
import gc, runpy, sys
collected_during = []
gc.callbacks.append(lambda *_: collected_during.append("boto3" in sys.modules and not gc.get_freeze_count()))
runpy.run_path(sys.argv[1])
print(any(collected_during), gc.isenabled())
"""


@pytest.mark.parametrize("function", ["scheduler", "worker"])
def test_no_garbage_is_collected_while_a_function_loads_and_collection_then_resumes(function):
    app = stock_project() / "functions" / function / "app.py"

    assert subprocess.check_output([sys.executable, "-c", PROGRAM, app], text=True).split() == [
        "False",
        "True",
    ]
