"""One stack stands for production. Each replay is a command of its own, which has only the ReaderPolicy."""

import json
import os
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from stillair.errors import NotFoundError, StillairError
from stillair.local.hub import MotoHub
from stillair.local.replay.reading import DeployedTry, Wanted
from stillair.local.session import LocalSession
from stillair.operations.runs.reading import read_run
from stillair.scheduler.agenda import Agenda
from stillair.scheduler.retention import expire_run
from stillair.secrets.backends import AwsBackend
from tests.api.support import shared_lab
from tests.harness import stillair, stillair_here, write_dag

READS = {"GetQueueUrl", "ListQueueTags", "BatchGetItem", "Query", "GetObject", "GetParameter"}
MONDAY, TUESDAY, WEDNESDAY = (datetime(2026, 3, day, tzinfo=UTC) for day in (2, 3, 4))
DAGS = """
import boto3
from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger

IS_FIXED = False

def check(value):
    if not IS_FIXED:
        raise ValueError("not fixed")
    return value

with DAG("sales", params={"rows": 1, "fails": False}):
    @task
    def extract(ti, ds):
        ti.xcom_push("large", "x" * 50_000)
        return {"day": ds, "try": ti.try_number}

    @task
    def part(number):
        return 10 * number if number else None

    @task(retries=1, retry_delay=timedelta(0), outlets=[Asset("totals")])
    def total(extracted, parts, ti, params, dag_run, prev_data_interval_end_success, task_state_store):
        seen = {
            "run": [dag_run.run_id, dag_run.run_type, str(dag_run.logical_date), dag_run.conf],
            "try": [ti.try_number, ti.max_tries, task_state_store.get("left")],
            "rows": params["rows"],
            "xcoms": [extracted, list(parts), len(ti.xcom_pull("extract", key="large"))],
            "monday": ti.xcom_pull("extract", run_id=dag_run.conf.get("monday")),
            "previous": str(prev_data_interval_end_success),
        }
        print("SEEN", json.dumps(seen))
        task_state_store.set("left", "a job")
        if IS_FIXED:
            Variable.set("written", "here")
            boto3.client("s3").create_bucket(Bucket="written")
            send_event("totals")
            TriggerDagRunOperator(task_id="t", trigger_dag_id="by_key").execute(get_current_context())
        return check(seen) if params["fails"] else seen

    @task
    def each(value):
        return check(value)

    parts = part.expand(number=[0, 1, 2])
    total(extract(), parts)

with DAG("wide"):
    @task
    def numbers(dag_run):
        return list(range(dag_run.conf["size"]))

    @task
    def square(number):
        return number * number if number else None

    @task
    def last(value, ti, expanded_ti_count):
        return check([value, ti.map_index, expanded_ti_count]) if value == 4 else None

    last.expand(value=square.expand(number=numbers()))

by_day = PartitionedAssetTimetable(Asset("in"), default_partition_mapper=StartOfDayMapper())
with DAG("by_key", schedule=by_day):
    @task
    def roll(dag_run, triggering_asset_events):
        extras = [each.extra for each in triggering_asset_events[Asset("in")]]
        return check([dag_run.partition_key, str(dag_run.partition_date), dag_run.run_type, extras])

    roll()

class Asks(HITLOperator):
    def execute_complete(self, context, event):
        return check(event["chosen_options"])

class Defers(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(minutes=5)), method_name="execute_complete")

    def execute_complete(self, context, event=None):
        return check("resumed")

with DAG("others"):
    Asks(task_id="asks", subject="Go?", options=["yes", "no"])
    Defers(task_id="defers")

    @task
    def settings():
        names = ("shared", "mine", "from_env", "api_key")
        print("VARIABLES", [Variable.get(each, None) for each in names])
        return check(Connection.get("warehouse").host)

    @task
    def never():
        pass

    settings() >> never()
""".replace("import boto3", "import json, boto3")


class Production:
    def __init__(self, lab, working_copy):
        self.lab, self.working_copy = lab, working_copy

    def command(self, *words):
        result = stillair_here(*words, env=self.lab.stack.environment)
        assert result.returncode == 0, result.stderr

    def replay(self, *words, source=None, policy="Reader", env=None, **options):
        """It also checks that the stack got nothing but reads."""
        write_dag(self.working_copy, source or DAGS.replace("IS_FIXED = False", "IS_FIXED = True"))
        self.lab.stack.wait_until_idle()
        before, variables = Counter(self.lab.stack.requests), self.lab.stack.as_person(policy) | (env or {})
        result = stillair(
            "tasks", "replay", *words, cwd=self.working_copy.parent, env=os.environ | variables, **options
        )
        self.requests = self.lab.stack.requests - before
        assert {name for _, name in self.requests} <= READS
        return result

    def outcome(self, *words, **options):
        result = self.replay(*words, "--json", **options)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout) | {"printed": result.stderr, "status": result.returncode}

    def read(self, *wanted):
        return DeployedTry(self.lab.stack.name, LocalSession(self.lab.stack.endpoint), Wanted(*wanted))


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield Production(lab, tmp_path_factory.mktemp("project") / "dags")


@pytest.fixture(scope="module")
def tuesday(production):
    monday = production.lab.run("sales", MONDAY).run_id
    return production.lab.run("sales", WEDNESDAY, rows=7, fails=True, monday=monday).run_id


@pytest.fixture(scope="module")
def others(production):
    lab = production.lab
    secrets = AwsBackend(lab.stack.runtime.settings.secrets_prefix, lab.stack.runtime.client)
    for name in ("shared", "mine", "from_env", "api_key"):
        secrets.put("variable", name, "production's")
    secrets.put("connection", "warehouse", '{"conn_type": "postgres", "host": "production"}')
    run_id = lab.trigger("others")
    lab.stack.wait_until_idle()
    production.command("hitl", "answer", "others", run_id, "asks", "no")
    lab.settle()
    return run_id


def seen_in_production(lab, run_id, number):
    outputs = (each for each in lab.logs if each.get("run_id") == run_id and each.get("try_number") == number)
    (line,) = (each["output"] for each in outputs if each.get("output", "").startswith("SEEN"))
    return json.loads(line.removeprefix("SEEN"))


def test_a_replay_gets_the_upstreams_xcom_and_only_reads(lab, tmp_path):
    source = """
        with DAG("d"):
            @task
            def halve(number):
                return number / 0
            halve(task(lambda: 8, task_id="count")())
    """
    lab.publish(source)
    run_id, before = lab.run("d").run_id, Counter(lab.stack.requests)
    fixed = write_dag(tmp_path / "copy", source.replace("/ 0", "/ 2"))
    variables = lab.stack.as_person("Reader")

    done = stillair_here("tasks", "replay", "d", run_id, "halve", "-S", fixed, "--json", env=variables)

    assert json.loads(done.stdout)["return_value"] == 4, done.stderr
    assert {name for _, name in lab.stack.requests - before} <= READS


@pytest.mark.long
@pytest.mark.parametrize("option", ["SECRETS__BACKEND", "WORKERS__SECRETS_BACKEND"])
def test_a_secrets_backend_outside_aws_is_asked_only_on_request(lab, tmp_path, option):
    source = """
        AT_LOAD = Variable.get("word", "unasked")
        with DAG("d"):
            task(lambda: [AT_LOAD, Variable.get("word", "unasked")], task_id="t")()
    """
    lab.publish(source)
    run_id, copy, asked = lab.run("d").run_id, write_dag(tmp_path / "copy", source), tmp_path / "asked"
    (tmp_path / "copy/team_vault.py").write_text(
        "from airflow.secrets import BaseSecretsBackend\n"
        "class Vault(BaseSecretsBackend):\n"
        "    def get_variable(self, key):\n"
        f"        open({str(asked)!r}, 'w').close()\n"
        "        return 'asked'\n"
    )
    variables = lab.stack.as_person("Reader") | {f"AIRFLOW__{option}": "team_vault.Vault"}
    words = "tasks", "replay", "d", run_id, "t", "-S", copy.parent, "--json"

    usual = json.loads(stillair_here(*words, env=variables).stdout)

    assert usual["return_value"] == ["unasked"] * 2 and not asked.exists()
    assert "team_vault.Vault is not asked" in usual["warnings"][0]
    allowed = stillair_here(*words, "--secrets-backend", env=variables)
    assert allowed.returncode == 0, allowed.stderr
    assert json.loads(allowed.stdout)["return_value"] == ["asked"] * 2


@pytest.mark.long
def test_a_fixed_task_sees_what_the_try_saw_and_changes_nothing(production, tuesday):
    # This run is the previous success now, but was not then.
    production.lab.run("sales", TUESDAY)

    result = production.outcome("sales", tuesday, "total")

    assert (result["status"], result["state"]) == (0, "success"), result["printed"]
    assert result["return_value"] == seen_in_production(production.lab, tuesday, 2)
    assert result["return_value"]["try"] == [2, 1, "a job"]
    assert result["return_value"]["xcoms"] == [{"day": "2026-03-04", "try": 1}, [10, 20], 50_000]
    assert result["return_value"]["monday"]["day"] == result["return_value"]["previous"][:10] == "2026-03-02"
    assert result["original"].items() >= {("try_number", 2), ("error", "ValueError: not fixed")}
    assert [each["asset"] for each in result["events"]] == ["totals"]
    differs, state, triggered = result["warnings"]
    assert differs == "The working copy differs from version 1 in dags.py."
    assert "task_state_store is as try 2 left it" in state
    assert "triggered by_key on this machine only" in triggered


@pytest.mark.long
def test_the_code_that_ran_fails_again_and_an_earlier_try_can_be_chosen(production, tuesday):
    result = production.replay("sales", "2026-03-04", "total", "--try", "1", source=DAGS)

    assert result.returncode == 1, result.stderr
    assert json.dumps(seen_in_production(production.lab, tuesday, 1)) in result.stderr
    assert "warning" not in result.stderr
    assert result.stdout.count("ValueError: not fixed") == 2
    assert "up_for_retry" in result.stdout


@pytest.mark.parametrize("options", [(), ("--callbacks",)])
@pytest.mark.long
def test_callbacks_are_called_only_when_asked_for(production, tuesday, options):
    source = DAGS.replace("retries=1,", "retries=1, on_failure_callback=lambda context: print('PAGED'),")

    result = production.outcome("sales", tuesday, "total", *options, source=source)

    assert ("PAGED" in result["printed"]) == bool(options)
    assert any("give --callbacks" in each for each in result["warnings"]) != bool(options)


@pytest.mark.long
def test_it_stops_at_a_breakpoint(production, tuesday):
    source = DAGS.replace("        seen = {", "        breakpoint()\n        seen = {")

    result = production.replay("sales", tuesday, "total", source=source, input="p params['rows'] * 111\nq\n")

    assert "777" in result.stdout + result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.long
def test_a_mapped_instance_gets_its_argument_with_reads_that_do_not_grow(production):
    counts = []
    for size in (4, 30):
        run_id = production.lab.run("wide", size=size).run_id
        result = production.outcome("wide", run_id, "last", "--map-index", "1")
        assert result["return_value"] == [4, 1, size - 1], result["printed"]
        counts.append(production.requests)

    with pytest.raises(StillairError, match="Give --map-index, from 0 to 28"):
        production.read("wide", run_id, "last", -1, None)
    assert counts[0] == counts[1]
    assert ("dynamodb", "Query") not in counts[1]


@pytest.mark.long
def test_a_partition_has_its_key_date_and_events(production):
    production.lab.send("in", "2026-03-02T05:00:00", extra={"rows": 3})
    (run,) = production.lab.runs("by_key")

    result = production.outcome("by_key", run.run_id, "roll")

    assert result["return_value"] == [
        "2026-03-02",
        "2026-03-02 00:00:00+00:00",
        "asset_triggered",
        [{"rows": 3}],
    ]


@pytest.mark.parametrize(("task_id", "returned"), [("asks", ["no"]), ("defers", "resumed")])
@pytest.mark.long
def test_a_try_goes_on_after_its_answer_or_its_trigger(production, others, task_id, returned):
    result = production.outcome("others", others, task_id, "--rewind")

    assert (result["state"], result["return_value"]) == ("success", returned), result["printed"]


@pytest.mark.long
def test_variables_and_connections_are_not_fetched_and_the_error_says_how_to_give_them(production, others):
    result = production.outcome("others", others, "settings", policy="Operator")

    assert "VARIABLES [None, None, None, None]" in result["printed"]
    assert "Give yours with --connections FILE" in result["error"]
    assert "connections add" not in result["printed"]
    assert any("'shared'" in each and "--stack-variables" in each for each in result["warnings"])
    assert ("ssm", "GetParameter") not in production.requests


@pytest.mark.long
def test_ones_own_come_first_and_the_stacks_variables_only_when_asked_for(production, others, tmp_path):
    (tmp_path / "variables.json").write_text('{"mine": "file"}')
    (tmp_path / "connections.json").write_text('{"warehouse": "postgres://laptop/db"}')
    files = "--variables", tmp_path / "variables.json", "--connections", tmp_path / "connections.json"

    result = production.outcome(
        *("others", others, "settings", "--stack-variables", *files),
        policy="Operator",
        env={"AIRFLOW_VAR_FROM_ENV": "env"},
    )

    assert """VARIABLES ["production's", 'file', 'env', None]""" in result["printed"]
    assert result["return_value"] == "laptop"
    assert production.requests["ssm", "GetParameter"] == 1


@pytest.mark.long
def test_an_upstream_that_ran_again_is_named(production):
    run_id = production.lab.run(
        "sales", fails=True, monday=None, logical_date=datetime(2026, 4, 1, tzinfo=UTC)
    ).run_id
    asked = "outputs", "sales", run_id, ["extract"]
    assert production.read("sales", run_id, "total", -1, None).answer(*asked)[1] == []
    production.command(
        "tasks", "clear", "sales", "--run-id", run_id, "--task", "extract", "--yes", "--wait", "0"
    )
    production.lab.settle()

    deployed = production.read("sales", run_id, "total", -1, None)

    (note,) = deployed.answer(*asked)[1]
    assert "extract ran or was cleared, so the XComs" in note
    assert deployed.answer("mapped_outputs", "sales", run_id, "part")[1] == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("never", "has not run in this run (its state is upstream_failed)"),
        ("settings --try 5", "has no try 5. Its latest is try 1."),
        ("setings", "Did you mean 'settings'?"),
        ("settings --map-index 0", "has no instance 0"),
        ("settings --stack elsewhere", "no Stillair stack called 'elsewhere'"),
    ],
)
@pytest.mark.long
def test_a_try_that_cannot_be_replayed(production, others, tmp_path, words, expected):
    result = stillair_here(
        "tasks",
        "replay",
        "others",
        others,
        *words.split(),
        "-S",
        tmp_path,
        env=production.lab.stack.environment,
    )

    assert result.returncode == 2
    assert expected in result.stderr


@pytest.mark.long
def test_why_suggests_it(production, others):
    printed = stillair_here("why", "others", others, "settings", env=production.lab.stack.environment).stdout

    assert f"stillair tasks replay others {others} settings" in printed


@pytest.mark.long
def test_a_run_that_has_expired(production, tmp_path):
    lab, runtime = production.lab, production.lab.stack.runtime
    old = lab.run("sales", datetime(2026, 1, 1, tzinfo=UTC)).run_id
    lab.stack.clock.jump_to(lab.stack.clock.now() + timedelta(days=2))
    new = lab.run("sales", datetime(2026, 1, 2, tzinfo=UTC), monday=old).run_id
    with patch.object(runtime, "_settings", replace(runtime.settings, run_retention_days=1)):
        expire_run(Agenda(lab.store, {}, 60), read_run(lab.store, "sales", old))

    with pytest.raises(NotFoundError, match="has expired, and its tries and XComs are gone"):
        production.read("sales", old, "total", -1, None)
    assert production.read("sales", new, "total", -1, None).answer("outputs", "sales", old, ["extract"]) == (
        {},
        [f"The run sales {old} has expired, so the task finds none of its XComs."],
    )


@pytest.mark.long
def test_with_a_task_profile_the_tasks_calls_reach_that_account(production, tuesday, tmp_path):
    with MotoHub() as account:
        profile = f"region = eu-west-2\nendpoint_url = {account.endpoint}\n"
        keys = "aws_access_key_id = DEVKEY\naws_secret_access_key = never-in-the-output\n"
        (tmp_path / "config").write_text(f"[profile dev]\n{profile}{keys}")
        calls = 'boto3.client("sqs").list_queues(); print(boto3.Session().get_credentials().secret_key)'
        source = DAGS.replace("IS_FIXED = False", "IS_FIXED = True").replace(
            'boto3.client("s3").create_bucket(Bucket="written")', calls
        )
        variables = {"AWS_CONFIG_FILE": str(tmp_path / "config")}

        result = production.outcome(
            "sales", tuesday, "total", "--task-profile", "dev", source=source, env=variables
        )

    assert result["state"] == "success", result["printed"]
    assert result["printed"].startswith(
        f"Tasks reach the AWS account {account.account} in eu-west-2, as arn:"
    )
    assert "never-in-the-output" not in result["printed"]
    assert account.requests == {("sts", "GetCallerIdentity"): 1, ("sqs", "ListQueues"): 1}


BACKEND = """
import boto3, json
from airflow.sdk.bases.xcom import BaseXCom

class InS3(BaseXCom):
    @staticmethod
    def serialize_value(value, *, key, task_id, run_id, **_):
        name = f"{run_id}/{task_id}/{key}"
        boto3.client("s3").put_object(Bucket="xcoms", Key=name, Body=json.dumps(value))
        return f"xcom://{name}"

    @staticmethod
    def deserialize_value(result):
        name = result.value.removeprefix("xcom://")
        return json.load(boto3.client("s3").get_object(Bucket="xcoms", Key=name)["Body"])
"""
SETTINGS = 'name = "team"\n[environments.prod]\n[dags.config]\ncore.xcom_backend = "backend.InS3"\n'
WITH_BACKEND = """
with DAG("d"):
    @task
    def first():
        return [1, 2]

    @task
    def second(numbers):
        return sum(numbers) / 0

    second(first())
"""


@pytest.mark.long
def test_an_xcom_backends_objects_are_read_and_none_is_written(lab, tmp_path):
    production = Production(lab, tmp_path / "dags")
    production.working_copy.mkdir()
    (production.working_copy / "backend.py").write_text(BACKEND)
    (tmp_path / "stillair.toml").write_text(SETTINGS)
    write_dag(production.working_copy, WITH_BACKEND)
    lab.stack.runtime.client("s3").create_bucket(Bucket="xcoms")
    production.command("dags", "publish", production.working_copy)
    run_id = lab.run("d").run_id

    result = production.outcome("d", run_id, "second", source=WITH_BACKEND.replace(" / 0", ""))

    assert result["return_value"] == 3, result["printed"]
