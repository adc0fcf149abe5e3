"""What only Airflow 2 has."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import jinja2
import pendulum
from airflow import DAG
from airflow.datasets import Dataset, DatasetAlias
from airflow.datasets.metadata import Metadata
from airflow.lineage.entities import Column, File, Table, Tag
from airflow.models.dag import DagContext
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import BranchPythonOperator
from airflow.utils import dates, helpers, timezone
from airflow.utils.operator_helpers import make_kwargs_callable
from airflow.utils.state import State
from airflow.utils.task_group import TaskGroup, TaskGroupContext
from airflow.utils.types import DagRunType
from calling import raised
from dateutil.relativedelta import relativedelta

DAY = datetime(2020, 3, 4, tzinfo=UTC)


def ranges_of_dates():
    berlin = pendulum.datetime(2020, 3, 28, tz="Europe/Berlin")
    return [
        dates.date_range(DAY, DAY + timedelta(2), delta=timedelta(1)),
        dates.date_range(DAY, num=-2, delta=timedelta(1)),
        dates.date_range(DAY + timedelta(hours=1), num=3, delta="@daily"),
        dates.date_range(DAY, DAY + timedelta(60), delta="0 0 1 * *"),
        dates.date_range(berlin, num=3, delta=timedelta(1)),
        dates.date_range(DAY, num=2, delta=relativedelta(months=1)),
        (dates.date_range(DAY, num=2), raised(dates.date_range, DAY, DAY, 2, timedelta(1))),
    ]


def rounding_and_units():
    return [
        [
            dates.round_time(DAY + timedelta(hours=hours), timedelta(1), DAY)
            for hours in (-30, 11, 12, 13, 100)
        ],
        dates.round_time(DAY + timedelta(20), relativedelta(months=1), DAY),
        [dates.infer_time_unit(each) for each in ([], [120], [121], [7201], [200_000])],
        (dates.scale_time_units([90], "minutes"), dates.datetime_to_nano(DAY)),
        [timezone.td_format(each) for each in (timedelta(days=434, seconds=3723), 3752, 0.3, None)],
        (timezone.utc_epoch(), timezone.parse_timezone("Europe/Berlin").name),
    ]


def small_helpers():
    return [
        (helpers.at_most_one(0, 1), helpers.at_most_one(1, 1), helpers.as_tuple("a"), helpers.as_tuple([1])),
        (helpers.as_flattened_list([[1], (2, 3)]), helpers.partition(lambda n: n > 1, [1, 2])),
        helpers.reduce_in_chunks(lambda done, part: [*done, part], [1, 2, 3], [], 2),
        (helpers.parse_template_string("a")[0], helpers.parse_template_string("{{ a }}")[1].render(a=1)),
        helpers.render_template_to_string(jinja2.Template("{{ a }}"), {"a": 1}),
        raised(helpers.prevent_duplicates, {"a": 1}, {"a": 2}, fail_reason="Repeated"),
        make_kwargs_callable(lambda a, b: (a, b))(1, b=2, c=3),
        (State.finished, State.color("failed"), DagRunType.MANUAL.generate_run_id(DAY)),
    ]


def planned_runs():
    daily = DAG("daily", schedule_interval="0 6 * * *", start_date=DAY)
    first = daily.next_dagrun_info(None)
    return [
        (first.data_interval, daily.next_dagrun_info(first.data_interval).run_after),
        daily.get_run_dates(DAY, DAY + timedelta(2)),
        [each.run_after for each in daily.iter_dagrun_infos_between(DAY, pendulum.instance(DAY).add(days=1))],
        daily.date_range(pendulum.instance(DAY), end_date=DAY + timedelta(2)),
        daily.infer_automated_data_interval(pendulum.instance(DAY).add(hours=6)),
        daily.timetable.summary,
    ]


def parts_and_blocks():
    with DAG("parts", schedule=None) as built, TaskGroup("group", False):
        inside = DagContext.get_current_dag().dag_id, TaskGroupContext.get_current_task_group(None)
        EmptyOperator(task_id="load_1") >> EmptyOperator(task_id="load_x") >> EmptyOperator(task_id="end")
    part = built.partial_subset(task_ids_or_regex=r"_\d", include_upstream=False)
    return inside, DagContext.get_current_dag(), part.task_ids, built.get_tree_view(), list(built.subdags)


def datasets():
    a, b = Dataset("s3://shop/a", {"rows": 1}), Dataset("s3://shop/b")
    said = Metadata(target="s3://shop/a", extra={}, alias=DatasetAlias("alias"))
    condition = DAG("a", schedule=a | b, start_date=DAY).timetable.dataset_condition
    return [
        (a.extra, said.uri, said.alias_name, [uri for uri, _ in condition.iter_datasets()]),
        (condition.as_expression(), condition.evaluate({a.uri: True}), (a & b).evaluate({a.uri: True})),
    ]


def lineage_entities():
    table = Table(database="d", cluster="c", name="{{ ds }}", columns=[Column(name="a", data_type="int")])
    one = EmptyOperator(task_id="one", inlets=[File("/a")], outlets=[table, Tag(tag_name="t")])
    return one.render_template(table, {"ds": "day"}).name, one.get_inlet_defs() == [File(url="/a")]


def a_branch_by_hand():
    with DAG("branches", schedule=None):
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda: "yes")
    with mock.patch.object(branch, "skip_all_except"):
        return branch.execute({"ti": mock.MagicMock()})
