"""`stillair lineage`."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import boto3
import click
from rich.text import Text

from stillair.cli.options import json_option
from stillair.cli.render.terminal import badge, plain, print_json, print_problems, say
from stillair.cli.stages import choose_stack, choose_stage, find_stages
from stillair.deploy.layouts import find_layout, on_stage
from stillair.folders.reports import Problem
from stillair.operations.dags.drawing import flowchart
from stillair.operations.events.lineage import Edge, Lineage, Node, folder_lineage, stack_lineage, with_events
from stillair.operations.events.watchers import list_watchers
from stillair.operations.publishing.checking import Checked, check
from stillair.operations.stack.connecting import connect
from stillair.runtime import Runtime
from stillair.store.stack import Store

VERBS = {"outlet": "produces", "schedule": "starts", "inlet": "is read by"}
KINDS = {"dag": "DAG", "asset": "asset", "alias": "alias"}


@click.command()
@click.argument("path", metavar="[DAGS]", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--dag", "dag_id", metavar="DAG_ID", help="Only what is upstream and downstream of this DAG.")
@click.option("--asset", help="The same for an asset's name or URI, or an alias.")
@click.option("--upstream", "-u", is_flag=True, help="Only what leads to it.")
@click.option("--downstream", "-d", is_flag=True, help="Only what follows from it.")
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Follow at most this many edges.")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@click.option("--written-for", type=click.Choice([2, 3]), help="The Airflow that DAGS are written for.")
@click.option(
    "--beside",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="A folder or file that DAGS import or read from beside their own. Repeatable.",
)
@json_option
@click.option("--env", help="The project's environment: by default $STILLAIR_ENV, or its first.")
@click.option("--stack", help="The stack's name, instead: by default $STILLAIR_STACK.")
@click.option("--profile", help="The AWS profile.")
@click.option("--region", help="The AWS region.")
def lineage(
    path: Path | None,
    dag_id: str | None,
    asset: str | None,
    upstream: bool,
    downstream: bool,
    depth: int | None,
    mermaid: bool,
    written_for: int | None,
    beside: tuple[Path, ...],
    as_json: bool,
    env: str | None,
    **where: str | None,
) -> None:
    """Show how DAGs and assets are linked: on a stack or, given DAGS, in those files."""
    if mermaid and as_json:
        raise click.UsageError("Give --mermaid or --json, not both.")
    if dag_id is not None and asset is not None:
        raise click.UsageError("Give --dag or --asset, not both.")
    if dag_id is None and asset is None and (upstream or downstream or depth):
        raise click.UsageError("--upstream, --downstream and --depth need --dag or --asset.")
    if path and any(where.values()):
        raise click.UsageError("Give DAGS or a stack, not both.")
    if not path and (written_for or beside):
        raise click.UsageError("--written-for and --beside need DAGS.")
    errors: list[Problem] = []
    store = None if path else _store_of(env=env, **where)
    if store:
        whole = stack_lineage(store)
    else:
        assert path
        checked = load_dags(path, written_for, beside, env)
        whole, errors = folder_lineage(checked), checked.errors
        print_problems(errors)
    graph = whole
    if centre := whole.dag(dag_id) if dag_id is not None else asset is not None and whole.asset(asset):
        graph = whole.around(centre, upstream or not downstream, downstream or not upstream, depth)
    if store:
        graph = with_events(store, whole, graph)

    if as_json:
        print_json(graph)
    elif mermaid:
        click.echo(flowchart(graph))
    else:
        _print_text(graph)
    shown = {node.name for node in graph.nodes if node.kind == "asset"}
    for watcher in list_watchers(store) if store else ():
        if watcher.state == "failing" and watcher.asset in shown:
            say(badge("warning"), watcher.trouble, stderr=True)
    raise SystemExit(1 if errors else 0)


def load_dags(path: Path, written_for: int | None, beside: tuple[Path, ...], env: str | None) -> Checked:
    stages, layout = find_stages(path), find_layout(path)
    stage = choose_stage(stages, env or (stages and os.environ.get("STILLAIR_ENV")) or None)
    settings = layout.settings.model_copy(update={"written_for": written_for} if written_for else {})
    layout = replace(layout, settings=settings, beside=layout.beside + beside)
    return check(Runtime(), path, has_stack=False, layout=on_stage(layout, stage))


def _store_of(stack: str | None, env: str | None, profile: str | None, region: str | None) -> Store:
    name, its_region = choose_stack(stack, env, None)
    session = boto3.Session(profile_name=profile, region_name=region or its_region)
    return connect(name, session).store


def _print_text(graph: Lineage) -> None:
    nodes, outgoing = {node.id: node for node in graph.nodes}, defaultdict(list)
    for edge in graph.edges:
        outgoing[edge.source].append(edge)
    for node in sorted(graph.nodes, key=lambda node: node.kind != "dag"):
        say(KINDS[node.kind], Text(plain(node.name), "bold"), *_remarks(node))
        for edge in outgoing[node.id]:
            verb = "is ignored by" if edge.ignored else VERBS[edge.kind]
            say(" ", verb, nodes[edge.target].name, *_details(edge))
            if edge.ignored:
                say("   ", Text(plain(edge.ignored), "yellow"))
    if not graph.nodes:
        say("There are no DAGs.")


def _remarks(node: Node) -> list[object]:
    detail = node.timetable or (node.uri if node.uri != node.name else None)
    return [*([f"[{detail}]"] if detail else []), *([badge("paused")] if node.is_paused else [])]


def _details(edge: Edge) -> list[Text]:
    parts = {"in": ", ".join(edge.tasks), "when": edge.condition, "through": edge.mapper}
    return [Text(plain(f"{word} {text}"), "dim") for word, text in parts.items() if text]
