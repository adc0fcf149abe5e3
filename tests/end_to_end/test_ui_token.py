"""A browser and Airflow's client on `stillair ui`, which wants its token."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from airflow_client import client as airflow
from playwright.sync_api import expect

from stillair.cli.commands.ui import _page_that_leads_to
from tests.harness import stillair_here

DAGS = """
with DAG("load"):
    @task
    def extract():
        return {"id": 2**60 + 1, "text": "x" * 10_000}

    extract()
"""


@pytest.fixture(scope="module")
def ui(site):
    site.publish(DAGS)
    command = [sys.executable, "-m", "stillair", "ui", "--port", "0", "--json"]
    with subprocess.Popen(
        command, env=os.environ | site.stack.environment, stdout=subprocess.PIPE
    ) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


def test_the_console_takes_the_token_from_the_address_and_sends_it_only_as_a_bearer(browser, site, ui):
    asked = stillair_here("dags", "trigger", "load", "--run-id", "one", env=site.stack.environment)
    assert asked.returncode == 0
    site.settle()
    with browser.new_context() as context:
        requests, page = [], context.new_page()
        context.on("request", lambda request: requests.append(request))
        page.goto(ui["url"])
        expect(page.get_by_text("Open the address that it printed").first).to_be_visible()
        page.goto(ui["console"])
        expect(page.get_by_role("link", name="load", exact=True)).to_be_visible()

        page.evaluate("localStorage.clear()")
        with _page_that_leads_to(ui["console"]) as file:
            page.goto(file, wait_until="commit")
            expect(page.get_by_role("link", name="load", exact=True)).to_be_visible()
        assert (page.url, context.cookies()) == (f"{ui['url']}#/", [])

        other = context.new_page()
        other.goto(f"{ui['url']}#/dags/load?tab=changes")
        expect(other.get_by_role("row").filter(has_text="dags trigger")).to_contain_text("Made")
        other.goto(f"{ui['url']}#/dags/load/runs/one/tasks/extract?tab=xcom")
        with other.expect_download() as started:
            other.get_by_role("button", name="Download").click()
        assert json.loads(Path(started.value.path()).read_text())["value"]["id"] == 2**60 + 1

        carriers = {name for each in requests for name, value in each.headers.items() if ui["token"] in value}
        assert carriers == {"authorization"}


def test_airflows_client_sends_the_token(ui):
    def dag_ids(**token):
        with airflow.ApiClient(airflow.Configuration(host=ui["url"].rstrip("/"), **token)) as client:
            return [dag.dag_id for dag in airflow.DAGApi(client).get_dags().dags]

    assert dag_ids(access_token=ui["token"]) == ["load"]
    with pytest.raises(airflow.exceptions.UnauthorizedException):
        dag_ids()
