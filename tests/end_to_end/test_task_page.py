"""The task page, as a person uses it."""

import re
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from stillair.operations.runs.triggering import trigger

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
DAGS = f"""
import os
import time

MARKUP = {MARKUP!r}

with DAG("odd"):
    @task(task_display_name=MARKUP)
    def shout(text, ti):
        print(text)
        print("\\x1b[31mred\\x1b[0m")
        ti.xcom_push(text, text)
        raise ValueError(text)

    shout(MARKUP) >> EmptyOperator(task_id="after")

with DAG("slow"):
    @task
    def wait(gate):
        for step in ("first", "second"):
            print(step)
            while not os.path.exists(f"{{gate}}/{{step}}"):
                time.sleep(0.05)
        print("third")

    wait("{{{{ params.gate }}}}")

with DAG("wide"):
    @task
    def part(n):
        print("part", n)
        assert n != 2, "Not this one"

    @task
    def chatter():
        for number in range(120_000):
            print("needle" if number == 123 else "hay", number, "." * 60)

    part.expand(n=[0, 1, 2]) >> EmptyOperator(task_id="join")
    chatter()
"""


@pytest.fixture(scope="module", autouse=True)
def published(site):
    site.publish(DAGS)


def open_task(page, dag_id, run_id, task_id):
    page.goto(f"/#/dags/{dag_id}/runs/{quote(run_id, safe='')}/tasks/{task_id}")


def log_of(page):
    return page.get_by_role("region", name="Log", exact=True)


def state_of(page):
    return page.locator(".task-state [data-state]")


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.get_by_role("tabpanel")


def test_markup_and_ansi_codes_show_as_text(site, page, monkeypatch):
    # A cutover can bring such an id, though a trigger cannot give it.
    monkeypatch.setattr("stillair.actions.runs.why_id_is_invalid", lambda *_: None)
    run_id = trigger(site.store, "odd", None, {}, run_id=f"a/b?{MARKUP}").run_id
    site.settle()
    open_task(page, "odd", run_id, "shout")

    def is_text_in(part):
        expect(part).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)

    expect(log_of(page)).to_contain_text(r"\x1b[31mred\x1b[0m")
    for part in (log_of(page), page.get_by_role("alert"), page.locator(".crumbs"), page.locator(".subtitle")):
        is_text_in(part)
    is_text_in(open_tab(page, "Rendered fields").get_by_role("group", name="op_args"))
    is_text_in(open_tab(page, "XCom").get_by_role("group", name=MARKUP))
    is_text_in(open_tab(page, "Tries").get_by_role("table"))
    is_text_in(open_tab(page, "Why it failed").locator(".why p").first)
    expect(page.locator(".why-command code").first).to_contain_text(f" odd '{run_id}' ")


def test_a_running_try_is_followed_to_its_end(site, page, tmp_path):
    open_task(page, "slow", site.trigger("slow", gate=str(tmp_path)), "wait")
    lines = log_of(page).locator(".log-line")
    expect(lines).to_have_text(["first"])
    expect(open_tab(page, "Rendered fields")).to_contain_text(str(tmp_path))
    expect(open_tab(page, "Log")).to_contain_text("Following")
    (tmp_path / "first").touch()
    expect(lines).to_have_text(["first", "second"])
    (tmp_path / "second").touch()
    expect(lines).to_have_text(["first", "second", "third"])
    expect(state_of(page)).to_have_text("Success")
    expect(page.get_by_role("tabpanel")).not_to_contain_text("Following")


@pytest.fixture(scope="module")
def wide_run(site, published):
    return site.run("wide").run_id


def test_why_leads_to_the_instance_that_failed(page, wide_run):
    open_task(page, "wide", wide_run, "join")
    page.get_by_role("tabpanel").get_by_role("link", name="part[2]").click()
    expect(page.get_by_role("alert")).to_contain_text("Not this one")
    page.get_by_role("navigation", name="Breadcrumbs").get_by_text("part", exact=True).click()
    instances = page.get_by_role("table", name="Instances").get_by_role("link")
    expect(instances).to_have_count(3)
    page.get_by_role("button", name="Success").click()
    expect(instances).to_have_text(["part[0]", "part[1]"])
    instances.last.click()
    expect(log_of(page)).to_have_text("part 1")


def test_the_largest_log_is_read_searched_and_downloaded(page, wide_run):
    open_task(page, "wide", wide_run, "chatter")
    expect(log_of(page).locator(".log-line").last).to_contain_text("hay 119999")
    expect(log_of(page).locator(".log-line").last).to_be_in_viewport()
    page.get_by_label("Find in the log").fill("NEEDLE")
    expect(log_of(page).locator("mark")).to_be_in_viewport()
    expect(page).to_have_url(re.compile(r"\?find=NEEDLE$"))
    with page.expect_download() as started:
        page.get_by_role("button", name="Download the log").click()
    text = Path(started.value.path()).read_text()
    head, tail = (
        [int(number) for number in re.findall(r"(?:hay|needle) (\d+)", part)]
        for part in text.split("are not kept")
    )
    assert (head, tail) == (list(range(len(head))), list(range(120_000 - len(tail), 120_000)))
    assert len(head) > 80_000 and len(tail) > 8_000


def test_a_viewer_reads_a_task_but_cannot_change_it(viewer_page, wide_run):
    open_task(viewer_page, "wide", wide_run, "part?map=2")
    expect(log_of(viewer_page)).to_contain_text("part 2")
    for name in ("Clear", "Mark"):
        expect(viewer_page.get_by_role("button", name=name)).to_be_disabled()
