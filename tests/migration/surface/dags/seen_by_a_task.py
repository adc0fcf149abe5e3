"""A task that describes its context. With `wanted.txt` beside it, it looks for the members listed there."""

import json
from datetime import datetime
from pathlib import Path

import describing
import jinja2
from airflow import DAG

try:
    from airflow.sdk import Asset, task
except ImportError:
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task

WANTED = Path(__file__).with_name("wanted.txt")
ORDERS = Asset("s3://shop/orders")
# The authoring objects are compared under their own names.
LISTED_ELSEWHERE = ("dag", "task")


def objects_in(context):
    found = {key: context[key] for key in context}
    found |= {f"var.{kind}": found["var"][kind] for kind in ("value", "json")}
    event = list(found["inlet_events"][ORDERS])[-1]
    return found | {
        "inlet_events[asset]": found["inlet_events"][ORDERS],
        "inlet_events[asset][-1]": event,
        "inlet_events[asset][-1].source_task_instance": event.source_task_instance,
        "inlet_events[asset][-1].source_dag_run": getattr(event, "source_dag_run", None),
        "outlet_events[asset]": found["outlet_events"][ORDERS],
    }


def described(label, value, wanted):
    if isinstance(value, jinja2.Undefined):
        return {"cannot_run": True}
    if wanted is not None:
        names = wanted.get(label, {}).get("members", ())
    elif label == "context.macros":
        names = [name for name in dir(value) if not name.startswith("_")]
    elif describing.is_airflows(value.__class__) and label.removeprefix("context.") not in LISTED_ELSEWHERE:
        names = describing.public_names(value.__class__, value)
    else:
        names = ()
    return {"members": describing.members(names, value)}


with DAG("seen_by_a_task", schedule=None, start_date=datetime(2026, 1, 1)):

    @task(outlets=[ORDERS])
    def produce():
        pass

    @task(inlets=[ORDERS], outlets=[ORDERS])
    def describe(**context):
        wanted = json.loads(WANTED.read_text(encoding="utf-8")) if WANTED.exists() else None
        labelled = {f"context.{key}": value for key, value in objects_in(context).items()}
        return {label: described(label, value, wanted) for label, value in labelled.items()}

    produce() >> describe()
