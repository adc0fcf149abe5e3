import os

from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import DAG, task

DAEMON = os.environ.get("DAEMON", "tcp://127.0.0.1:9")

with DAG("containers", default_args={"image": "python", "mount_tmp_dir": False}):
    said = DockerOperator(task_id="said", docker_url=DAEMON, command="echo in {{ dag.dag_id }}")

    @task.docker(docker_url=DAEMON)
    def decorated(text):
        return {"loud": text.upper()}

    decorated(said.output)
    DockerOperator.partial(task_id="mapped", docker_url=DAEMON).expand(command=["echo one"])
    DockerOperator(task_id="no_daemon", command="echo", retries=2)
    DockerOperator(task_id="own_socket", command="echo", docker_url="unix:///var/run/docker.sock")
