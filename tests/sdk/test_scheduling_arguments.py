"""What the scheduling arguments put in a form, what they refuse, and what a retry policy decides."""

from datetime import UTC, datetime, timedelta

import pytest

from stillair import (
    DAG,
    AirflowFailException,
    EmptyOperator,
    ExceptionRetryPolicy,
    RetryAction,
    RetryDecision,
    RetryPolicy,
    RetryRule,
    task,
)
from stillair.engine.planning import next_run
from stillair.engine.task_dates import dates_admit
from stillair.engine.tries import RunFacts
from stillair.errors import DefinitionError, StillairError
from stillair.folders.options import DagOptions
from stillair.folders.settings import FolderSettings
from stillair.sdk.loading import folder
from stillair.sdk.loading.files import load_file
from stillair.sdk.loading.serializing import serialize_dag
from stillair.sdk.scheduling.markers import render
from stillair.sdk.scheduling.weights import PriorityWeightStrategy
from stillair.sdk.sensors.external import ExternalTaskMarker
from tests.sdk.support import NOW, request, returned, run

JANUARY, FEBRUARY = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 2, 1, tzinfo=UTC)
RULES = ExceptionRetryPolicy(
    [
        RetryRule([KeyError, "builtins.IndexError"], RetryAction.FAIL, reason="No such thing"),
        RetryRule("nowhere.Error", RetryAction.FAIL),
        RetryRule(ArithmeticError, RetryAction.FAIL, match_subclasses=False),
        RetryRule(OSError, retry_delay=timedelta(seconds=7)),
    ]
)


def set_options(**options):
    folder.current.settings = FolderSettings(options=DagOptions(**options))


def failing(error, policy, try_number=1):
    called = []
    callbacks = {
        f"on_{kind}_callback": lambda _, kind=kind: called.append(kind) for kind in ("retry", "failure")
    }
    with DAG("d") as dag:

        @task(retries=1, retry_policy=policy, **callbacks)
        def t():
            raise error

        t()
    outcome = run(dag, "t", try_number=try_number)
    return outcome.result, outcome.retry_decision and tuple(dict(outcome.retry_decision).values()), *called


@pytest.mark.parametrize("policy", [RULES, ExceptionRetryPolicy.deserialize(RULES.serialize())])
@pytest.mark.parametrize(
    ("error", "try_number", "expected"),
    [
        (IndexError(), 1, ("failed_for_good", ("fail", None, "No such thing"), "failure")),
        (ConnectionError(), 1, ("failed", ("retry", 7, "Matched rule for ConnectionError"), "retry")),
        (ConnectionError(), 2, ("failed", None, "failure")),
        (ZeroDivisionError(), 1, ("failed", None, "retry")),
    ],
)
def test_the_first_rule_that_matches_decides_and_adds_no_retry(policy, error, try_number, expected):
    assert failing(error, policy, try_number) == expected


def test_a_teams_own_policy_is_asked_unless_the_failure_is_final_and_may_itself_fail(capsys):
    class Own(RetryPolicy):
        def evaluate(self, exception, try_number, max_tries, context=None):
            return RetryDecision.retry(exception.args[0], f"{context['ti'].task_id} {try_number}/{max_tries}")

    assert failing(ValueError(timedelta(hours=-1)), Own()) == ("failed", ("retry", 0, "t 1/1"), "retry")
    assert failing(AirflowFailException(timedelta()), Own()) == ("failed_for_good", None, "failure")
    assert failing(ValueError(), Own()) == ("failed", None, "retry")
    assert "retry_policy gave no decision" in "".join(capsys.readouterr())


def weighing(get_weight):
    return type("Own", (PriorityWeightStrategy,), {"get_weight": lambda self, ti: get_weight(ti)})


Doubled = weighing(lambda ti: 2 * ti.task.priority_weight)


def weights(rule, mapped=None):
    with DAG("d") as dag:
        made = task(lambda x: x, task_id="t", weight_rule=rule, priority_weight=4, retries=1)
        made.expand(x=mapped) if mapped else made(1)
    (form,) = serialize_dag(dag).tasks
    return form.priority, form.weights


@pytest.mark.parametrize("rule", [Doubled, Doubled(), f"{__name__}.Doubled"])
def test_a_strategy_is_given_as_a_class_an_instance_or_a_path(rule):
    assert weights(rule) == (8, [])


def test_a_strategy_has_a_weight_for_each_try_and_map_index():
    assert weights(weighing(lambda ti: max(3 - ti.try_number, 1))) == (3, [[3], [2], [1]])
    both = weighing(lambda ti: ti.map_index * 10 + min(ti.try_number, 1))
    assert weights(both) == (-10, [[-10], [-9]])
    assert weights(both, mapped=["a", "b"]) == (0, [[0, 10], [1, 11]])


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (weighing(lambda ti: ti.dag_run.conf["weight"]), "reads ti.dag_run, which is not known"),
        (weighing(lambda ti: 9 if getattr(ti, "run_id", None) else 1), "reads ti.run_id"),
        (weighing(lambda ti: 1 / 0), "raised ZeroDivisionError"),
        (weighing(lambda ti: None), "Return a whole number"),
        ("nowhere.Strategy", "cannot be imported"),
        ("heaviest", "Use one of: downstream"),
    ],
)
def test_a_weight_that_cannot_be_known_at_load_is_refused(rule, words):
    with pytest.raises(StillairError, match=words):
        weights(rule)


def test_a_plugin_in_a_folder_registers_its_strategy_under_its_files_name(load, tmp_path):
    (tmp_path / ".stillair/plugins/deep").mkdir(parents=True)
    (tmp_path / ".stillair/plugins/deep/ranks.py").write_text(
        "from airflow.plugins_manager import AirflowPlugin\n"
        "from airflow.task.priority_strategy import PriorityWeightStrategy\n"
        "class Nine(PriorityWeightStrategy):\n    def get_weight(self, ti): return 9\n"
        "class Plugin(AirflowPlugin):\n    name, priority_weight_strategies = 'p', [Nine]\n"
    )
    report = load("with DAG('d'): EmptyOperator(task_id='t', weight_rule='ranks.Nine')").report
    assert (report.errors, report.warnings, report.dags[0].serialized.tasks[0].priority) == ([], [], 9)


def test_only_dates_that_a_task_does_not_have_from_its_dag_are_its_own():
    with DAG("d", start_date=JANUARY, default_args={"end_date": NOW}) as dag:
        EmptyOperator(task_id="plain", start_date=JANUARY - timedelta(days=1))
        EmptyOperator(task_id="late", start_date=FEBRUARY)
        EmptyOperator(task_id="retired", end_date=FEBRUARY)
    dates = {each.task_id: (each.start_date, each.end_date) for each in serialize_dag(dag).tasks}
    assert dates == {"plain": (None, None), "late": (FEBRUARY, None), "retired": (None, FEBRUARY)}


def test_a_task_may_reach_past_the_dates_in_default_args_which_the_others_keep():
    with DAG("d", default_args={"start_date": FEBRUARY, "end_date": FEBRUARY}) as dag:
        EmptyOperator(task_id="plain")
        EmptyOperator(task_id="wider", start_date=JANUARY, end_date=NOW)
    form = serialize_dag(dag)
    dates = [(each.start_date, each.end_date) for each in (form, form.task("plain"), form.task("wider"))]
    assert dates == [(JANUARY, NOW), (FEBRUARY, FEBRUARY), (JANUARY, NOW)]


def test_a_moving_start_date_that_a_dag_has_from_default_args_is_no_tasks_own():
    with DAG("d", default_args={"start_date": datetime.now()}) as dag:
        EmptyOperator(task_id="t")
    assert serialize_dag(dag).task("t").start_date is None


@pytest.mark.parametrize(("written_for", "is_admitted"), [(2, False), (3, True)])
def test_in_airflow_2_a_retired_task_stays_out_of_a_run_that_is_given_no_date(written_for, is_admitted):
    folder.current.settings = FolderSettings(written_for=written_for)
    with DAG("d", schedule=None, start_date=JANUARY) as dag:
        EmptyOperator(task_id="retired", end_date=FEBRUARY)
    facts = RunFacts(dag_id="d", run_id="r", run_type="manual", run_after=NOW)
    assert dates_admit(serialize_dag(dag).task("retired"), facts) is is_admitted


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "with DAG('d', fail_stop=True): EmptyOperator(task_id='t', trigger_rule='all_done')",
            "only all_success",
        ),
        ("d = DAG('d', allowed_run_types=['by_hand'])", "The run type 'by_hand' is unknown"),
        ("d = DAG('d', schedule='@daily', allowed_run_types='manual')", "must include 'scheduled'"),
        ("d = DAG('d', schedule=[Asset('a')], allowed_run_types='manual')", "must include 'asset_triggered'"),
        ("d = DAG('d', allowed_run_types='backfill')", "must include 'manual'"),
        ("d = DAG('d', max_consecutive_failed_dag_runs=-1)", "0 or more"),
        ("EmptyOperator(task_id='t', retry_policy=ExceptionRetryPolicy)", "Give an instance"),
        ("RetryRule('ValueError')", "such as 'builtins.OSError'"),
        ("RetryRule(ValueError, action='again')", "Use one of: retry, fail, default"),
    ],
)
def test_a_bad_argument_is_an_error_with_its_fix(load, source, words):
    (error,) = load(source).report.errors
    assert words in error.message


def test_a_schedule_beside_assets_makes_no_run_of_a_type_that_is_not_allowed(load):
    source = """
        from airflow.utils.types import DagRunType
        daily = CronTriggerTimetable("@daily", timezone="UTC")
        both = AssetOrTimeSchedule(timetable=daily, assets=Asset("a"))
        all_types = DAG("all", schedule=both, allowed_run_types=[])
        allowed = [DagRunType.ASSET_TRIGGERED, DagRunType.BACKFILL_JOB]
        some = DAG("some", schedule=both, allowed_run_types=allowed)
    """
    forms = {name: serialize_dag(dag) for name, dag in load(source).dags.items()}
    assert forms["some"].allowed_run_types == ["asset_triggered", "backfill"]
    assert {name: bool(next_run(form, None, None, NOW)) for name, form in forms.items()} == {
        "all": True,
        "some": False,
    }


def test_the_options_give_the_defaults():
    set_options(
        max_consecutive_failed_dag_runs_per_dag=3,
        ignore_first_depends_on_past_by_default=False,
        default_task_weight_rule=f"{__name__}.Doubled",
        dag_run_conf_overrides_params=False,
        max_map_length=2,
    )
    with DAG("d", params={"size": 3}, default_args={"depends_on_past": True}) as dag:
        listed = task(lambda params: [0] * params["size"], task_id="lists")()
        task(lambda x: x, task_id="each", ignore_first_depends_on_past=True).expand(x=listed)
        task(lambda params: params["size"], task_id="size")()
    form = serialize_dag(dag)

    assert (form.max_consecutive_failures, form.task("lists").priority) == (3, 2)
    assert (form.task("lists").needs_first_past, form.task("each").needs_first_past) == (True, False)
    assert returned(run(dag, "size", conf={"size": 1})) == 3
    assert "the limit is 2" in run(dag, "lists").error
    assert serialize_dag(DAG("never", max_consecutive_failed_dag_runs=0)).max_consecutive_failures == 0


def test_a_document_takes_them_all(tmp_path):
    (tmp_path / "d.yaml").write_text(f"""
d:
  fail_fast: true
  max_consecutive_failed_dag_runs: 2
  allowed_run_types: [manual]
  tasks:
    t:
      operator: stillair.BashOperator
      bash_command: "false"
      end_date: 2026-02-01
      depends_on_past: true
      ignore_first_depends_on_past: false
      wait_for_past_depends_before_skipping: true
      weight_rule: {__name__}.Doubled
      retries: 1
      retry_policy:
        __type__: ExceptionRetryPolicy
        rules:
          - {{__type__: RetryRule, exception: builtins.Exception, action: retry, retry_delay: 90}}
    m:
      operator: airflow.providers.standard.sensors.external_task.ExternalTaskMarker
      external_dag_id: other
      external_task_id: wait
      retry_policy: {__name__}.RULES
""")
    loaded = load_file(tmp_path / "d.yaml", tmp_path)
    assert (loaded.report.errors, loaded.report.warnings) == ([], [])
    dag = loaded.dags["d"]
    form, t = serialize_dag(dag), serialize_dag(dag).task("t")

    assert (form.fail_fast, form.max_consecutive_failures, form.allowed_run_types) == (True, 2, ["manual"])
    assert (t.end_date, t.priority, t.needs_first_past, t.skip_waits_for_past) == (FEBRUARY, 2, True, True)
    assert (form.task("m").marker.dag_id, dag.get_task("m").retry_policy) == ("other", RULES)
    assert run(dag, "t").retry_decision.delay_seconds == 90


def test_a_markers_templates_see_the_runs_dates_and_no_module(load):
    facts = request(DAG("d"), "t", logical_date=JANUARY).run
    text = "{{ params.to }} {{ dag_run.conf.day }} {{ (logical_date + macros.timedelta(days=1)) | ds }}"
    assert render(text, facts, {"to": "other"}, {"day": 3}) == "other 3 2026-01-02"
    with pytest.raises(Exception, match="no attribute 'time'"):
        render("{{ macros.time.sleep(9) }}", facts, {}, {})

    (warning,) = load("""
        from airflow.sensors.external_task import ExternalTaskMarker
        with DAG("d", schedule=None):
            ExternalTaskMarker(task_id="m", external_dag_id="{{ var.value.to }}", external_task_id="t")
    """).report.warnings
    assert "cannot follow the marker 'm', whose templates use var" in warning.message
    with pytest.raises(DefinitionError, match="recursion_depth"):
        ExternalTaskMarker(task_id="m", external_dag_id="a", external_task_id="t", recursion_depth=0)
