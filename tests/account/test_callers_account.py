"""The second moto stands for the account that the caller's own environment leads to."""

import _thread
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from stillair import DAG, task
from tests.harness import stillair, write_dag

pytestmark = pytest.mark.long

LEAVING = """
import atexit, subprocess, sys, threading, boto3

def late():
    subprocess.run(["sh", "-c", "echo key $AWS_ACCESS_KEY_ID >&2"])
    try:
        boto3.client("s3").list_buckets()
    except Exception as error:
        print(error, file=sys.stderr)

def after_the_command():
    threading.main_thread().join()
    late()

with DAG("d") as dag:
    @task
    def leave(params):
        atexit.register(late)
        if __name__ != "__main__":
            threading.Thread(target=after_the_command).start()
    leave()

if __name__ == "__main__":
    atexit.register(lambda: boto3.client("sqs").list_queues())
    dag.test()
"""


@pytest.fixture(autouse=True)
def callers(cloud, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "PRODKEY")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-2")


def test_what_a_commands_task_leaves_behind_does_not_reach_it(cloud, tmp_path):
    done = stillair("tasks", "test", "d", "leave", "-S", write_dag(tmp_path, LEAVING), env=dict(os.environ))

    assert cloud.requests() == []
    assert done.stderr.count("a task that has ended") == done.stderr.count("key stillair-local") == 2


def test_only_the_callers_own_exit_handler_reaches_it(cloud, tmp_path):
    subprocess.run([sys.executable, write_dag(tmp_path, LEAVING)], check=True, timeout=120)

    assert [(each["what"], each["key"]) for each in cloud.requests()] == [("sqs:ListQueues", "PRODKEY")]


def test_neither_an_early_client_nor_a_late_thread_uses_the_callers_keys(cloud, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    from_file = boto3.Session(profile_name="prod").client("s3")
    own_address = boto3.Session().client("sqs", endpoint_url=cloud.endpoint + "/")
    has_ended, late, pool = threading.Event(), [], ThreadPoolExecutor()

    def through_another_thread():
        has_ended.wait()
        with ThreadPoolExecutor() as inner:
            inner.submit(from_file.list_buckets).result()

    with DAG("d") as dag:

        @task
        def work():
            late.append(pool.submit(through_another_thread))
            own_address.list_queues()
            return from_file.list_buckets()["Buckets"][0]["Name"]

        work()

    try:
        assert dag.test().xcom_pull("work").startswith("stillair-local")
    finally:
        has_ended.set()
        pool.shutdown()

    assert "a task that has ended" in str(late[0].exception())
    assert [(each["what"], each["key"]) for each in cloud.requests()] == [
        ("sqs:ListQueues", "stillair-local")
    ]
    assert from_file.list_buckets()["Buckets"][0]["Name"] == "lake"


def test_a_thread_that_python_did_not_start_may_still_ask_who_it_is():
    names = queue.Queue()

    def work():
        _thread.start_new_thread(lambda: names.put(threading.current_thread().name), ())
        return names.get(timeout=30)

    with DAG("d") as dag:
        task(work)()

    assert dag.test().xcom_pull("work").startswith("Dummy")
