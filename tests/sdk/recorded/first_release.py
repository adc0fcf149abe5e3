"""Values that hold Stillair's own classes, and the script that recorded them with the first release.

git archive f2b3b9a shared | tar -x -C FOLDER
PYTHONPATH=FOLDER/shared .venv/bin/python -m tests.sdk.recorded.first_release
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from types import ModuleType

import stillair

RECORDING = Path(__file__).with_suffix(".json")
# As text, since a stored sleep is known by its line.
OWN_TRIGGER = """
import asyncio
from airflow.triggers.base import BaseTrigger, TriggerEvent

class Nap(BaseTrigger):
    def __init__(self, asset):
        self.asset = asset

    def serialize(self):
        return "napping.Nap", {"asset": self.asset}

    async def run(self):
        await asyncio.sleep(3600)
        yield TriggerEvent(self.asset.name)
"""


def values():
    asset = stillair.Asset("orders", "s3://shop/orders", group="sales", extra={"owner": "ada"})
    return {
        "asset": asset,
        "by name": stillair.Asset.ref(name="orders"),
        "by uri": stillair.Asset.ref(uri="s3://shop/orders"),
        "alias": stillair.AssetAlias("anything", "sales"),
        "watcher": stillair.S3Watcher("s3://shop/{day}/done", partition_key="{day}"),
        "poke": stillair.PokeReturnValue(True, {"assets": [asset], "pair": (1, 2)}),
        "literal": stillair.literal("{{ ds }}"),
        "connection": stillair.Connection(None, "http", host="example.com", port=8, extra={"a": 1}),
        "start": import_module("airflow.triggers.base").StartTriggerArgs(
            "a.B", "done", {"x": 1}, timeout=timedelta(hours=1)
        ),
        "enums": [stillair.TriggerRule.ALL_DONE, stillair.WeekDay.MONDAY, stillair.WeightRule.ABSOLUTE],
    }


def triggers():
    times, files = (import_module(f"airflow.triggers.{name}") for name in ("temporal", "file"))
    standard = import_module("airflow.providers.standard.triggers.file")
    return [
        times.DateTimeTrigger(datetime(2026, 1, 2, tzinfo=UTC)),
        files.FileTrigger("/data/done", poke_interval=60),
        standard.FileDeleteTrigger("/data/done"),
        standard.DirectoryFileDeleteTrigger(directory="/data", filename="done"),
    ]


def napping():
    module = ModuleType("napping")
    exec(OWN_TRIGGER, vars(module))
    return module


def record():
    import_module("stillair.compat").install()
    xcom, turns, events = (
        import_module(f"stillair.sdk.{name}") for name in ("xcom", "triggers.turns", "asset_events")
    )
    sys.modules["napping"] = napping()

    def deferral(trigger):
        path, arguments = trigger.serialize()
        return import_module("stillair.engine.tries").Deferral(
            trigger=path,
            trigger_arguments={name: xcom.encode(name, value) for name, value in arguments.items()},
            method="done",
            method_arguments=xcom.encode("kwargs", {"alias": values()["alias"]}),
        )

    nap = sys.modules["napping"].Nap(values()["asset"])
    turns.Turn(nap, asleep := deferral(nap)).take()
    recording = {
        "xcoms": {name: xcom.encode(name, value) for name, value in values().items()},
        "source_dag_run": xcom.encode("run", events.SourceRun("shop", "monday")),
        "deferrals": [deferral(each).model_dump(mode="json", exclude_defaults=True) for each in triggers()],
        "asleep": asleep.model_dump(mode="json", exclude_defaults=True),
    }
    RECORDING.write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    record()
