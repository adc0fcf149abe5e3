import json
import os
import sys

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin


def note(hook, previous_state, instance, error=None):
    heard = [hook, previous_state, instance.task_id, instance.map_index, instance.try_number]
    with open(os.environ["HEARD"], "a", encoding="utf-8") as file:
        print(json.dumps([*heard, error and type(error).__name__]), file=file)


@hookimpl
def on_task_instance_running(previous_state, task_instance):
    note("running", previous_state, task_instance)


@hookimpl
def on_task_instance_success(previous_state, task_instance):
    note("success", previous_state, task_instance)


@hookimpl
def on_task_instance_failed(previous_state, task_instance, error):
    note(
        f"failed {task_instance.state}".replace("TaskInstanceState.", "").lower(),
        previous_state,
        task_instance,
        error,
    )


class Hearing(AirflowPlugin):
    name = "hearing"
    listeners = [sys.modules[__name__]]
