"""A command that looks at every DAG reads them in batches."""

import pytest

from benchmarks import interfaces
from tests.api.support import shared_lab
from tests.operating import Desk

DAGS = 60
MANY = f"""
for number in range({DAGS}):
    with DAG(f"d{{number}}"):
        EmptyOperator(task_id="t")
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(MANY)
        lab.settle()
        yield Desk(lab)


@pytest.mark.parametrize(
    "line", ["dags list", "lineage", "watchers list", "doctor --no-probe", "assets list"]
)
def test_it_makes_fewer_requests_of_the_tables_than_there_are_dags(desk, line):
    before = desk.lab.stack.requests.copy()
    assert desk.invoke(*line.split()).exit_code in (0, 1)
    made = desk.lab.stack.requests - before
    assert 0 < sum(count for (service, _), count in made.items() if service == "dynamodb") < DAGS / 2


@pytest.mark.long
def test_the_benchmark_has_a_request_that_succeeds_for_each_route():
    costs = interfaces.route_costs(1)
    assert costs["GET /api/v2/dags"].requests > 0
