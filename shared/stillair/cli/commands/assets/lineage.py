"""`stillair lineage`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from stillair.cli.options import EXISTING_PATH, connect_to, grouped, layout_for, layout_options, stack_options
from stillair.cli.render.graphs import print_lineage
from stillair.cli.render.terminal import badge, print_problems, say
from stillair.cli.results import json_option, print_json, wants_json
from stillair.cli.stages import load_dags
from stillair.operations.dags.drawing import flowchart
from stillair.operations.events.lineage import Lineage, folder_lineage, stack_lineage, with_events
from stillair.operations.events.watchers import list_watchers
from stillair.store.stack import Store


@dataclass(frozen=True)
class _Part:
    """The part of the graph that the options ask for."""

    dag_id: str | None
    asset: str | None
    upstream: bool
    downstream: bool
    depth: int | None

    def __post_init__(self) -> None:
        if self.dag_id is not None and self.asset is not None:
            raise click.UsageError("Give --dag or --asset, not both.")
        if self.dag_id is None and self.asset is None and (self.upstream or self.downstream or self.depth):
            raise click.UsageError("--upstream, --downstream and --depth need --dag or --asset.")

    def of(self, whole: Lineage) -> Lineage:
        if self.dag_id is not None:
            centre = whole.dag(self.dag_id)
        elif self.asset is not None:
            centre = whole.asset(self.asset)
        else:
            return whole
        is_both = self.upstream == self.downstream
        return whole.around(centre, self.upstream or is_both, self.downstream or is_both, self.depth)


@click.command()
@click.argument("path", metavar="[DAGS]", required=False, type=EXISTING_PATH)
@grouped(
    "part",
    _Part,
    click.option(
        "--dag", "dag_id", metavar="DAG_ID", help="Only what is upstream or downstream of this DAG."
    ),
    click.option(
        "--asset", help="Only what is linked to this asset, given by name or URI, or to this alias."
    ),
    click.option("--upstream", "-u", is_flag=True, help="Only what leads to that DAG or asset."),
    click.option("--downstream", "-d", is_flag=True, help="Only what follows from that DAG or asset."),
    click.option("--depth", type=click.IntRange(1), metavar="N", help="Follow at most this many edges."),
)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@layout_options
@json_option
@stack_options
def lineage(
    path: Path | None,
    part: _Part,
    mermaid: bool,
    written_for: int | None,
    beside: tuple[Path, ...],
    env: str | None,
    **where: Any,
) -> None:
    """Show how DAGs and assets are linked: on a stack or, given DAGS, in those files."""
    if mermaid and wants_json():
        raise click.UsageError("Give --mermaid or else --json or --output, not both.")
    if path and any(where.values()):
        raise click.UsageError("Give DAGS or a stack, not both.")
    if not path and (written_for or beside):
        raise click.UsageError("--written-for and --beside need DAGS.")
    show = print_json if wants_json() else _print_flowchart if mermaid else print_lineage
    if path:
        checked = load_dags(path, layout_for(path, written_for, beside), env)
        print_problems(checked.errors)
        show(part.of(folder_lineage(checked)))
        raise SystemExit(1 if checked.errors else 0)
    store = connect_to(env=env, **where).store
    whole = stack_lineage(store)
    graph = with_events(store, whole, part.of(whole))
    show(graph)
    _warn_of_failing_watchers(store, graph)


def _print_flowchart(graph: Lineage) -> None:
    click.echo(flowchart(graph))


def _warn_of_failing_watchers(store: Store, graph: Lineage) -> None:
    assets = {node.name for node in graph.nodes if node.kind == "asset"}
    for watcher in list_watchers(store):
        if watcher.state == "failing" and watcher.asset in assets:
            say(badge("warning"), watcher.trouble, stderr=True)
