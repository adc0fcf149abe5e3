"""A document gives the stored form, and the arguments, that its Python twin gives."""

import json
import re
from datetime import date, timedelta
from pathlib import Path

import pytest
import yaml

from tests.harness import PRELUDE
from tests.sdk.support import returned, run

HELPERS = """\
def regions(): return {"all": ["eu", "us"]}
def total(region, rate=1): return f"{region}:{rate}"
def tell(context, to=None): return to
"""


def forms(loaded):
    assert (loaded.report.errors, loaded.report.warnings) == ([], [])
    return [dag.serialized.model_dump() for dag in loaded.report.dags]


@pytest.fixture(autouse=True)
def helpers(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)


DOCUMENT = """
x-shell: &shell
  operator: airflow.providers.standard.operators.bash.BashOperator
  bash_command: date
default:
  catchup: no
  default_args: {owner: data, retries: 2, retry_delay_sec: 90, start_date: 2026-03-01, timezone: Asia/Tokyo}
orders:
  dag_id: orders
  schedule: 0 3 * * *
  description: 2026
  doc_md: Ships \N{ROCKET}
  tags: [2026, no]
  dagrun_timeout: 1h 30m
  end_date: "2026-06-01 12:00"
  on_failure_callback: {callback: helpers.tell, to: ops}
  default_args: {retries: 3}
  params:
    day: 2026-03-01
    rows: {__type__: airflow.sdk.Param, default: 5, type: integer, minimum: 1}
  task_groups:
    - {group_name: inner, parent_group_name: load}
    - {group_name: load, dependencies: [start], default_args: {pool_slots: 2}}
  tasks:
    - {task_id: end, <<: *shell, dependencies: [load], trigger_rule: all_done, outlets: ["s3://lake/orders"]}
    - {task_id: second, <<: *shell, task_group_name: load, dependencies: [inner]}
    - {task_id: first, <<: *shell, task_group_name: inner,
       execution_timeout: {__type__: datetime.timedelta, hours: 1}}
    - task_id: start
      operator: airflow.sensors.python.PythonSensor
      python_callable_name: regions
      python_callable_file: /usr/local/airflow/dags/helpers.py
      on_retry_callback: helpers.tell
      inlets: [{name: raw, uri: "s3://lake/raw", extra: {since: 2026-01-01}}]
    - {task_id: each, decorator: airflow.sdk.task, python_callable: helpers.total,
       partial: {rate: 2}, expand: {region: +find}}
    - {task_id: find, decorator: airflow.sdk.task, python_callable: helpers.regions}
    - {task_id: one, decorator: airflow.sdk.task, python_callable: helpers.total,
       region: "+find['all']", retries: 0}
    - {task_id: fan, operator: stillair.BashOperator, partial: {retries: 1},
       expand: {bash_command: find.output}}
"""

TWIN = """
import functools, helpers, pendulum
with DAG(
    "orders", "2026", "0 3 * * *", tags=["2026", "no"], dagrun_timeout=timedelta(minutes=90), catchup=False,
    doc_md="Ships \N{ROCKET}", end_date=pendulum.datetime(2026, 6, 1, 12, tz="Asia/Tokyo"),
    on_failure_callback=functools.partial(helpers.tell, to="ops"),
    default_args={"owner": "data", "retries": 3, "retry_delay": 90,
        "start_date": pendulum.datetime(2026, 3, 1, tz="Asia/Tokyo")},
    params={"day": "2026-03-01", "rows": Param(5, type="integer", minimum=1)},
):
    raw = Asset("raw", "s3://lake/raw", extra={"since": "2026-01-01"})
    start = PythonSensor(task_id="start", python_callable=print, on_retry_callback=print, inlets=[raw])
    with TaskGroup("load", default_args={"pool_slots": 2}) as load:
        with TaskGroup("inner") as inner:
            BashOperator(task_id="first", bash_command="date", execution_timeout=timedelta(hours=1))
        inner >> BashOperator(task_id="second", bash_command="date")
    start >> load >> BashOperator(
        task_id="end", bash_command="date", trigger_rule="all_done", outlets=[Asset("s3://lake/orders")]
    )
    found = task(task_id="find")(helpers.regions)()
    task(task_id="each")(helpers.total).partial(rate=2).expand(region=found)
    task(task_id="one", retries=0)(helpers.total)(found["all"])
    BashOperator.partial(task_id="fan", retries=1).expand(bash_command=found)
"""

SAVED = {
    "plain": DOCUMENT.encode(),
    "mark and crlf": DOCUMENT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": DOCUMENT.encode("utf-16"),
    "cr": DOCUMENT.replace("\n", "\r").encode(),
    "dashes": f"---{DOCUMENT}---\n".encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_form_is_the_twins(load, saved):
    assert forms(load(SAVED[saved])) == forms(load(PRELUDE + TWIN, "twin.py"))


@pytest.mark.parametrize("indent", [None, "\t"])
def test_so_is_that_of_json(load, indent):
    tree = yaml.safe_load(DOCUMENT.replace("[2026, no]", "['2026', 'no']"))
    loaded = load(json.dumps(tree, default=str, indent=indent).encode(), "dags.json")
    assert forms(loaded) == forms(load(PRELUDE + TWIN, "twin.py"))
    assert loaded.dags["orders"].on_failure_callback[0]({}) == "ops"


SCHEDULES = {
    "None": "None",
    "'@daily'": "'@daily'",
    "'*/5 * * * *'": "'*/5 * * * *'",
    "90 minutes": "timedelta(minutes=90)",
    "{hours: 2}": "timedelta(hours=2)",
    "{__type__: datetime.timedelta, days: 1}": "timedelta(days=1)",
    "{__type__: CronTriggerTimetable, __args__: ['0 1 * * *'], timezone: Europe/Paris, interval: 1 day}": (
        "CronTriggerTimetable('0 1 * * *', timezone='Europe/Paris', interval=timedelta(days=1))"
    ),
    "{__type__: EventsTimetable, event_dates: [2026-03-01]}": "EventsTimetable([datetime(2026, 3, 1)])",
    "[a, 's3://b/c']": "[Asset('a'), Asset('s3://b/c')]",
    "{__or__: [{__and__: [a, {__type__: airflow.sdk.Asset, name: b}]}, c]}": (
        "(Asset('a') & Asset('b')) | Asset('c')"
    ),
    "{datasets: 'a & (b | s3://c/d-e)'}": "Asset('a') & (Asset('b') | Asset('s3://c/d-e'))",
    "{assets: [a], timetable: {__type__: DeltaTriggerTimetable, delta: 1 day}}": (
        "AssetOrTimeSchedule(timetable=DeltaTriggerTimetable(timedelta(days=1)), assets=[Asset('a')])"
    ),
    "{__type__: PartitionedAtRuntime}": "PartitionedAtRuntime()",
    "{__type__: CronPartitionTimetable, cron: '@hourly', timezone: UTC, run_offset: -1}": (
        "CronPartitionTimetable('@hourly', timezone='UTC', run_offset=-1)"
    ),
    """{__type__: PartitionedAssetTimetable, assets: [{name: a, uri: "s3://x/a"}, b, c], refresh_after: 10m,
        deadline: {__type__: PartitionDeadline, after: 2 hours, then: run},
        default_partition_mapper: {__type__: ProductMapper, __args__: [IdentityMapper, StartOfDayMapper]},
        partition_mapper_config: {
          "s3://x/a": {__type__: RollupMapper,
                       upstream_mapper: {__type__: StartOfDayMapper, timezone: Asia/Tokyo},
                       window: DayWindow, wait_policy: {__type__: MinimumCount, n: 20}},
          b: {__type__: RollupMapper, upstream_mapper: {__type__: FixedKeyMapper, downstream_key: 2026},
              window: {__type__: SegmentWindow, segments: [no, se, 007]}, wait_policy: WaitForAll}}}""": (
        """PartitionedAssetTimetable([Asset("a", "s3://x/a"), Asset("b"), Asset("c")], {
            Asset("a", "s3://x/a"): RollupMapper(upstream_mapper=StartOfDayMapper(timezone="Asia/Tokyo"),
                window=DayWindow(), wait_policy=MinimumCount(20)),
            Asset("b"): RollupMapper(upstream_mapper=FixedKeyMapper("2026"),
                window=SegmentWindow(["no", "se", "007"]))},
            ProductMapper(IdentityMapper(), StartOfDayMapper()), refresh_after=timedelta(minutes=10),
            deadline=PartitionDeadline(timedelta(hours=2), then="run"))"""
    ),
}


@pytest.mark.parametrize("written", SCHEDULES, ids=lambda written: written[:40])
def test_schedules(load, written):
    document = f"d:\n  schedule: {written}\n  tasks: {{t: {{operator: stillair.EmptyOperator}}}}"
    twin = f"with DAG('d', schedule={SCHEDULES[written]}):\n  EmptyOperator(task_id='t')"
    assert forms(load(document.encode())) == forms(load((PRELUDE + twin).encode(), "twin.py"))


def test_text_stays_text_where_text_is_taken_and_a_guess_is_reported(load):
    loaded = load("""
        d:
          tasks:
            on: {operator: stillair.BashOperator, bash_command: true, env: {AT: 12:30, ID: 0123, C: no}}
            007:
              operator: stillair.PythonOperator
              python_callable: helpers.total
              dependencies: on
              op_kwargs:
                region: no
                rate: 2026-03-01
        """)
    shell, function = loaded.dags["d"].get_task("on"), loaded.dags["d"].get_task("007")
    assert (shell.bash_command, shell.env) == ("true", {"AT": "12:30", "ID": "0123", "C": "no"})
    assert function.op_kwargs == {"region": False, "rate": date(2026, 3, 1)}
    assert function.upstream_task_ids == {"on"}
    assert [(each.line, each.field) for each in loaded.report.warnings] == [
        (9, "d.tasks.007.op_kwargs.region")
    ]


def test_a_task_runs_with_its_macros_variables_and_defaults_files(load, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_RATE", "7")
    (tmp_path / "team").mkdir()
    (tmp_path / "defaults.yml").write_text("default_args: {retries: 4, retry_delay: 1 hour}\ntags: [all]")
    (tmp_path / "team/defaults.yaml").write_text("default_args: {retries: 5}")
    source = """
        d:
          user_defined_macros: {total: helpers.total}
          tasks:
            t:
              decorator: stillair.task
              python_callable: helpers.total
              region: {__join__: ["{{ total('eu') }}", /, 1]}
              variables_as_arguments: [{variable: rate, attribute: rate}]
        """
    dag = load(source, "team/d.yml").dags["d"]
    assert (dag.tags, dag.tasks[0].retries, dag.tasks[0].retry_delay) == ({"all"}, 5, timedelta(hours=1))
    assert returned(run(dag, "t")) == "eu:1/1:7"


def test_mapped_items_are_read_as_their_arguments_are(load):
    dag = load("""
        d:
          tasks:
            each:
              operator: stillair.BashOperator
              bash_command: echo $V
              expand: {env: [{V: 1.10}]}
            whole: {operator: stillair.BashOperator, expand_kwargs: [{bash_command: echo $V, env: {V: 007}}]}
            call:
              operator: stillair.PythonOperator
              op_args: [eu]
              expand: {python_callable: [helpers.total]}
        """).dags["d"]
    results = [returned(run(dag, each, map_index=0)) for each in ("each", "whole", "call")]
    assert results == ["1.10", "007", "eu:1"]


def test_an_assets_uri_may_have_a_query(load):
    uri = "https://shop/orders?a=1&b=2"
    task = f"{{operator: stillair.EmptyOperator, outlets: {{__type__: builtins.list, items: ['{uri}']}}}}"
    dag = load(f"d: {{schedule: {{assets: '{uri}|users'}}, tasks: {{t: {task}}}}}").dags["d"]
    assert [each.name for each in dag.timetable.asset_condition.objects] == [uri, "users"]
    assert [each.name for each in dag.tasks[0].outlets] == [uri]


def test_the_manuals_documents_load(load):
    page = (Path(__file__).parents[2] / "docs/how-to/yaml.md").read_text(encoding="utf-8")
    documents = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert [form["dag_id"] for each in documents for form in forms(load(each))] == ["orders", "daily"]
