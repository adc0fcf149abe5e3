"""The providers' own triggers on their brokers. `test_watchers.py` runs each function, and reads its JSON."""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from stillair import compat
from stillair.engine.watchers import TurnRequest, WatchedTrigger
from stillair.events.assets import AssetSelector
from stillair.local.stack import LocalStack
from stillair.operations.events.watchers import list_watchers
from stillair.records.assets import past_events
from stillair.sdk.watchers import turns
from tests.harness import Lab, tasks_of
from tests.watchers.support import TeamsQueue, write_module

AT_EACH_STEP = """
from botocore.handlers import BUILTIN_HANDLERS
from types import SimpleNamespace

at_each_step(SimpleNamespace(meta=SimpleNamespace(events=SimpleNamespace(
    register=lambda *handler: BUILTIN_HANDLERS.append(handler)
))))
"""
WATCHING = """
import own
from airflow.providers.common.messaging.triggers.msg_queue import MessageQueueTrigger
from airflow.sdk import AssetWatcher

trigger = MessageQueueTrigger(
    scheme="sqs", sqs_queue={url!r}, aws_conn_id=None, max_messages=2, num_batches=2, waiter_delay=10,
    message_filtering="jsonpath", message_filtering_config="order",
)
orders = Asset("orders", watchers=[AssetWatcher(name="orders_queue", trigger=trigger)])
with DAG("load", schedule=[orders]):
    @task
    def read(triggering_asset_events):
        return [event.extra for event in triggering_asset_events[orders]]
    read()
"""
ODDITIES = """
from airflow.providers.common.messaging.triggers.msg_queue import MessageQueueTrigger
from airflow.sdk import AssetWatcher

for name, arguments in {arguments!r}.items():
    trigger = MessageQueueTrigger(
        scheme="sqs", aws_conn_id=None, message_filtering="jsonpath", message_filtering_config="order",
        **arguments,
    )
    with DAG(name, schedule=[Asset(name, watchers=[AssetWatcher(name, trigger)])]):
        EmptyOperator(task_id="t")
"""
SENSING = """
import own
from airflow.providers.amazon.aws.sensors.sqs import SqsSensor

with DAG("sense"):
    @task
    def read(ti):
        return [message["Body"] for message in ti.xcom_pull("wait", key="messages")]

    SqsSensor(
        task_id="wait", sqs_queue={url!r}, aws_conn_id=None, deferrable=True, retries=1, retry_delay=1
    ) >> read()
"""
STEPS = ("received", "stored", "deleted")


@contextmanager
def on_a_stack(dags):
    with LocalStack() as stack, tempfile.TemporaryDirectory() as folder:
        lab, steps = Lab(stack, Path(folder, "dags"), []), Path(folder, "steps")
        lab.folder.mkdir()
        write_module(lab.folder, steps, AT_EACH_STEP)
        queue = TeamsQueue(stack.runtime.client("sqs"))
        if dags:
            lab.publish(dags.format(url=queue.url))
        yield lab, queue, steps


def sqs_watcher():
    with on_a_stack(WATCHING) as (lab, queue, steps):
        after_death = {}
        for step in STEPS:
            (steps / step).touch()
            queue.send(json.dumps({"order": step}))
            while (steps / step).exists():
                lab.pass_minutes()
            events = past_events(lab.store, AssetSelector(name="orders"), None, None, True, None)
            bodies = [each["Body"] for event in events for each in event.extra["payload"]["message_batch"]]
            after_death[step] = {"is_stored": json.dumps({"order": step}) in bodies, "left": len(queue)}
            queue.send(json.dumps({"order": f"after {step}"}))
            while len(queue):
                lab.pass_minutes()
        queue.send(*(json.dumps({"order": f"backlog {n}"}) for n in range(9)), '{"other": 1}')
        while len(queue) > 1:
            lab.pass_minutes()
        lab.settle()
        extras = [extra for run in lab.runs("load") for extra in tasks_of(run)["read"].return_value]
        return {"after_death": after_death, "extras": extras, "left": len(queue)}


def sqs_oddities():
    """Each case has a queue and a watcher of its own, and its asset has that queue's name."""
    large = json.dumps({"order": "x" * 200_000})
    order, other = '{"order": 1}', '{"other": 1}'
    cases = {
        "spoilt": ({}, ["not JSON", order, large]),
        "brief": ({"visibility_timeout": 0, "num_batches": 2}, [order, order]),
        "kept": ({"delete_message_on_reception": False}, [order, other]),
        "ordered.fifo": ({"max_messages": 1, "num_batches": 2}, [f'{{"order": {n}}}' for n in range(3)]),
    }
    with on_a_stack("") as (lab, _, _):
        sqs, arguments = lab.stack.runtime.client("sqs"), {}
        for name, (options, bodies) in cases.items():
            fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
            url = sqs.create_queue(QueueName=name, Attributes={"VisibilityTimeout": "9000"} | fifo)[
                "QueueUrl"
            ]
            for number, body in enumerate(bodies):
                place = {"MessageGroupId": "g", "MessageDeduplicationId": str(number)} if fifo else {}
                sqs.send_message(QueueUrl=url, MessageBody=body, **place)
            arguments[name] = options | {"sqs_queue": url}
        lab.publish(ODDITIES.format(arguments=arguments))
        lab.stack.wait_until_idle()
        found = {}
        for watcher in list_watchers(lab.store):
            events = past_events(lab.store, AssetSelector(name=watcher.asset), None, None, True, None)
            bodies = [each["Body"] for event in events for each in event.extra["payload"]["message_batch"]]
            url, name = arguments[watcher.asset]["sqs_queue"], "ApproximateNumberOfMessagesNotVisible"
            counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
            left = int(counts[name]) + int(counts["ApproximateNumberOfMessages"])
            found[watcher.asset] = [[json.loads(body)["order"] for body in bodies], left, watcher.state]
        return found


def sqs_sensor():
    with on_a_stack(SENSING) as (lab, queue, steps):
        results = {}
        # That which leaves its message in the queue comes last.
        for step in sorted(STEPS):
            (steps / step).touch()
            queue.send(step)
            tasks = tasks_of(lab.run("sense"))
            results[step] = [tasks["wait"].try_number, tasks["read"].return_value, len(queue)]
        return results


class Stack:
    """Stands for the supervisor. It fails before or after storing an event, as a worker may die."""

    def __init__(self, trigger, left):
        self._trigger, self._left = trigger, left
        self._stored, self._payloads, self._fails = set(), [], None

    def store_event(self, trigger, payload, messages):
        if self._fails != "before":
            self._stored.update(messages)
            self._payloads.append(payload)
        if self._fails:
            raise OSError("The worker died.")

    def stored_messages(self, messages):
        return list(self._stored.intersection(messages))

    def three_turns(self):
        """After each, the number of events and that of the messages that the broker still has."""
        where = WatchedTrigger(dag_id="d", root="", file="", asset="a", name="w", assets=["a"])
        after = []
        for self._fails in ("before", "after", None):
            request = TurnRequest(watcher_id="0" * 16, triggers=[where], seconds=60)
            with suppress(OSError):
                turns.WatcherTurn([self._trigger], request, self).take()
            after.append([len(self._payloads), self._left()])
        return {"after": after, "payloads": self._payloads}


def kafka(commits_itself="true"):
    from airflow.providers.common.messaging.triggers.msg_queue import MessageQueueTrigger
    from confluent_kafka import Consumer, Producer, TopicPartition

    # The library's own cluster for tests, on loopback.
    producer = Producer({"test.mock.num.brokers": 1})
    (broker,) = producer.list_topics(timeout=30).brokers.values()
    producer.produce("orders", b"first", partition=0)
    producer.flush()
    config = {"bootstrap.servers": f"{broker.host}:{broker.port}", "group.id": "stillair"}
    extra = config | {"auto.offset.reset": "earliest", "enable.auto.commit": commits_itself}
    extra |= {"session.timeout.ms": 6000}
    os.environ["AIRFLOW_CONN_KAFKA_DEFAULT"] = json.dumps({"conn_type": "kafka", "extra": extra})

    def left():
        (place,) = Consumer(config).committed([TopicPartition("orders", 0)], timeout=30)
        return 1 - max(place.offset, 0)

    turns.LISTENING_SECONDS = 20
    return Stack(MessageQueueTrigger(scheme="kafka", topics=["orders"]), left).three_turns()


def pubsub():
    import grpc
    from airflow.providers.google.cloud.hooks.pubsub import PubSubAsyncHook
    from airflow.providers.google.cloud.triggers.pubsub import PubsubPullTrigger
    from google import pubsub_v1 as api
    from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcAsyncIOTransport

    held = ["1"]

    def pull(request, context):
        received = [
            {"ack_id": f"{each} {time.time()}", "message": {"message_id": each, "data": b"first"}}
            for each in held
        ]
        return api.PullResponse.serialize(api.PullResponse(received_messages=received))

    def acknowledge(request, context):
        for ack_id in api.AcknowledgeRequest.deserialize(request).ack_ids:
            held.remove(ack_id.split()[0])
        return b""

    methods = {"Pull": pull, "Acknowledge": acknowledge}
    handlers = {name: grpc.unary_unary_rpc_method_handler(each) for name, each in methods.items()}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()

    async def client(self):
        channel = grpc.aio.insecure_channel(f"127.0.0.1:{port}")
        return api.SubscriberAsyncClient(transport=SubscriberGrpcAsyncIOTransport(channel=channel))

    PubSubAsyncHook._get_subscriber_client = client
    trigger = PubsubPullTrigger(
        project_id="p", subscription="s", max_messages=1, ack_messages=True, gcp_conn_id="google"
    )
    return Stack(trigger, lambda: len(held)).three_turns()


def service_bus():
    """The library's receiver, with its network's methods replaced."""
    from airflow.providers.microsoft.azure.triggers.message_bus import AzureServiceBusQueueTrigger
    from azure.servicebus import ServiceBusReceiver

    held = [SimpleNamespace(body=b"first", sequence_number=1, enqueued_time_utc=None)]

    def complete(receiver, message):
        assert not receiver._shutdown.is_set()
        held.remove(message)

    ServiceBusReceiver.__enter__ = lambda self: self
    ServiceBusReceiver.receive_messages = lambda self, **_: list(held)
    ServiceBusReceiver.complete_message = complete
    address = "Endpoint=sb://127.0.0.1/;SharedAccessKeyName=name;SharedAccessKey=key"
    os.environ["AIRFLOW_CONN_BUS"] = json.dumps({"conn_type": "azure_service_bus", "schema": address})
    trigger = AzureServiceBusQueueTrigger(queues=["orders"], azure_service_bus_conn_id="bus")
    return Stack(trigger, lambda: len(held)).three_turns()


if __name__ == "__main__":
    compat.install()
    Path("result.json").write_text(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
