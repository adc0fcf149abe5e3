"""An operator's extra links, from the task's process to the API."""

import pytest

from tests.api.support import Client, shared_lab

DAGS = """
from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import BaseOperatorLink
from airflow.sdk.execution_time.xcom import XCom

class Job(BaseOperatorLink):
    name = "Job"

    def get_link(self, operator, *, ti_key):
        return f"https://jobs.example/{operator.size}/{XCom.get_value(key='job', ti_key=ti_key)}?token=hidden"

class Broken(BaseOperatorLink):
    name = "Broken"

    def get_link(self, operator, *, ti_key):
        raise ValueError("no address")

class Submit(BaseOperator):
    operator_extra_links = (Job(), Broken())

    def __init__(self, size, **kwargs):
        super().__init__(**kwargs)
        self.size = size

    def execute(self, context):
        context["ti"].xcom_push("job", "j1")
        assert self.size

class Docs(BaseOperatorLink):
    name, operators = "Docs", [Submit]

    def get_link(self, operator, *, ti_key):
        return f"https://docs.example/{ti_key.map_index}"

class Links(AirflowPlugin):
    name, operator_extra_links = "links", [Docs()]

with DAG("linked"):
    Submit(task_id="failing", size=0) >> Submit(task_id="later", size=1)
    Submit.partial(task_id="mapped").expand(size=[5, 6])
    PythonOperator(task_id="plain", python_callable=int)
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield Client(lab)


def test_each_link_has_the_address_that_its_try_stored(api):
    run = api.lab.run("linked")

    def links(task_id, **query):
        reply = api.get(f"/api/v2/dags/linked/dagRuns/{run.run_id}/taskInstances/{task_id}/links", **query)
        assert reply["total_entries"] == len(reply["extra_links"])
        return reply["extra_links"]

    second = {"Job": "https://jobs.example/6/j1?token=***", "Broken": None, "Docs": "https://docs.example/1"}
    assert links("mapped", map_index=1) == second
    assert links("failing")["Job"].startswith("https://jobs.example/0/j1")
    assert (links("later"), links("plain")) == (dict.fromkeys(second), {})
    assert api.get("/api/v2/dags/linked/tasks/mapped")["extra_links"] == sorted(second)
    assert [task.state for task in run.tasks if task.task_id == "mapped"] == ["success"] * 2
