from airflow.exceptions import AirflowClusterPolicySkipDag


def dag_policy(dag):
    if dag.dag_id == "unwanted":
        raise AirflowClusterPolicySkipDag
    dag.doc_md = "from the policy"


def task_policy(task):
    task.priority_weight = 7


def get_airflow_context_vars(context):
    return {"cluster": "main", "dag_id": "not this"}
