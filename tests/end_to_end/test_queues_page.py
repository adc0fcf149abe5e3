"""The console's page for queues, workers, pools, rejected events and dead letters."""

import pytest
from playwright.sync_api import expect

from stillair.operations.stack import pools
from tests.api.test_queues import kill

MARKUP = "<img src=x onerror=alert(1)>"
DAGS = f"""
with DAG("broken"):
    @task
    def fall():
        raise ValueError({MARKUP!r})

    fall()

with DAG("slow"):
    @task(pool="warehouse")
    def linger(params):
        import os, time
        while not os.path.exists(params["until"]):
            time.sleep(0.1)

    linger()
"""


@pytest.fixture(scope="module", autouse=True)
def _published(site):
    pools.set_pool(site.store, "warehouse", 0)
    site.publish(DAGS)


def confirm(page, label):
    page.get_by_role("dialog").get_by_role("button", name=label, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_failure_is_shown_as_text_and_leads_to_its_task(site, page):
    site.run("broken")
    page.goto("/#/queues")
    failures = page.get_by_role("table", name="Failures")
    expect(failures).to_contain_text(MARKUP)
    failures.get_by_role("link", name="fall").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("fall")


def test_opening_a_pool_lets_its_task_run(site, page, tmp_path):
    site.trigger("slow", until=str(tmp_path / "done"))
    site.stack.wait_until_idle()
    try:
        page.goto("/#/queues?tab=pools")
        page.get_by_role("button", name="Edit warehouse").click()
        page.get_by_role("textbox", name="Slots").fill("2")
        expect(page.get_by_role("dialog")).to_contain_text("1 run waiting")
        confirm(page, "Save")
        page.get_by_role("tab", name="Queues and workers").click()
        expect(page.get_by_role("table", name="Running tasks")).to_contain_text("linger")
    finally:
        (tmp_path / "done").touch()
    site.settle()


def test_a_pool_is_made_and_deleted_unless_it_is_used(page):
    page.goto("/#/queues?tab=pools")
    page.get_by_role("button", name="New pool").click()
    page.get_by_label("Name").fill("a/b <i>")
    confirm(page, "Make the pool")
    page.get_by_role("button", name="Delete a/b <i>").click()
    confirm(page, "Delete")
    expect(page.get_by_role("table", name="Pools")).not_to_contain_text("a/b")
    page.get_by_role("button", name="Delete warehouse").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("is used by slow")


def test_a_rejected_event_is_dismissed_or_read_and_sent_again_after_a_fix(site, page):
    site.send("orders", id="early", extra={"note": MARKUP})
    site.send("odrers", id="typo")
    page.goto("/#/queues?tab=rejected")
    page.get_by_role("button", name="Dismiss typo").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 event will be taken off this list")
    confirm(page, "Dismiss")
    expect(page.get_by_role("link", name="typo")).to_have_count(0)
    page.get_by_role("link", name="early").click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    site.publish('with DAG("user", schedule=Asset("orders")): EmptyOperator(task_id="t")', "user.py")
    page.get_by_role("button", name="Resend all").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 event will be tried again")
    confirm(page, "Resend")
    expect(page.get_by_text("No event is rejected")).to_be_visible()
    site.settle()
    assert site.fates("early") == {("user", "consumed")}


def test_a_dead_letter_is_discarded(site, page):
    kill(site, "events", '{"asset": "orders", "extra": {"password": "hunter22"}}')
    page.goto("/#/queues")
    page.get_by_role("table", name="The stack's own queues").get_by_role("link").click()
    expect(page.get_by_role("table", name="Dead letters")).to_contain_text('"password": "***"')
    page.get_by_role("button", name="Discard all").click()
    expect(page.get_by_role("dialog")).to_contain_text("A discarded event is lost")
    confirm(page, "Discard")
    expect(page.get_by_text("No dead letters")).to_be_visible()
    assert site.stack.dead_letters() == {}


def test_a_viewer_can_change_nothing_and_reads_no_letter(viewer_page):
    viewer_page.goto("/#/queues?tab=pools")
    expect(viewer_page.get_by_role("button", name="Edit warehouse")).to_be_disabled()
    viewer_page.get_by_role("tab", name="Dead letters").click()
    expect(viewer_page.get_by_text("Dead letters are for operators")).to_be_visible()
