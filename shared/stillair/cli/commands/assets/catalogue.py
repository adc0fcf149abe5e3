"""`stillair assets`."""

import click

from stillair.cli.columns import chosen, columns_option, print_columns
from stillair.cli.hints import hint
from stillair.cli.options import combined, on_stack, partition_key_option
from stillair.cli.render.tables import brief
from stillair.cli.render.terminal import print_fields
from stillair.cli.results import Row, print_listing, print_result
from stillair.errors import NotFoundError, StillairError
from stillair.operations.events.assets import KnownAsset, catalogue
from stillair.operations.wording import suggestion
from stillair.records.assets import AssetDirectory, latest_entries
from stillair.records.dags import link_owner
from stillair.secrets.masking import redacted
from stillair.store.stack import Store

LISTED = ("name", "uri", "group", "extra")
COLUMNS = (*LISTED, "scheduled_dags", "producing_tasks", "consuming_tasks")
# An alias's group is not stored. This is Airflow's default.
ALIAS_GROUP = "asset"

asset_options = combined(
    click.argument("asset", required=False),
    click.option("--name", help="The asset's name, in place of ASSET."),
    click.option("--uri", help="The asset's URI, in place of ASSET."),
)


@click.group()
def assets() -> None:
    """See the assets that published DAGs name, and run their producers."""


@assets.command("list")
@click.option("--alias", "of_aliases", is_flag=True, help="List the asset aliases instead.")
@columns_option
@on_stack
def list_assets(store: Store, of_aliases: bool, columns: list[str] | None) -> None:
    """List the assets, each with the DAGs that produce it and those that are scheduled on it."""
    known = catalogue(store)
    if of_aliases:
        aliases = [_alias(name) for name in sorted(known.aliases)]
        print_columns("Asset aliases", aliases, columns or ("name", "group"), ("name", "group"))
        return
    listed = sorted(known.assets, key=lambda each: each.serialized.name)
    found = list(map(_described, listed))
    if columns:
        print_columns("Assets", found, columns, COLUMNS)
        return
    rows = (
        (
            each.serialized.name,
            None if each.serialized.uri == each.serialized.name else each.serialized.uri,
            ", ".join(_producers(each)) or None,
            ", ".join(each.scheduled) or None,
        )
        for each in listed
    )
    print_listing(
        found, "Assets", ("Asset", "URI", "Produced by", "Starts"), rows, lambda: chosen(found, LISTED)
    )


@assets.command()
@asset_options
@click.option("--alias", "is_alias", is_flag=True, help="The name is an asset alias's.")
@on_stack
def details(store: Store, is_alias: bool, **named: str | None) -> None:
    """Show an asset, given by name or URI, with the tasks and DAGs that use it and its last event."""
    if is_alias:
        name, aliases = _label(**named), catalogue(store).aliases
        if name not in aliases:
            raise NotFoundError(f"No published DAG names the alias {name!r}.{suggestion(name, aliases)}")
        print_result(_alias(name), lambda _: print_fields({"Alias": name}), lambda: [_alias(name)])
        return
    asset = _find(store, **named)
    last = next(iter(latest_entries(store, link_owner(asset.serialized.name), 1)), None)
    event = last and {"id": last.event_id, "timestamp": last.timestamp, "partition_key": last.partition_key}
    found = _described(asset) | {"last_asset_event": event}
    fields: dict[str, object] = {
        "Asset": asset.serialized.name,
        "URI": asset.serialized.uri,
        "Group": asset.serialized.group,
        "Extra": brief(found["extra"] or None, 500),
        "Produced by": ", ".join(map(".".join, asset.outlets)) or None,
        "Read by": ", ".join(map(".".join, asset.inlets)) or None,
        "Starts": ", ".join(asset.scheduled) or None,
        "Last event": last and last.timestamp,
        "Its key": last and last.partition_key,
        "What became of it": last and hint("events show", last.event_id),
    }
    print_result(found, lambda _: print_fields(fields), lambda: [found])


@assets.command()
@asset_options
@partition_key_option
@on_stack
def materialize(store: Store, partition_key: str | None, **named: str | None) -> None:
    """Trigger the DAG that produces an asset, given by name or URI. The run's type is manual."""
    from stillair.cli.commands.dags.managing import trigger_and_report

    asset = _find(store, **named)
    name, producers = asset.serialized.name, _producers(asset)
    if not producers:
        raise StillairError(
            f"No task has the asset {name!r} among its outlets. "
            f"To say that it has changed, run `{hint('events send', name)}`."
        )
    if len(producers) > 1:
        raise StillairError(
            f"Several DAGs produce the asset {name!r}: {', '.join(producers)}. "
            "Choose one with `stillair dags trigger`."
        )
    trigger_and_report(store, producers[0], None, {}, None, partition_key)


def _label(asset: str | None, name: str | None, uri: str | None) -> str:
    if not (asset or name or uri) or (asset and (name or uri)):
        raise click.UsageError("Name the asset with ASSET, or else with --name or --uri.")
    return asset or name or uri or ""


def _find(store: Store, asset: str | None, name: str | None, uri: str | None) -> KnownAsset:
    label, known = _label(asset, name, uri), {each.serialized.name: each for each in catalogue(store).assets}
    directory = AssetDirectory(store)
    try:
        found = known.get(label) if name else known.get(directory.resolve(label).name)
    except NotFoundError:
        if any(each.serialized.uri == label for each in known.values()):
            raise  # Several assets have the URI.
        found = None
    if found is None:
        raise NotFoundError(f"No published DAG names the asset {label!r}.{suggestion(label, known)}")
    if name and uri and uri.rstrip("/") != found.serialized.uri.rstrip("/"):
        raise NotFoundError(f"The asset {name!r} has the URI {found.serialized.uri!r}, not {uri!r}.")
    return found


def _producers(asset: KnownAsset) -> list[str]:
    return sorted({task.dag_id for task in asset.outlets})


def _described(asset: KnownAsset) -> Row:
    serialized = asset.serialized
    return {
        "name": serialized.name,
        "uri": serialized.uri,
        "group": serialized.group,
        "extra": redacted(serialized.extra),
        "scheduled_dags": [{"dag_id": dag_id} for dag_id in asset.scheduled],
        "producing_tasks": [task._asdict() for task in asset.outlets],
        "consuming_tasks": [task._asdict() for task in asset.inlets],
    }


def _alias(name: str) -> Row:
    return {"name": name, "group": ALIAS_GROUP}
