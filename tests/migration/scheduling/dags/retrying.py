from datetime import timedelta

from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction, RetryDecision, RetryPolicy, RetryRule, task

RULES = ExceptionRetryPolicy(
    rules=[
        RetryRule(exception=KeyError, action=RetryAction.FAIL, reason="No such key"),
        RetryRule(exception="builtins.OSError", retry_delay=timedelta(seconds=1)),
    ]
)


class Twice(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        return RetryDecision.retry(timedelta(0)) if try_number < 2 else RetryDecision.fail("Enough")


class Broken(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        raise RuntimeError("no decision")


@task(retries=2, retry_delay=timedelta(hours=1))
def raises(kind):
    raise {"key": KeyError, "connection": ConnectionError, "value": ValueError}[kind]("bad")


with DAG("policies"):
    raises.override(task_id="fails_at_once", retry_policy=RULES)("key")
    raises.override(task_id="retries_soon", retry_policy=RULES, retries=1)("connection")
    raises.override(task_id="own_policy", retry_policy=Twice())("value")
    raises.override(task_id="broken_policy", retry_policy=Broken(), retry_delay=0, retries=1)("value")

with DAG("pauses", max_consecutive_failed_dag_runs=2):
    raises.override(retries=0)("value")
