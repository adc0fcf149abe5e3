from airflow.sdk import DAG, BaseOperatorLink

from stillair import BashOperator


class Page(BaseOperatorLink):
    name = "Page"

    def get_link(self, operator, *, ti_key):
        return "https://jobs.example/1"


with DAG("linked"):
    BashOperator(task_id="t", bash_command="true").operator_extra_links = [Page()]
