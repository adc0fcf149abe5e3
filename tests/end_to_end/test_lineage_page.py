"""The lineage graph, of a stack that is too large to draw whole."""

import re

import pytest
from playwright.sync_api import expect

from stillair.operations.dags import state as dags
from tests.api.support import shared_lab

DAGS = """
def consume(dag_id, schedule, outlet):
    with DAG(dag_id, schedule=schedule):
        EmptyOperator(task_id="write", outlets=[Asset(outlet)])

consume("daily", PartitionedAssetTimetable(Asset("<i>rides</i>"), None, StartOfDayMapper()), "totals")
consume("report", [Asset("totals")], "pages")
for number in range(110):
    consume(f"job_{number}", [Asset("lake")], f"table_{number}")
with DAG("alone", schedule=None):
    EmptyOperator(task_id="t")
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_lab(tmp_path_factory) as lab:
        lab.publish(DAGS)
        yield lab


def test_a_group_is_drawn_narrowed_and_leads_to_a_calendar(page):
    page.goto("/#/lineage")
    expect(page.get_by_role("main")).to_contain_text("Left out: 1 DAG with no assets.")
    expect(page.locator("tbody a")).to_have_text(["lake", "totals"])
    page.get_by_role("link", name="totals").click()
    nodes = page.locator("[data-node]")
    expect(nodes).to_have_count(5)
    page.get_by_role("button", name="DAG report").click()
    expect(page.get_by_role("region", name="Ignores")).to_contain_text("report is not partitioned")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Upstream").click()
    expect(nodes).to_have_text(["<i>rides</i>", "totals", "daily"])

    page.get_by_role("button", name="DAG daily").click()
    panel = page.get_by_role("complementary")
    expect(panel.get_by_role("region", name="Started by")).to_contain_text("StartOfDayMapper")
    expect(page.locator("main i")).to_have_count(0)
    panel.get_by_role("link", name="Calendar").click()
    expect(page).to_have_url(re.compile(r"#/partitions\?dag=daily$"))
    expect(page.get_by_role("main")).to_contain_text("by day in UTC")


def test_a_hub_is_cut_to_its_nearest_and_search_finds_any_node(page):
    page.goto("/#/lineage?asset=lake")
    expect(page.locator("[data-node]")).to_have_count(200)
    expect(page.locator('[data-node^="dag:"]')).to_have_count(110)
    expect(page.get_by_role("main")).to_contain_text("the nearest 200 of 110 DAGs and 111 assets")
    page.get_by_role("searchbox").fill("table_99")
    page.get_by_role("table", name="Matches").get_by_role("link").click()
    expect(page.locator("[data-node]")).to_have_text(["lake", "table_99", "job_99"])


def test_among_so_many_dags_home_polls_only_those_on_its_page(page, site):
    page.clock.install()
    page.goto("/")
    pages = page.get_by_role("navigation", name="Pages")
    expect(pages).to_contain_text("of 113")
    dags.set_paused(site.store, "alone", is_paused=True)
    with page.expect_request("**/console/dags?among=alone&among=daily&*"):
        page.clock.fast_forward("01:00")
    expect(page.get_by_role("row", name="alone")).to_contain_text("Paused")
    expect(pages).to_contain_text("of 113")
