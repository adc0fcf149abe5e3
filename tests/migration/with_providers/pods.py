from datetime import timedelta

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, task

POD = {
    "image": "python",
    "namespace": "jobs",
    "random_name_suffix": False,
    "startup_check_interval_seconds": 1,
}


def pod(name, command, **options):
    return KubernetesPodOperator(task_id=name, name=name, cmds=["bash", "-c", command], **POD, **options)


with DAG("pods"):
    for name, deferrable in {"waited": False, "deferred": True}.items():
        command = "echo from $WHO; echo '{\"rows\": 3}' > /airflow/xcom/return.json"
        pod(name, command, env_vars={"WHO": "{{ task.task_id }}"}, do_xcom_push=True, deferrable=deferrable)

    @task.kubernetes(**POD, name="decorated", do_xcom_push=True)
    def decorated(found, more):
        return found["rows"] + more

    decorated(pod("first", "echo '{\"rows\": 4}' > /airflow/xcom/return.json", do_xcom_push=True).output, 1)

with DAG("bad_pods", default_args={"deferrable": True}):
    pod("failing", "echo broken; exit 3")
    pod("skipping", "echo; exit 3", skip_on_exit_code=3)
    pod("endless", "echo", poll_interval=120, execution_timeout=timedelta(minutes=10))
    pod("pending", "echo", startup_timeout_seconds=8, execution_timeout=timedelta(minutes=10))
