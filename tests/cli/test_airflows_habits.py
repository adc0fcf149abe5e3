"""What an Airflow user types. The keys and their spelling are those that Airflow 3.3.2 printed."""

import json
import re
import shlex
import shutil
from datetime import UTC, datetime
from importlib import metadata

import click
import pytest
import yaml
from click.testing import CliRunner

from stillair.cli import airflow_commands
from stillair.cli.main import main
from stillair.cli.render.progress import Progress
from stillair.local.play import publish_locally
from stillair.operations.publishing.checking import check
from stillair.operations.publishing.publishing import Options
from stillair.operations.runs import backfills
from tests.api.support import shared_lab
from tests.harness import stillair_here, write_dag

DAGS = """
rides = Asset("rides", uri="s3://lake/rides", extra={"token": "hunter2-hunter2", "rows": 1})
with DAG("sales", schedule="0 6 * * *", start_date=datetime(2090, 3, 5), default_args={"owner": "ann"}):
    EmptyOperator(task_id="load", outlets=[rides, AssetAlias("trips")])
with DAG("salaries", schedule=[rides, Asset("outside")]):
    EmptyOperator(task_id="pay")
daily = CronPartitionTimetable("0 0 * * *", timezone="UTC")
with DAG("stock", schedule=daily, start_date=datetime(2090, 1, 1)):
    EmptyOperator(task_id="count")
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with shared_lab(tmp_path_factory, start_at=datetime(2026, 3, 1, 12, tzinfo=UTC)) as lab:
        write_dag(lab.folder, "import nowhere", "broken.py")
        write_dag(lab.folder, DAGS)
        publish_locally(lab.stack, check(lab.stack.runtime, lab.folder), Options("shop", pause_new=False))
        lab.run("sales", datetime(2026, 2, 1, tzinfo=UTC))
        plan = backfills.plan_backfill(
            lab.store, "sales", "2026-02-03", "2026-02-03", backfills.BackfillOptions(), {}
        )
        backfills.start_backfill(lab.store, plan)
        lab.settle()
        yield lab


@pytest.fixture
def typed(lab):
    def run(line, status=0):
        result = stillair_here(*shlex.split(line), env=lab.stack.environment)
        assert result.returncode == status, result.stderr
        return result.stdout if status < 2 else " ".join(result.stderr.split())

    return run


def every_command(group=main, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield " ".join((*words, name)), command
        if isinstance(command, click.Group):
            yield from every_command(command, (*words, name))


def flags_of(command):
    return {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}


@pytest.mark.parametrize(
    "line, keys",
    [
        ("dags list", "dag_id fileloc owners is_paused bundle_name bundle_version"),
        ("dags list-runs sales", "dag_id run_id state run_after logical_date start_date end_date"),
        ("pools list", "pool slots description include_deferred team_name"),
        (
            "tasks states-for-dag-run sales 2026-02-01",
            "dag_id logical_date task_id state start_date end_date map_index",
        ),
        ("assets list", "name uri group extra"),
    ],
)
def test_each_format_has_airflows_keys_and_ours(typed, line, keys):
    rows, ours = json.loads(typed(f"{line} -o json")), json.loads(typed(f"{line} --json"))
    head, *lines = typed(f"{line} -o plain").splitlines()

    assert list(rows[0]) == list(dict.fromkeys([*keys.split(), *ours[0]]))
    assert yaml.safe_load(typed(f"{line} --output yaml")) == rows
    assert head.split() == keys.split()
    assert [each.split()[0] for each in lines] == [row[keys.split()[0]] for row in rows]
    assert typed(f"{line} -o table") == typed(line)


def test_output_has_airflows_lists_and_strings_while_json_keeps_its_own(typed):
    (details,), own = (
        json.loads(typed("dags details sales -o json")),
        json.loads(typed("dags details sales --json")),
    )
    assert (details["is_paused"], details["max_active_runs"], details["owners"]) == ("False", "16", ["ann"])
    assert (own["max_active_runs"], "is_paused" in own) == (16, False)
    assert json.loads(typed("dags state sales 2026-02-01 -o json"))["state"] == "success"
    assert "not both" in typed("dags list --json -o yaml", 2)


def test_an_objects_lists_follow_it_in_plain(typed):
    head, row, _, name, task_head, task = typed("runs show sales 2026-02-01 -o plain").splitlines()
    assert (head.split()[0], row.split()[0], name) == ("dag_id", "sales", "tasks:")
    assert (task_head.split()[0], task.split()[0]) == ("task_id", "load")


def test_each_command_with_json_has_output():
    lacking = [name for name, each in every_command() if flags_of(each) & {"--json", "-o"} == {"--json"}]
    # As in Airflow, this --json says how the value is stored.
    assert lacking == ["variables set"]


def test_columns_and_sources_choose(typed):
    listed = json.loads(typed("dags list --columns dag_id,is_paused -B shop -o json"))
    assert listed[0] == {"dag_id": "salaries", "is_paused": "False"}
    assert "Choose among: dag_id, state" in typed("dags list --columns dag_id,nope", 2)
    assert "Did you mean 'shop'" in typed("dags list -B shoop", 2)


@pytest.mark.parametrize(
    "options, days",
    [
        ("sales", ["01", "03"]),
        ("-d sales --no-backfill", ["01"]),
        ("sales -s 2026-02-02", ["03"]),
        ("sales -e 2026-02-01 --state success", ["01"]),
        ("sales -s 2026-02-02 --no-backfill", []),
    ],
)
def test_runs_are_listed_by_date_and_type(typed, options, days):
    runs = json.loads(typed(f"dags list-runs {options} -o json"))
    assert sorted(run["logical_date"][8:10] for run in runs if run["logical_date"]) == days


def test_a_list_of_runs_says_when_it_is_cut(lab):
    result = stillair_here("runs", "list", "sales", "--limit", 1, "--json", env=lab.stack.environment)
    assert (len(json.loads(result.stdout)), "These are the latest 1." in result.stderr) == (1, True)


def test_next_execution_prints_dates_keys_or_none(typed):
    assert typed("dags next-execution sales -n 2").split() == [
        f"2090-03-0{day}T06:00:00+00:00" for day in (5, 6)
    ]
    assert typed("dags next-execution stock") == "2090-01-01T00:00:00\n"
    assert typed("dags next-execution stock --field run_after") == "2090-01-01T00:00:00+00:00\n"
    assert typed("dags next-execution salaries") == "None\n"


def test_a_pattern_pauses_after_asking(typed):
    typed("dags pause ^sal --treat-dag-id-as-regex", 1)
    paused = json.loads(typed("dags pause ^sal --treat-dag-id-as-regex -y -o json"))
    assert paused == [{"dag_id": name, "is_paused": "True"} for name in ("salaries", "sales")]
    assert typed("dags next-execution sales") == "2090-03-05T06:00:00+00:00\n"
    assert typed("dags unpause . --treat-dag-id-as-regex -y") == "salaries is unpaused.\nsales is unpaused.\n"


def test_import_errors_of_the_stack_and_of_files(typed, lab, tmp_path, monkeypatch):
    (stored,) = json.loads(typed("dags list-import-errors -o json", 1))
    assert (stored["bundle_name"], stored["filepath"], "nowhere" in stored["error"]) == (
        "shop",
        "broken.py",
        True,
    )
    assert typed("dags list-import-errors", 1) == f"error {stored['error']}\n"
    shutil.copytree(lab.folder, tmp_path / "dags")
    monkeypatch.chdir(tmp_path)
    (here,) = json.loads(typed("dags list-import-errors --local -o json", 1))
    assert here == {"filepath": "broken.py", "error": stored["error"]}
    assert json.loads(typed("dags list-import-errors dags/dags.py -o json")) == []


def test_assets_are_listed_shown_and_materialized(typed, lab):
    assert re.search(r"rides +s3://lake/rides +sales +salaries", typed("assets list"))
    assert json.loads(typed("assets list --alias -o json")) == [{"name": "trips", "group": "asset"}]
    (rides,) = json.loads(typed("assets details --uri s3://lake/rides -o json"))
    assert rides["extra"] == {"token": "***", "rows": 1}
    assert rides["producing_tasks"] == [{"dag_id": "sales", "task_id": "load"}]
    assert rides["last_asset_event"]["id"] in typed("assets details rides")
    assert "Did you mean 'rides'" in typed("assets details ride", 2)
    assert "stillair events send outside" in typed("assets materialize outside", 2)

    (run,) = json.loads(typed("assets materialize --name rides -o json"))
    lab.settle()
    assert lab.show("sales", run["dag_run_id"]).state == "success"


@pytest.mark.parametrize(
    "line, instead",
    [
        ("standalone", "stillair dev DAGS"),
        ("db migrate", "no database to create or migrate"),
        ("db reset -y", "--fresh"),
        ("dags backfill sales -s 2026-01-01", "stillair backfill create"),
        ("tasks failed-deps a b c", "stillair why"),
        ("partitions clear -d sales", "stillair runs clear"),
        ("dags show sales --save a.png", "--mermaid"),
        ("dags list -v", "Leave it out"),
        ("dags lisst", "No such command"),
        ("dags list --nope", "No such option"),
    ],
)
def test_what_only_airflow_has_is_answered(line, instead):
    result = stillair_here(*line.split())
    assert (result.returncode, instead in " ".join(result.stderr.split())) == (2, True)


def test_a_pool_is_not_set_with_airflows_option_or_a_loose_description(typed):
    assert "a deferred task always gives" in typed("pools set p 1 about --include-deferred", 2)
    assert "in quotes" in typed("pools set p 1 two words", 2)


def test_the_answers_hide_no_command_and_name_only_what_exists():
    ours = dict(every_command())
    assert not ours.keys() & airflow_commands.COMMANDS.keys()
    for name in airflow_commands.OPTIONS:
        command, _, flag = name.rpartition(" ")
        assert not command or flag not in flags_of(ours[command]), name
    sentences = " ".join([*airflow_commands.COMMANDS.values(), *airflow_commands.OPTIONS.values()])
    assert set(re.findall(r"`stillair ([a-z][a-z-]*(?: [a-z][a-z-]*)?)", sentences)) - ours.keys() == set()


def test_version_is_the_packages():
    assert stillair_here("version").stdout == f"{metadata.version('stillair')}\n"


@pytest.mark.parametrize("line", ["dags next DAGS", "partitions preview DAGS prod k"])
def test_previews_follow_the_environment_that_the_shell_names(tmp_path, line):
    stages = (f'[environments.{name}]\nvariables = {{ PLACE = "{name}" }}\n' for name in ("dev", "prod"))
    (tmp_path / "stillair.toml").write_text('name = "shop"\n' + "".join(stages))
    source = (
        'import os\ndag = DAG(os.environ["PLACE"], schedule=PartitionedAssetTimetable(assets=Asset("a")))'
    )
    words = line.replace("DAGS", str(write_dag(tmp_path / "dags", source))).split()

    result = stillair_here(*words, "--json", env={"STILLAIR_ENV": "prod"})

    assert (result.returncode, '"prod"' in result.stdout) == (0, True), result.stderr


def test_a_failed_run_shows_how_to_replay_its_try(new_lab):
    lab = new_lab()
    lab.publish('with DAG("bad"): BashOperator(task_id="t", bash_command="false")')
    run_id = lab.run("bad").run_id
    shown = stillair_here("runs", "show", "bad", run_id, env=lab.stack.environment)
    assert f"stillair tasks replay bad {run_id} t" in shown.stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("install some-package", "add it to requirements.txt"),
        ("events list", "stillair events rejected"),
        ("tasks list sales --tree", "stillair dags show DAG"),
    ],
)
def test_a_wrong_guess_is_told_what_to_type(words, advice):
    result = CliRunner().invoke(main, words.split())
    assert result.exit_code == 2
    assert advice in " ".join(result.stderr.split())


def test_only_alerts_that_someone_has_set_up_are_shown(capsys):
    for channel in ("topic", "slack"):
        Progress(quiet=False)(
            {"level": "INFO", "action": "alert_sent", "channel": channel, "dag_id": "sales"}
        )
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("sales - sent to the channel slack")
