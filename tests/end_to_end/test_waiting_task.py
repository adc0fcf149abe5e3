"""A task that waits for a person, on its DAG's page and on its own."""

from urllib.parse import quote

from playwright.sync_api import expect

DAGS = """
from airflow.providers.standard.operators.hitl import ApprovalOperator

with DAG("release"):
    ApprovalOperator(task_id="gate", subject="Ship <b>4.2</b>?") >> EmptyOperator(task_id="ship")
"""


def test_it_is_shown_as_awaiting_input_with_the_command_that_answers_it(site, page):
    site.publish(DAGS)
    run_id = site.run("release").run_id
    page.goto("/#/dags/release")
    expect(page.locator("[data-state=awaiting_input]").first).to_be_visible()
    page.goto(f"/#/dags/release/runs/{quote(run_id)}/tasks/gate?tab=why")
    expect(page.get_by_role("status").get_by_text("Awaiting input")).to_be_visible()
    expect(page.get_by_text("to answer 'Ship <b>4.2</b>?'")).to_be_visible()
    expect(page.get_by_text("stillair hitl answer release").first).to_be_visible()
