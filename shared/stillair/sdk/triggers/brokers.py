"""The calls by which each broker's client takes and acknowledges messages, for `acknowledgements.py`."""

import importlib.util
import logging
import sys
from collections.abc import Callable, Generator
from copy import deepcopy
from functools import cache, partial, wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from stillair.sdk.triggers import acknowledgements
from stillair.sdk.triggers.acknowledgements import Acknowledgements, Taken, message_id

# This is still a long poll, which asks all of SQS's servers. It is short because waiting is paid for.
SQS_WAIT_SECONDS = 1

_log = logging.getLogger(__name__)


def _around(owner: type, name: str, replacement: Callable[..., Any]) -> None:
    """During a turn, the replacement is called with its acknowledgements and the bound method."""
    original = getattr(owner, name)

    @wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (held := acknowledgements.current) is None:
            return original(self, *args, **kwargs)
        return replacement(held, original.__get__(self), *args, **kwargs)

    setattr(owner, name, method)


def _close(held: Acknowledgements, close: Callable[..., Any], *args: Any) -> Any:
    """Closing is held back too, since the calls that are held need their client to be open."""
    return held.hold(partial(close, *args)) if held.are_held else close(*args)


async def _close_async(held: Acknowledgements, close: Callable[..., Any], *args: Any) -> None:
    if closing := _close(held, close, *args):
        await closing


# SQS

_SqsCall = tuple[str, dict[str, Any]]
_SQS_OK: dict[str, Any] = {"ResponseMetadata": {"HTTPStatusCode": 200}}
# Each message's id by receipt handle. A trigger may delete with another client than it received with.
_sqs_messages: dict[str, str] = {}
# SQS deletes a message only by the handle of its latest delivery.
_sqs_handles: dict[str, str] = {}


def _sqs_steps(
    held: Acknowledgements, call: Any, operation: str, given: dict[str, Any]
) -> Generator[_SqsCall, Any, Any]:
    """Yields the requests to make now, so that one function serves boto3 and aiobotocore."""
    is_sqs = call.__self__.meta.service_model.service_name == "sqs"
    if is_sqs and operation == "ReceiveMessage":
        return (yield from _sqs_receive(held, given))
    if not (is_sqs and operation in ("DeleteMessage", "DeleteMessageBatch")):
        return (yield operation, given)
    entries = given.get("Entries", [given])
    handles = (entry.get("ReceiptHandle") for entry in entries)
    held.hold(partial(_sqs_delete, call, operation, given), filter(None, map(_sqs_messages.get, handles)))
    if "Entries" not in given:
        return dict(_SQS_OK)
    return {"Successful": [{"Id": each["Id"]} for each in entries], "Failed": []} | _SQS_OK


def _sqs_receive(held: Acknowledgements, given: dict[str, Any]) -> Generator[_SqsCall, Any, Any]:
    if not held.stays:
        given = given | {"WaitTimeSeconds": SQS_WAIT_SECONDS}
    queue = given["QueueUrl"]
    while True:
        if suspect := next((each for each in held.suspects if each.queue == queue), None):
            if held.taken:
                return dict(_SQS_OK)
            held.suspects.remove(suspect)
            reply = _SQS_OK | {"Messages": [suspect.message]}
        else:
            reply = yield "ReceiveMessage", given
        by_id = {message_id("sqs", queue, each["MessageId"]): each for each in reply.get("Messages", [])}
        _sqs_messages.update({message["ReceiptHandle"]: each for each, message in by_id.items()})
        _sqs_handles.update({each: message["ReceiptHandle"] for each, message in by_id.items()})
        repeats = held.repeats_among(by_id)
        for each in sorted(repeats):
            _log.info("A message that an event holds already came again, and is deleted.")
            yield "DeleteMessage", {"QueueUrl": queue, "ReceiptHandle": _sqs_handles[each]}
        # With a short visibility timeout, one comes again while its deletion is held back.
        unseen = {*repeats, *held.messages, *(each.id for each in held.failed_on)}
        new = [Taken(each, queue, message) for each, message in by_id.items() if each not in unseen]
        if new or not repeats:
            held.taken += deepcopy(new)
            others = {name: value for name, value in reply.items() if name != "Messages"}
            return others | {"Messages": [each.message for each in new]} if new else others


def _sqs_delete(call: Any, operation: str, given: dict[str, Any]) -> Any:
    def renewed(entry: dict[str, Any]) -> dict[str, Any]:
        message = _sqs_messages.get(entry.get("ReceiptHandle", ""))
        return entry | {"ReceiptHandle": _sqs_handles[message]} if message else entry

    entries = {"Entries": list(map(renewed, given["Entries"]))} if "Entries" in given else {}
    return call(operation, renewed(given) | entries)


def _botocore(module: ModuleType) -> None:
    def make_call(held: Acknowledgements, call: Any, operation_name: str, api_params: Any) -> Any:
        steps, reply = _sqs_steps(held, call, operation_name, api_params), None
        try:
            while True:
                reply = call(*steps.send(reply))
        except StopIteration as end:
            return end.value

    _around(module.BaseClient, "_make_api_call", make_call)


def _aiobotocore(module: ModuleType) -> None:
    async def make_call(held: Acknowledgements, call: Any, operation_name: str, api_params: Any) -> Any:
        steps, reply = _sqs_steps(held, call, operation_name, api_params), None
        try:
            while True:
                reply = await call(*steps.send(reply))
        except StopIteration as end:
            return end.value

    _around(module.AioBaseClient, "_make_api_call", make_call)
    for name in ("__aexit__", "close"):
        _around(module.AioBaseClient, name, _close_async)


# Kafka


class _KafkaConsumer:
    """Stands for confluent_kafka's consumer, whose class cannot be changed."""

    def __init__(self, held: Acknowledgements, make: Callable[..., Any], config: dict[str, Any]) -> None:
        self._held = held
        self._commits_itself = _is_on(config.get("enable.auto.commit", True))
        # The library commits the offsets that are stored, so storing one is held back too.
        self._stores = _is_on(config.get("enable.auto.offset.store", True))
        self._consumer = make(config | {"enable.auto.offset.store": False})
        self._scope = "kafka", config.get("bootstrap.servers"), config.get("group.id")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._consumer, name)

    def poll(self, *args: Any, **kwargs: Any) -> Any:
        message = self._consumer.poll(*args, **kwargs)
        return next(iter(self._new_among([] if message is None else [message])), None)

    def consume(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self._new_among(self._consumer.consume(*args, **kwargs))

    def commit(self, message: Any = None, *args: Any, **kwargs: Any) -> None:
        given = () if message is None else (message,)
        self._held.hold(partial(self._consumer.commit, *given, *args, **kwargs), map(self._id, given))

    def store_offsets(self, *args: Any, **kwargs: Any) -> None:
        self._held.hold(partial(self._consumer.store_offsets, *args, **kwargs))

    def close(self) -> None:
        _close(self._held, self._consumer.close)

    def _new_among(self, messages: list[Any]) -> list[Any]:
        repeats = self._held.repeats_among(self._id(each) for each in messages if not each.error())
        new = []
        for message in messages:
            if message.error():
                new.append(message)
            elif self._id(message) not in repeats:
                new.append(message)
                if self._stores:
                    ids = [self._id(message)] * self._commits_itself
                    self._held.hold(partial(self._consumer.store_offsets, message), ids)
            elif self._held.are_held:
                self._held.hold(partial(self._consumer.commit, message, asynchronous=False))
            else:
                self._consumer.commit(message, asynchronous=False)
        return new

    def _id(self, message: Any) -> str:
        place = message.topic(), message.partition(), message.offset(), message.timestamp()
        return message_id(*self._scope, *place)


def _is_on(setting: object) -> bool:
    return str(setting).lower() not in ("false", "0")


def _kafka(module: ModuleType) -> None:
    _around(module.KafkaConsumerHook, "_get_client", _KafkaConsumer)


# Pub/Sub

_pubsub_messages: dict[str, str] = {}


def _pubsub(module: ModuleType) -> None:
    async def pull(held: Acknowledgements, call: Any, request: Any = None, **options: Any) -> Any:
        reply = await call(request, **options)
        subscription = _field(request, options, "subscription")
        ids = {
            each.ack_id: message_id("pubsub", subscription, each.message.message_id)
            for each in reply.received_messages
        }
        _pubsub_messages.update(ids)
        if repeats := held.repeats_among(ids.values()):
            stale = [ack_id for ack_id, each in ids.items() if each in repeats]
            await send_acknowledgement(call.__self__, subscription=subscription, ack_ids=stale)
            reply.received_messages = [each for each in reply.received_messages if each.ack_id not in stale]
        return reply

    async def acknowledge(held: Acknowledgements, call: Any, request: Any = None, **options: Any) -> None:
        messages = map(_pubsub_messages.get, _field(request, options, "ack_ids"))
        held.hold(partial(call, request, **options), filter(None, messages))

    client = module.SubscriberAsyncClient
    send_acknowledgement = client.acknowledge
    _around(client, "pull", pull)
    _around(client, "acknowledge", acknowledge)
    _around(client, "__aexit__", _close_async)


def _field(request: Any, options: dict[str, Any], name: str) -> Any:
    """Google's clients take a request as a dict, as an object, or field by field."""
    return (request or options)[name] if isinstance(request or options, dict) else getattr(request, name)


# Service Bus


def _service_bus(module: ModuleType) -> None:
    def id_of(receiver: Any, message: Any) -> str:
        queue = receiver.fully_qualified_namespace, receiver.entity_path
        return message_id("servicebus", *queue, message.sequence_number, message.enqueued_time_utc)

    def receive(held: Acknowledgements, call: Any, *args: Any, **options: Any) -> list[Any]:
        receiver, messages = call.__self__, call(*args, **options)
        repeats = held.repeats_among(id_of(receiver, each) for each in messages)
        for message in (each for each in messages if id_of(receiver, each) in repeats):
            send_completion(receiver, message)
        return [each for each in messages if id_of(receiver, each) not in repeats]

    def complete(held: Acknowledgements, call: Any, message: Any) -> None:
        held.hold(partial(call, message), [id_of(call.__self__, message)])

    send_completion = module.ServiceBusReceiver.complete_message
    _around(module.ServiceBusReceiver, "receive_messages", receive)
    _around(module.ServiceBusReceiver, "complete_message", complete)
    for owner in (module.ServiceBusReceiver, module.ServiceBusClient):
        _around(owner, "close", _close)


_CLIENTS: dict[str, Callable[[ModuleType], None]] = {
    "botocore.client": _botocore,
    "aiobotocore.client": _aiobotocore,
    "airflow.providers.apache.kafka.hooks.consume": _kafka,
    "google.pubsub_v1.services.subscriber.async_client": _pubsub,
    "azure.servicebus": _service_bus,
}


class _OnImport:
    """Hooks import their clients late, and each is slow to import for a trigger that has no use for it."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        self._names.remove(name)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), _CLIENTS[name](module))
        return spec  # type: ignore[no-any-return]


@cache
def intercept() -> None:
    for name in _CLIENTS.keys() & sys.modules.keys():
        _CLIENTS[name](sys.modules[name])
    sys.meta_path.insert(0, _OnImport(_CLIENTS.keys() - sys.modules.keys()))
