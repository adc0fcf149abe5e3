"""The counts behind `docs/internals/performance.md`, with one message to each invocation."""

import hashlib
from collections import Counter

import pytest

from benchmarks import WORKLOADS, filling
from benchmarks.accounts import resources_of_a_new_project, standing_of_a_new_project, unbatched_books
from stillair.local.costs.usage import idle_month
from stillair.operations.costs import rates


@pytest.fixture(scope="module")
def books():
    with unbatched_books(["rollups", "chain_5", "chain_15", "fan_40", "fan_70", "map_40", "map_70"]) as books:
        yield books


def added(books, shape, small, large, others=0):
    """What the larger run's further tasks use, once both are warm."""
    *_, few, many = (books.of_tasks(f"{shape}_{size}", size + others).usage for size in (small, large) * 2)
    return many - few


def test_a_chained_task_takes_two_requests_and_six_write_units(books):
    usage = added(books, "chain", 5, 15)
    # On a slow machine a worker's time for keeping tasks runs out, and one goes through the queue.
    sent = usage.invocations
    assert abs(sent) <= 2
    assert +usage.requests == +Counter(
        {
            ("dynamodb", "BatchGetItem"): 10,
            ("dynamodb", "TransactWriteItems"): 10,
            ("dynamodb", "UpdateItem"): sent,
            ("sqs", "SendMessageBatch"): sent,
        }
    )
    assert (usage.round_trips, usage.write_units) == (20 + 2 * sent, 60 + sent)
    # The head and two gates. The run is read only around a task that goes through the queue.
    assert usage.read_units == pytest.approx(30 + 2 * sent, abs=1)
    assert (usage.tries, usage.sqs_requests, usage.items, usage.cold_starts) == (10, 3 * sent, 10, 0)


def test_a_task_that_goes_through_its_queue_pays_for_fairness_three_times(books):
    usage = books.of_tasks("chain_5", 5).usage
    claims = usage.requests["dynamodb", "UpdateItem"]
    assert 0 < usage.fair_queue_requests < usage.sqs_requests
    assert usage.fair_queue_requests % 3 == 0 and usage.fair_queue_requests <= 3 * claims


@pytest.mark.long
@pytest.mark.parametrize(("shape", "reads", "write_units"), [("fan", 1, 10), ("map", 2, 8)])
def test_a_task_of_a_wide_run_takes_one_transaction(books, shape, reads, write_units):
    """An instance also reads the list that it is mapped over."""
    usage = added(books, shape, 40, 70, others=2)
    assert usage.requests["dynamodb", "TransactWriteItems"] == 30
    # A task that goes through the queue is also sent and claimed. One that comes out of turn looks for
    # rivals, and the order of the first 32 messages is up to chance.
    assert usage.invocations < 15
    assert usage.requests.total() - 2 * usage.invocations <= 30 * (reads + 1) + 32
    assert (usage.write_units - usage.invocations) / 30 <= write_units + 0.2


def test_an_event_takes_seven_requests_and_an_idle_tick_ten_whatever_is_stored(books):
    books.of_tasks("chain_5", 5)
    books.of_events("hours", ["2020-01-01T00:00:00"])
    filling.add_waiting_partitions(books.ours.store, "hours", range(100))
    filling.add_old_runs(books.ours.store, "chain_5", range(100))

    event = books.of_events("hours", ["2020-01-01T01:00:00"]).usage
    tick = books.of(1, books.ours.stack.tick).usage

    assert (event.requests.total(), event.read_units, event.write_units) == (7, 8, 17)
    assert (tick.requests, tick.read_units, tick.round_trips) == (
        {("dynamodb", "Query"): 9, ("dynamodb", "UpdateItem"): 1},
        4.5,
        2,
    )
    assert tick.request_seconds == pytest.approx(2 * rates.LATENCY["dynamodb"])


def test_the_benchmark_runs_the_workloads_as_they_were_given():
    """Figures from before and after an edit could not be compared."""
    assert hashlib.sha256((WORKLOADS / "dags.py").read_bytes()).hexdigest()[:16] == "60b8528367728f7c"


def test_a_new_projects_idle_month_is_under_seven_dollars_fifty(books):
    stack = books.ours.stack
    # The first of each is slower.
    *_, tick, report = (books.of(1, chore).usage for chore in (stack.tick, stack.survey) * 2)
    standing = standing_of_a_new_project()
    assert (standing.polled_queues, standing.dashboards) == (5, 1)
    assert sum(idle_month(tick, report, standing, "arm64").values()) < 7.50


def test_the_idle_month_leaves_out_nothing_that_a_new_project_pays_for():
    priced = {"CloudWatch::Alarm", "CloudWatch::Dashboard", "KMS::Key", "Serverless::Function"}
    paid_by_use = {
        *(
            "DynamoDB::Table",
            "ECS::Cluster",
            "ECS::TaskDefinition",
            "Logs::LogGroup",
            "S3::Bucket",
            "SNS::Topic",
        ),
        *("SQS::Queue", "SSM::Parameter", "Serverless::LayerVersion", "Lambda::Permission", "KMS::Alias"),
        *("EC2::VPC", "EC2::Subnet", "EC2::InternetGateway", "EC2::VPCGatewayAttachment", "EC2::RouteTable"),
        *("EC2::Route", "EC2::SubnetRouteTableAssociation", "EC2::SecurityGroup"),
    }
    kinds = (
        {each["Type"].removeprefix("AWS::") for each in resources_of_a_new_project()} - priced - paid_by_use
    )
    assert [
        each for each in kinds if not each.startswith(("IAM", "ApiGatewayV2")) and "Policy" not in each
    ] == []
