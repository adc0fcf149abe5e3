from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

JANUARY, FEBRUARY, APRIL = (datetime(2026, month, 1, tzinfo=UTC) for month in (1, 2, 4))


def bash(task_id, command="true", **arguments):
    return BashOperator(task_id=task_id, bash_command=command, **arguments)


with DAG("left_out", start_date=JANUARY):
    bash("kept") >> [bash("retired", end_date=FEBRUARY), bash("future", start_date=APRIL)]

with DAG("stranded", start_date=JANUARY):
    kept, retired = bash("kept"), bash("retired", end_date=FEBRUARY)
    for rule in ("all_success", "all_done", "none_failed", "one_success", "always"):
        [kept, retired] >> bash(rule, trigger_rule=rule)

with DAG("last_left_out", start_date=JANUARY):
    bash("fails", "false") >> bash("retired", end_date=FEBRUARY)

with DAG("all_left_out", start_date=JANUARY, default_args={"start_date": APRIL}):
    bash("first") >> bash("second")

with DAG("widened", default_args={"end_date": FEBRUARY}):
    bash("retired")
    bash("kept", end_date=APRIL)

with DAG("backfilled", schedule="@daily", start_date=JANUARY, end_date=datetime(2026, 1, 2, tzinfo=UTC)):
    bash("retired", end_date=JANUARY)
