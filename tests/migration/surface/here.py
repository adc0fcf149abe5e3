"""Given Airflow's listing and the file to write, describe the same names here. It takes over `airflow`."""

import inspect
import json
import sys
import warnings
from collections.abc import Hashable
from importlib import import_module
from pathlib import Path

import stillair
from stillair import compat
from stillair.compat import email
from stillair.compat.modules import MODULES, PASSED_ON
from stillair.local.testing.dag_test import _test
from stillair.sdk import unavailable
from stillair.sdk.assets.assets import Asset
from stillair.sdk.authoring import arguments as tables
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.default_args import old_arguments_of
from stillair.sdk.authoring.groups import TaskGroup
from tests.migration.surface.dags import describing

TABLES = {
    BaseOperator: tables.TASK_ARGUMENTS,
    DAG: tables.DAG_ARGUMENTS,
    TaskGroup: tables.GROUP_ARGUMENTS,
    Asset: tables.ASSET_ARGUMENTS,
}
# These pass their `**kwargs` on.
FORWARDS = {
    stillair.dag: [DAG],
    stillair.asset: [Asset, DAG],
    DAG.test: [_test],
    email.send_email: [email.send_email_smtp, email.build_mime_message],
    email.send_email_smtp: [email.build_mime_message],
}


def found(label):
    module, _, name = label.rpartition(".")
    return getattr(import_module(module), name)


def in_provider(label):
    """Where a name leads, if that is into a provider, which need not be installed."""
    module, _, name = label.rpartition(".")
    source, _, own_name = MODULES.get(module, {}).get(name, "").partition(":")
    return f"{source}.{own_name or name}" if source.startswith("airflow.") else None


def arguments(value):
    """With those that a constructor takes by a table. One that is not acted on has the default None."""
    named = describing.arguments(value)
    for target in FORWARDS.get(value, ()) if isinstance(value, Hashable) else ():
        named = {name: each and [each[0], None] for name, each in arguments(target).items()} | named
    if not inspect.isclass(value):
        return named
    for table in (table for kind, table in TABLES.items() if issubclass(value, kind)):
        named |= {name: [describing.plain(default), None] for name, default in table.kept.items()}
        named |= dict.fromkeys(table.ignored)
    return {name: [describing.OBJECT, None] for name in old_arguments_of(value)} | named


def described(label, theirs):
    if target := in_provider(label):
        return {"leads_to": target}
    try:
        value = found(label)
    except (ImportError, AttributeError):
        return None
    entry = {"cannot_run": describing.cannot_run(value), "value": describing.plain(value)}
    if entry["cannot_run"]:
        return entry
    if "leads_to" in theirs:
        entry["leads_to"] = theirs["leads_to"] if is_found_as(value, theirs["leads_to"]) else "another"
    if "arguments" in theirs:
        entry["arguments"] = arguments(value)
    if "members" in theirs:
        sample = describing.sample_of(value, label, theirs["required"]) if inspect.isclass(value) else None
        entry["members"] = describing.members(theirs["members"], value, sample)
        for name, each in entry["members"].items():
            if inspect.isfunction(method := getattr(value, name, None)) and method in FORWARDS:
                each["arguments"] = arguments(method)
        entry["bases"] = [base for base in theirs["bases"] if is_subclass(value, base)]
    return entry


def is_found_as(value, label):
    try:
        return found(label) == value
    except (ImportError, AttributeError):
        # The name that it leads to is compared by itself.
        return True


def is_subclass(kind, label):
    try:
        return issubclass(kind, found(label))
    except (ImportError, AttributeError, TypeError):
        return False


if __name__ == "__main__":
    listing, output = map(Path, sys.argv[1:])
    warnings.simplefilter("ignore")
    compat.install()
    # What any module answers for, and what stands for a column in a query, is not Airflow's name.
    PASSED_ON.clear()
    unavailable._COLUMNS.clear()
    wanted = json.loads(listing.read_text(encoding="utf-8"))
    here = {label: described(label, each) for label, each in wanted.items() if label.startswith("airflow")}
    output.write_text(json.dumps(here), encoding="utf-8")
