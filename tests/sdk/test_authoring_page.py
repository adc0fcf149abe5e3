"""The pages on writing DAGs say what the code does."""

import re
from pathlib import Path

import pytest

from stillair.sdk.authoring import arguments
from stillair.sdk.execution import context
from tests.sdk.support import NOW

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "how-to/write-dags.md").read_text(encoding="utf-8")


def names_in_row(heading):
    """For each cell after the first, the names in backquotes."""
    row = next(line for line in PAGE.splitlines() if line.startswith(f"| {heading} |"))
    return [set(re.findall(r"`(\w+)`", cell)) for cell in row.split("|")[2:-1]]


@pytest.mark.parametrize(
    "page, dag_id, expected",
    [
        ("write-dags", "orders", {"report": "2026-03-01: 42"}),
        ("write-dags", "sizes", {"total": 170}),
        ("write-dags", "cluster", {"full": None, "delta": "loaded", "delete": "deleted cluster-1"}),
        ("wait", "arrival", {"load": "loaded s3://lake/orders"}),
    ],
)
def test_the_example_runs(lab, page, dag_id, expected):
    blocks = re.findall(r"(?s)```python\n(.*?)```", (DOCS / f"how-to/{page}.md").read_text(encoding="utf-8"))
    (source,) = [block for block in blocks if f'"{dag_id}"' in block or f"def {dag_id}(" in block]
    (lab.folder / "dags.py").write_text(source, encoding="utf-8")
    lab.publish()

    run = lab.run(dag_id, NOW)

    assert run.state == "success"
    assert {each.task_id: each.return_value for each in run.tasks if each.task_id in expected} == expected


@pytest.mark.parametrize(
    "heading, table",
    [
        ("Task", arguments.TASK_ARGUMENTS),
        ("DAG", arguments.DAG_ARGUMENTS),
        ("Asset", arguments.ASSET_ARGUMENTS),
    ],
)
def test_the_arguments_without_effect_are_listed(heading, table):
    assert names_in_row(heading) == [set(table.ignored)]


def test_the_context_keys_are_listed():
    assert names_in_row("Always") == [set(context.USUAL_KEYS)]
    assert names_in_row("From the last successful run before this logical date, or `None`") == [
        set(context.PREVIOUS_KEYS)
    ]
    assert names_in_row("The run has a logical date") == [set(context.DATED_KEYS)]
    own = [*names_in_row("The task has an asset as an inlet or outlet"), *names_in_row("The task is mapped")]
    assert own == [{key} for key in context.TASKS_OWN_KEYS]
