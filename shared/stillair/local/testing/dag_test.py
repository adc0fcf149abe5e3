"""Where `dag.test()` enters the local stack. `dag_run.py` is imported once the test's mocks are set aside."""

from typing import Any

from stillair.errors import StillairError
from stillair.local.debugging.mocks import Mocks
from stillair.sdk import airflow2
from stillair.sdk.authoring.dag import DAG

# These are the arguments that Airflow 2 and 3 take by position.
_LATER = ("run_conf", "conn_file_path", "variable_file_path", "use_executor", "mark_success_pattern")
POSITIONS = {2: ("execution_date", *_LATER), 3: ("run_after", "logical_date", *_LATER)}


def test_dag(dag: DAG, *args: Any, **kwargs: Any) -> Any:
    names = POSITIONS[2 if airflow2.has_names() else 3]
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise StillairError(f"dag.test() takes each of these once, in this order: {', '.join(names)}.")
    mocks = Mocks()
    mocks.find()
    with mocks.in_force(False):
        from stillair.local.testing.dag_run import run_dag

        return run_dag(dag, mocks, **dict(zip(names, args, strict=False)), **kwargs)
