"""`stillair dags check`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stillair.cli.dags.readiness import print_readiness
from stillair.cli.options import connect_to, dag_folder, json_option
from stillair.cli.stages import choose_stage, find_stages, stage_of
from stillair.cli.tables import problems_as_json
from stillair.cli.terminal import print_json, print_problems, print_table, say
from stillair.deploy.layouts import on_stage
from stillair.deploy.libraries import libraries_of
from stillair.deploy.stock import find_settings
from stillair.operations.dags.schedules import describe_schedule
from stillair.operations.dags.state import all_heads
from stillair.operations.events.lineage import ignored_assets
from stillair.operations.publishing import checking
from stillair.operations.publishing.folders import Layout
from stillair.operations.publishing.readiness import assess
from stillair.operations.publishing.targets import Target
from stillair.runtime import Runtime
from stillair.store.stack import Store

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage


@click.command()
@dag_folder
@click.option("--env", help="Ask this environment's stack what it lacks.")
@click.option("--stack", help="Ask this stack, instead.")
@click.option("--profile", help="The AWS profile.")
@click.option("--region", help="The AWS region.")
@click.option("--strict", is_flag=True, help="Exit with 1 also if a file loads and lacks something.")
@json_option
def check(
    path: Path,
    layout: Layout,
    env: str | None,
    stack: str | None,
    profile: str | None,
    region: str | None,
    strict: bool,
    as_json: bool,
) -> None:
    """Load a file or folder of DAGs, and report what each needs. Exits with 1 if any fails to load.

    It reaches a stack only if given --env or --stack.
    """
    stages = find_stages(path)
    store = None if stack is None and env is None else connect_to(stack, env, profile, region, path).store
    usual = os.environ.get("STILLAIR_ENV") if stages else None
    stage = stage_of(stages, store.runtime.settings.stack) if store else choose_stage(stages, usual or None)
    if sys.stderr.isatty():
        say("Loading each file in a process of its own.", stderr=True)
    runtime = store.runtime if store else Runtime()
    checked = checking.check(runtime, path, store is not None, on_stage(layout, stage), surveys=True)
    readiness = assess(checked, _target(path, stage, store))
    heads = all_heads(store) if store else []
    others = [head for head in heads if not head.is_retired and head.dag_id not in checked.definitions]
    checked.warnings += ignored_assets(checked, store, others)
    if as_json:
        found = [
            {
                "dag_id": dag.form.dag_id,
                "file": dag.file,
                "tasks": [{"task_id": task.task_id, "upstream": task.upstream} for task in dag.form.tasks],
            }
            for dag in checked.dags
        ]
        problems = {
            "errors": problems_as_json(checked.errors),
            "warnings": problems_as_json(checked.warnings),
        }
        print_json({"dags": found, **problems, **readiness.model_dump()})
    else:
        rows = (
            (dag.form.dag_id, dag.file, len(dag.form.tasks), describe_schedule(dag.form))
            for dag in checked.dags
        )
        print_table("DAGs", ("DAG", "File", "Tasks", "Schedule"), rows)
        print_problems(checked.errors, checked.warnings)
        print_readiness(readiness)
    raise SystemExit(1 if checked.errors or (strict and readiness.summary["blocked"]) else 0)


def _target(path: Path, stage: "Stage | None", store: Store | None) -> Target:
    settings = find_settings(path, Path.cwd())
    if not (stage and settings):
        return Target(store, libraries=libraries_of([]))
    files = (settings.parent / queue.requirements for queue in stage.queues.values() if queue.requirements)
    return Target(
        store,
        queues={name: queue.seconds for name, queue in stage.queues.items()},
        routes=stage.routes,
        environment=stage.variables,
        libraries=libraries_of(filter(Path.is_file, files)),
        has_requirements=True,
    )
