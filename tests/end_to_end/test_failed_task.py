"""From the home page: find the failed task, read its log, clear it, and see it pass."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import states_of

DAGS = """
import os

with DAG("orders"):
    @task
    def extract():
        return [3, 4, 5]

    @task
    def load(rows, params):
        print("Loading", len(rows), "rows")
        if not os.path.exists(params["warehouse"]):
            raise ConnectionError("The warehouse is down")
        print("Loaded")

    load(extract()) >> EmptyOperator(task_id="report")

with DAG("customers"):
    EmptyOperator(task_id="sync")
"""
MOST_TABS = 30


@pytest.fixture(scope="module", autouse=True)
def published(site):
    site.publish(DAGS)
    site.run("customers")


def click(control):
    control.click()


def tab_to_and_enter(control):
    expect(control).to_be_enabled()
    for _ in range(MOST_TABS):
        if control.evaluate("element => element === document.activeElement"):
            control.page.keyboard.press("Enter")
            return
        control.page.keyboard.press("Tab")
    pytest.fail(f"{MOST_TABS} presses of Tab do not reach {control}")


@pytest.mark.parametrize("press", [click, tab_to_and_enter])
def test_a_failed_task_is_found_read_cleared_and_seen_to_pass(site, page, tmp_path, press):
    warehouse = tmp_path / "warehouse"
    run_id = site.run("orders", warehouse=str(warehouse)).run_id
    failures = page.get_by_role("region", name="Failed")
    log, state = page.get_by_role("region", name="Log", exact=True), page.locator(".task-state [data-state]")

    page.goto("/")
    press(failures.get_by_role("link", name="orders"))
    expect(page.get_by_role("heading", level=1)).to_have_text("load")
    expect(state).to_have_text("Failed")
    expect(log).to_contain_text("Loading 3 rows")
    press(page.get_by_role("button", name="1 error"))
    expect(log.locator(".current")).to_contain_text("Traceback")
    expect(log.locator(".error").last).to_have_text("ConnectionError: The warehouse is down")

    warehouse.touch()
    press(page.get_by_role("button", name="Clear", exact=True))
    dialog = page.get_by_role("dialog", name="Clear load")
    expect(dialog.get_by_role("region", name="What this will do")).to_contain_text(re.compile("load.*report"))
    assert states_of(site.show("orders", run_id))["load"] == "failed"
    press(dialog.get_by_role("button", name="Clear 2 tasks"))

    expect(state).to_have_text("Success")
    expect(log.locator(".log-line")).to_have_text(["Loading 3 rows", "Loaded"])
    expect(page.get_by_role("region", name="Downstream").get_by_role("img", name="Success")).to_be_visible()
    tries = page.get_by_role("combobox", name="Try").get_by_role("option")
    expect(tries).to_have_text(["Try 2: success", "Try 1: failed"])

    press(page.get_by_role("navigation", name="Breadcrumbs").get_by_role("link", name="DAGs"))
    expect(failures).to_contain_text("No failed runs")
    assert site.show("orders", run_id).state == "success"
