"""The console's dialogs: each shows what it will touch, and then does just that."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from stillair.operations.dags.state import read_head
from stillair.operations.runs.reading import read_run
from tests.api.support import Client, shared_lab
from tests.harness import states_of

DAGS = """
params = {
    "rows": Param(type="integer", minimum=1, maximum=100, description="How many <b>rows</b> to load."),
    "region": Param("eu", enum=["eu", "us"], values_display={"us": "America"}),
    "table": Param("sales", type="string", pattern="^[a-z]+$"),
    "full": False,
    "steps": Param(["load"], type="array", items={"enum": ["load", "check"]}),
    "note": Param("x", type=["null", "string"]),
    "api_token": "hunter22",
    "target": {"host": "db", "password": "hunter23"},
}
with DAG("asking", params=params):
    @task
    def echo(params, dag_run):
        return [dict(dag_run.conf), params["api_token"][::-1]]
    echo()

with DAG("chain"):
    @task
    def flaky(ti):
        assert ti.try_number > 1
    with TaskGroup("load") as load:
        EmptyOperator(task_id="first") >> flaky()
    EmptyOperator(task_id="start") >> load >> EmptyOperator(task_id="end")

with DAG("fanned"):
    @task
    def part(number):
        assert number != 1
    part.expand(number=[0, 1, 2])

for name in ("resting", "history", "stuck"):
    with DAG(name, schedule="@daily", start_date=datetime(2026, 1, 1), catchup=name == "resting",
             is_paused_upon_creation=name != "history"):
        EmptyOperator(task_id="t")
with DAG("listener", schedule=[Asset("<i>raw</i>")]): EmptyOperator(task_id="t")

from airflow.providers.standard.sensors.external_task import ExternalTaskMarker
with DAG("marking"): ExternalTaskMarker(task_id="done", external_dag_id="marked", external_task_id="wait")
with DAG("marked"): EmptyOperator(task_id="wait")
with DAG("failing", schedule="@once", start_date=datetime(2026, 1, 1), allowed_run_types="scheduled",
         max_consecutive_failed_dag_runs=1):
    policy = ExceptionRetryPolicy([RetryRule(Exception, "fail", reason="<b>Hopeless</b>")])
    BashOperator(task_id="t", bash_command="false", retries=1, retry_policy=policy)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_lab(tmp_path_factory, start_at=datetime(2026, 1, 4, 12, tzinfo=UTC)) as lab:
        lab.publish(DAGS)
        yield lab


def open_dialog(page, address, button):
    page.goto(address)
    page.get_by_role("button", name=button, exact=True).first.click()
    return page.get_by_role("dialog")


def confirm(site, dialog, label):
    dialog.get_by_role("button", name=label, exact=True).click()
    expect(dialog).to_be_hidden()
    site.stack.wait_until_idle()


def listed(dialog, label):
    return dialog.get_by_role("list", name=label).get_by_role("listitem")


def task_page(run, task_id):
    return f"/#/dags/{run.dag_id}/runs/{run.run_id.replace('+', '%2B')}/tasks/{task_id}"


def run_page(run):
    return f"/#/dags/{run.dag_id}?run={run.run_id.replace('+', '%2B')}"


def test_a_run_is_triggered_from_its_params_and_keeps_its_hidden_defaults(page, site):
    dialog = open_dialog(page, "/#/dags/asking", "Trigger")
    expect(dialog).to_contain_text("How many <b>rows</b> to load. At least 1 and at most 100.")
    expect(dialog.get_by_role("button", name="Trigger")).to_be_disabled()
    dialog.get_by_label("rows (required)").fill("101")
    expect(dialog.get_by_role("alert")).to_have_text("The value must be at least 1 and at most 100.")
    dialog.get_by_label("rows").fill("7")
    dialog.get_by_label("target").fill('{"host": "other", "password": "***"}')
    expect(dialog.get_by_role("alert")).to_contain_text("holds the mask")
    dialog.get_by_label("target").fill("")
    dialog.get_by_label("region").select_option(label="America")
    dialog.get_by_label("full").check()
    dialog.get_by_label("check").check()
    dialog.get_by_label("note").fill("")

    dialog.get_by_label("table").fill("No Good")
    dialog.get_by_role("button", name="Trigger").click()
    expect(dialog.locator(".field", has=page.get_by_label("table"))).to_contain_text("does not match")
    dialog.get_by_label("table").fill("sales")

    dialog.get_by_role("button", name="JSON").click()
    conf = dialog.get_by_label("Conf")
    typed = conf.input_value()
    conf.fill('{"rows": 7, "id": 12345678901234567890}')
    expect(dialog.get_by_role("alert")).to_contain_text("too large")
    conf.fill(typed.replace("{", '{"extra": 1,', 1))
    assert "hunter2" not in page.content()
    confirm(site, dialog, "Trigger")

    wanted = {"rows": 7, "region": "us", "full": True, "steps": ["load", "check"], "note": None, "extra": 1}
    assert site.results("asking") == [(None, [wanted, "22retnuh"])]
    page.get_by_text("Conf", exact=True).click()
    expect(page.get_by_role("group", name="Conf")).to_contain_text('"region": "us"')


def test_unpausing_shows_the_runs_that_it_catches_up_with(page, site):
    dialog = open_dialog(page, "/#/dags/resting", "Unpause")
    expect(listed(dialog, "Runs that are due")).to_have_text([f"2026-01-0{day} 00:00:00" for day in "1234"])
    confirm(site, dialog, "Unpause")
    assert len(site.runs("resting")) == 4


def test_events_that_a_paused_dag_missed_are_offered(page, site):
    dialog = open_dialog(page, "/#/dags/listener", "Pause")
    expect(dialog).to_contain_text("misses the asset events")
    confirm(site, dialog, "Pause")
    assert read_head(site.store, "listener").is_paused
    site.post("<i>raw</i>")
    site.stack.wait_until_idle()

    page.get_by_role("button", name="Unpause").click()
    expect(listed(dialog, "Missed events")).to_have_text(["<i>raw</i>1 event"])
    dialog.get_by_label("Replay the missed events").check()
    confirm(site, dialog, "Unpause and replay")
    assert [run.state for run in site.runs("listener")] == ["success"]


def test_a_task_is_cleared_with_the_relatives_that_are_chosen(page, site):
    run = site.run("chain")
    dialog = open_dialog(page, task_page(run, "load.flaky"), "Clear")
    expect(listed(dialog, "Tasks")).to_contain_text(["load.flaky", "end"])
    dialog.get_by_label("Upstream").check()
    expect(listed(dialog, "Tasks")).to_have_count(4)
    dialog.get_by_label("Only failed").check()
    confirm(site, dialog, "Clear 2 tasks")
    assert site.show("chain", run.run_id).state == "success"


def test_a_clear_offers_to_keep_the_runs_files_when_only_other_files_have_changed(page, site):
    run = site.run("chain")
    own = read_run(site.store, "chain", run.run_id).version
    (site.folder / "notes.txt").write_text("edited")
    site.publish(DAGS)
    dialog = open_dialog(page, task_page(run, "load.flaky"), "Clear")
    expect(dialog).to_contain_text("gets the latest of the DAG folder's other files")
    dialog.get_by_label("Keep the run's own files").check()
    expect(dialog).not_to_contain_text("gets the latest")
    confirm(site, dialog, "Clear 2 tasks")
    assert read_run(site.store, "chain", run.run_id).version == own != read_head(site.store, "chain").version


def test_a_clear_shows_and_clears_the_task_that_a_marker_names(page, site):
    first, second = (site.run(each, datetime(2026, 1, 1, tzinfo=UTC)) for each in ("marking", "marked"))
    dialog = open_dialog(page, task_page(first, "done"), "Clear")
    expect(listed(dialog, "Tasks")).to_contain_text(["done", f"marked · {second.run_id} · wait"])
    dialog.get_by_label("Other DAGs").uncheck()
    expect(listed(dialog, "Tasks")).to_have_count(1)
    dialog.get_by_label("Other DAGs").check()
    confirm(site, dialog, "Clear 2 tasks")
    assert site.show("marked", second.run_id).tasks[0].try_number == 2


def test_the_pages_say_why_a_task_was_not_retried_and_a_dag_is_paused_and_cannot_be_triggered(page, site):
    page.goto(task_page(site.runs("failing")[0], "t"))
    expect(page.locator(".task-error")).to_contain_text("chose not to retry it: <b>Hopeless</b>")
    dialog = open_dialog(page, "/#/dags/failing", "Trigger")
    expect(page.get_by_text("The scheduler paused the DAG after the failure of its last run")).to_be_visible()
    expect(dialog).to_contain_text("cannot be triggered by hand")
    expect(dialog.get_by_role("button", name="Trigger")).to_be_disabled()


def test_a_run_is_marked_and_then_cleared(page, site):
    run = site.run("chain")
    dialog = open_dialog(page, run_page(run), "Mark run")
    dialog.get_by_role("button", name="Failed", exact=True).click()
    expect(dialog).to_contain_text("has that state already")
    expect(dialog.get_by_role("button", name="Mark failed")).to_be_disabled()
    dialog.get_by_role("button", name="Success", exact=True).click()
    confirm(site, dialog, "Mark success")
    marked = site.show("chain", run.run_id)
    assert (marked.state, states_of(marked)["load.flaky"]) == ("success", "failed")

    page.get_by_role("button", name="Clear run").click()
    confirm(site, dialog, "Clear 4 tasks")
    assert set(states_of(site.show("chain", run.run_id)).values()) == {"success"}


def test_one_instance_is_marked_and_then_cleared(page, site):
    run = site.run("fanned")
    dialog = open_dialog(page, task_page(run, "part?map=1"), "Mark")
    dialog.get_by_role("button", name="Skipped").click()
    expect(listed(dialog, "Tasks")).to_have_text(["part[1]FailedSkipped"])
    confirm(site, dialog, "Mark skipped")
    assert [task.state for task in site.show("fanned", run.run_id).tasks] == ["success", "skipped", "success"]

    page.get_by_role("button", name="Clear", exact=True).click()
    confirm(site, dialog, "Clear 1 task")
    assert [len(task.tries) for task in site.show("fanned", run.run_id).tasks] == [1, 2, 1]


def test_a_group_is_marked_and_then_cleared(page, site):
    run = site.run("chain")
    dialog = open_dialog(page, task_page(run, "load.first"), "Mark")
    dialog.get_by_label("Applies to").select_option(label="The group load")
    expect(dialog).to_contain_text("marks 1 task success, and clears 1 failed task downstream")
    confirm(site, dialog, "Mark success")
    assert site.show("chain", run.run_id).state == "success"

    page.get_by_role("button", name="Clear", exact=True).click()
    dialog.get_by_label("Applies to").select_option(label="The group load")
    dialog.get_by_label("Downstream").uncheck()
    confirm(site, dialog, "Clear 2 tasks")
    tries = {task.task_id: len(task.tries) for task in site.show("chain", run.run_id).tasks}
    assert tries["load.flaky"] == 2


def test_a_dialog_stays_about_its_run_when_a_later_one_comes(page, site):
    first = site.run("chain")
    page.goto("/#/dags/chain?tab=graph&task=load.flaky")
    page.get_by_role("button", name="Clear", exact=True).click()
    dialog = page.get_by_role("dialog")
    expect(listed(dialog, "Tasks")).to_have_count(2)
    later = site.run("chain")
    expect(page.locator(".dag-run-id")).to_have_text(later.run_id)

    confirm(site, dialog, "Clear 2 tasks")
    assert [site.show("chain", run.run_id).state for run in (first, later)] == ["success", "failed"]


def test_nothing_is_done_if_what_was_shown_has_changed(page, site):
    run = site.run("fanned")
    dialog = open_dialog(page, run_page(run), "Clear run")
    dialog.get_by_label("Only failed").check()
    expect(listed(dialog, "Tasks")).to_have_count(1)
    instance = f"/api/v2/dags/fanned/dagRuns/{run.run_id}/taskInstances/part/0"
    Client(site).ok("PATCH", instance, {"new_state": "failed"})
    site.stack.wait_until_idle()

    def tries():
        return [len(task.tries) for task in site.show("fanned", run.run_id).tasks]

    dialog.get_by_role("button", name="Clear 1 task").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing was done")
    site.stack.wait_until_idle()
    assert tries() == [1, 1, 1]
    confirm(site, dialog, "Clear 2 tasks")
    assert tries() == [2, 2, 1]


def test_a_double_click_acts_once_and_presses_nothing_behind_the_dialog(page, site):
    before = len(site.runs("fanned"))
    dialog = open_dialog(page, "/#/dags/fanned", "Trigger")
    dialog.get_by_label("Logical date").fill("")
    dialog.get_by_role("button", name="Trigger").dblclick()
    expect(dialog).to_be_hidden()
    site.stack.wait_until_idle()
    assert len(site.runs("fanned")) == before + 1

    page.get_by_role("button", name="Pause", exact=True).click()
    dialog.get_by_role("button", name="Cancel").click()
    page.get_by_role("tab", name="Source").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert "tab=source" not in page.evaluate("location.hash")


def test_a_refusal_is_shown_though_its_dialog_was_closed_meanwhile(page):
    held = []
    dialog = open_dialog(page, "/#/dags/fanned", "Trigger")
    page.route("**/dagRuns", lambda route: held.append(route))
    with page.expect_request("**/dagRuns"):
        dialog.get_by_role("button", name="Trigger").click()
    dialog.get_by_role("button", name="Cancel").click()
    expect(dialog).to_be_hidden()
    held[0].fulfill(status=409, json={"detail": "That run exists."})
    expect(page.locator(".toast")).to_contain_text("Trigger fanned: That run exists.")


def test_a_backfill_shows_its_runs_and_then_its_progress(page, site):
    dialog = open_dialog(page, "/#/backfills?dag=history", "Backfill")
    dialog.get_by_label("From").fill("2026-01-02")
    dialog.get_by_label("To", exact=True).fill("2026-01-09")
    expect(listed(dialog, "Runs")).to_contain_text(["2026-01-02", "2026-01-03"])
    expect(dialog).to_contain_text("leaves 1 existing run alone")
    confirm(site, dialog, "Start 2 runs")

    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuetext", "3 of 3")
    assert [run.run_type for run in site.runs("history")].count("backfill") == 2
    expect(open_dialog(page, "/#/backfills?dag=chain", "Backfill")).to_contain_text("no dates to backfill")


def test_a_backfill_from_an_assets_keys_names_those_that_it_leaves_out(page, site):
    source = (
        'with DAG("keyed", schedule=PartitionedAssetTimetable(Asset("days"))): EmptyOperator(task_id="t")'
    )
    site.publish(source, "keyed.py", pause_new=True)
    site.send("days", "2026-01-02", "2026-01-04")
    dialog = open_dialog(page, "/#/dags/keyed", "Backfill")
    dialog.get_by_label("From").fill("2026-01-02")
    dialog.get_by_label("To", exact=True).fill("2026-01-04")
    expect(listed(dialog, "Runs")).to_contain_text(["2026-01-02", "2026-01-04"])
    expect(dialog).to_contain_text("1 key is left out, for lack of events of days: 2026-01-03.")
    confirm(site, dialog, "Start 2 runs")

    assert [run.partition_key for run in site.runs("keyed")] == ["2026-01-02", "2026-01-04"]
    # The later tests share this stack, which a paused DAG's backfill would keep from settling.
    Client(site).ok("PATCH", "/api/v2/dags/keyed", {"is_paused": False})
    site.settle()


def test_a_backfill_is_cancelled(page, site):
    body = {"dag_id": "stuck", "from_date": "2026-01-01", "to_date": "2026-01-03"}
    number = Client(site).ok("POST", "/api/v2/backfills", body)["id"]
    page.goto(f"/#/backfills?dag=stuck&id={number}")
    expect(page.get_by_role("region", name=f"Backfill {number}")).to_contain_text("The DAG is paused")
    page.get_by_role("button", name=f"Cancel backfill {number}").click()
    confirm(site, page.get_by_role("dialog"), "Cancel the backfill")
    expect(page.get_by_role("table")).to_contain_text("Cancelled")


def test_a_viewer_can_start_nothing(viewer_page):
    viewer_page.goto("/#/dags/history")
    for name in ("Trigger", "Pause", "Backfill"):
        button = viewer_page.get_by_role("button", name=name, exact=True)
        expect(button).to_have_attribute("title", "Your credentials may view this stack but not change it.")
        expect(button).to_be_disabled()


def test_a_task_that_the_fix_renamed_is_cleared_from_its_page(page, site):
    source = """
        with DAG("renamed"):
            BashOperator(task_id="{}", bash_command="{}") >> EmptyOperator(task_id="end")
    """
    site.publish(source.format("laod", "false"), "renamed.py")
    run = site.run("renamed")
    site.publish(source.format("load", "true"), "renamed.py")
    dialog = open_dialog(page, task_page(run, "laod"), "Clear")
    expect(listed(dialog, "Tasks")).to_contain_text(["laodRemoved"])
    expect(dialog).to_contain_text("The run gains load. The run loses laod.")
    confirm(site, dialog, "Clear 2 tasks")
    expect(page.get_by_role("complementary", name="The chosen run")).to_contain_text("Success")
