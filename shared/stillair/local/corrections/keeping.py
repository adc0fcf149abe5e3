"""Taking what a stack remembers out of moto as entries, and putting it back."""

import base64
import itertools
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.s3.models import FakeKey, NotificationConfiguration
from moto.sqs.models import Message

from stillair import names
from stillair.local.corrections.account import Account
from stillair.local.corrections.logs import Logbook
from stillair.local.corrections.routing import Call, load_ssm
from stillair.local.corrections.sqs import TimedQueue
from stillair.local.state.entries import (
    OWN_BUCKET,
    BucketFacts,
    Entry,
    Key,
    Kind,
    MessageFacts,
    ObjectFacts,
    ParameterFacts,
    SecretFacts,
)
from stillair.local.variables import REGION
from stillair.operations.backups.raw_items import OF_THE_STACK_ITSELF

READS = ("Get", "BatchGet", "List", "Describe")
# Each kind of notification, as S3's API and as moto name it.
NOTIFICATIONS = {"Topic": "topic", "Queue": "queue", "CloudFunction": "cloud_function"}


class Contents:
    """The stack's tables and queues, and all buckets, parameters, secrets and logs. It needs the lock."""

    def __init__(self, account: Account, logbook: Logbook, stack: str, bucket: str) -> None:
        self._account, self._logbook, self._bucket = account, logbook, bucket
        self._prefix = names.resource(stack, "")
        self._touched: dict[Key, None] = {}
        self._kinds: dict[str, tuple[Callable[..., Entry | None], Callable[..., None]]] = {
            Kind.ITEM: (self._read_item, self._put_item),
            Kind.BUCKET: (self._read_bucket, self._put_bucket),
            Kind.OBJECT: (self._read_object, self._put_object),
            Kind.MESSAGE: (self._read_message, self._put_message),
            Kind.PARAMETER: (self._read_parameter, self._put_parameter),
            Kind.SECRET: (self._read_secret, self._put_secret),
        }

    def put(self, entry: Entry) -> None:
        """Nothing hears of it, so an object gives no event."""
        if entry.key[0] == Kind.LOG:
            self._logbook.put(entry)
        else:
            self._kinds[entry.key[0]][1](entry, *entry.key[1:])

    def follow(self, add_logs: Callable[[Sequence[Entry]], None]) -> None:
        """Begin to note what changes. Logs come from other threads, and are passed on at once."""
        self._logbook.follow(add_logs)
        self._account.dynamodb.touch = self._touch_item
        self._account.sqs.context.touch = self._touch_message
        self._account.s3.touch = self._touch_in_bucket
        # An upload whose sequencer an earlier one of its name has had would be taken for a repeat.
        self._account.s3.uploads = itertools.count(time.time_ns())

    def expect(self, call: Call) -> None:
        """Call this before moto answers. Its Parameter Store and Secrets Manager tell of no change."""
        if call.service not in ("ssm", "secretsmanager") or call.target.startswith(READS):
            return
        # What is wrong with a request is for moto to say.
        with suppress(ValueError, TypeError, AttributeError, LookupError):
            request = json.loads(call.request.body)
            if call.service == "secretsmanager":
                name = request.get("SecretId") or request["Name"]
                secret = self._secrets(call.region).secrets.get(name)
                self._touched[Kind.SECRET, call.region, str(secret.name if secret else name)] = None
            elif "Parameter" in call.target:
                for name in request.get("Names") or [request["Name"]]:
                    self._touched[
                        Kind.PARAMETER, call.region, self._parameters(call.region).normalize_name(name)
                    ] = None

    def take_changes(self) -> list[Entry]:
        touched, self._touched = self._touched, {}
        return [self._kinds[key[0]][0](key, *key[1:]) or Entry(key, None) for key in touched]

    # Items

    def _touch_item(self, table_name: str, attributes: dict[str, Any]) -> None:
        table = table_name.removeprefix(self._prefix)
        if table != table_name and table in names.TABLES:
            pk, sk = attributes["pk"]["S"], attributes["sk"]["S"]
            if pk.partition("#")[0] not in OF_THE_STACK_ITSELF:
                self._touched[Kind.ITEM, table, pk, sk] = None

    def _read_item(self, key: Key, table: str, pk: str, sk: str) -> Entry | None:
        stored = self._account.dynamodb.tables.get(self._prefix + table)
        item = stored and stored.get_item(DynamoType({"S": pk}), DynamoType({"S": sk}))
        # Any other is not Stillair's, and a backup cannot hold it.
        if item and all(value.type in ("S", "N") for value in item.attrs.values()):
            return Entry(key, {name: {value.type: value.value} for name, value in item.attrs.items()})
        return None

    def _put_item(self, entry: Entry, table: str, pk: str, sk: str) -> None:
        key = DynamoType({"S": pk}), DynamoType({"S": sk})
        self._account.dynamodb.get_table(self._prefix + table).restore(key, Item(*key, entry.facts or {}))

    # Buckets and objects

    def _touch_in_bucket(self, bucket: str, name: str | None) -> None:
        if bucket in self._account.s3.table_buckets:
            return
        bucket = OWN_BUCKET if bucket == self._bucket else bucket
        self._touched[(Kind.BUCKET, bucket) if name is None else (Kind.OBJECT, bucket, name)] = None

    def _read_bucket(self, key: Key, name: str) -> Entry | None:
        if not (bucket := self._account.s3.buckets.get(name or self._bucket)):
            return None
        return BucketFacts(
            region=bucket.region_name,
            created_at=bucket.creation_date,
            versioning=bucket.versioning_status,
            is_watched=bucket.name in self._account.s3.queues,
            notifications=_notifications(bucket.notification_configuration),
        ).entry(key)

    def _put_bucket(self, entry: Entry, name: str) -> None:
        facts, bucket = BucketFacts.model_validate(entry.facts), self._made_bucket(name)
        bucket.region_name, bucket.creation_date = facts.region, facts.created_at
        bucket.versioning_status = facts.versioning
        if facts.is_watched:
            self._account.s3.report_uploads(bucket.name, self._prefix + names.EVENTS_QUEUE)
        if (given := facts.notifications) is not None:
            # moto's own way would send each target a test event.
            bucket.notification_configuration = NotificationConfiguration(
                **{ours: given.get(f"{theirs}Configuration") for theirs, ours in NOTIFICATIONS.items()},
                event_bridge=given.get("EventBridgeConfiguration"),
            )

    def _made_bucket(self, name: str) -> Any:
        """A bucket's entry may come after its objects'."""
        s3, name = self._account.s3, name or self._bucket
        return s3.buckets.get(name) or s3.create_bucket(name, REGION)

    def _read_object(self, key: Key, bucket_name: str, name: str) -> Entry | None:
        """Only an object's latest version is kept."""
        s3 = self._account.s3
        bucket = s3.buckets.get(bucket_name or self._bucket)
        if not isinstance(found := bucket and bucket.keys.get(name), FakeKey):
            return None
        return ObjectFacts(
            modified_at=found.last_modified.replace(tzinfo=UTC),
            etag=found.etag.strip('"'),
            headers={header.lower(): str(value) for header, value in found.metadata.items()},
            tags={tag: value or "" for tag, value in s3.tagger.get_tag_dict_for_resource(found.arn).items()},
            version=found.version_id,
            storage_class=found.storage_class or "STANDARD",
        ).entry(key, found.value)

    def _put_object(self, entry: Entry, bucket_name: str, name: str) -> None:
        facts, bucket, s3 = (
            ObjectFacts.model_validate(entry.facts),
            self._made_bucket(bucket_name),
            self._account.s3,
        )
        made = FakeKey(
            name,
            entry.content,
            s3.account_id,
            s3.region_name,
            storage=facts.storage_class,
            etag=facts.etag,
            is_versioned=facts.version != "null",
            version_id=facts.version,
            bucket_name=bucket.name,
        )
        made.last_modified = facts.modified_at.replace(tzinfo=None)
        made.metadata.update(facts.headers)
        bucket.keys.setlist(name, [made])
        if facts.tags:
            s3.tagger.tag_resource(made.arn, s3.tagger.convert_dict_to_tags_input(facts.tags))

    # Messages. A receive is not noted, so a message that was being handled is offered again at once.

    def _touch_message(self, queue: str, message_id: str) -> None:
        if queue.startswith(self._prefix):
            self._touched[Kind.MESSAGE, queue.removeprefix(self._prefix), message_id] = None

    def _queue(self, name: str) -> TimedQueue | None:
        queue: TimedQueue | None = self._account.sqs.queues.get(self._prefix + name)
        return queue

    def _read_message(self, key: Key, queue_name: str, message_id: str) -> Entry | None:
        queue = self._queue(queue_name)
        if not (queue and (message := queue.held.get(message_id))):
            return None
        sent_at = float(message.sent_timestamp or 0) / 1000
        return MessageFacts(
            sent_at=datetime.fromtimestamp(sent_at, UTC),
            visible_at=datetime.fromtimestamp(
                sent_at if message.approximate_receive_count else message.visible_at, UTC
            ),
            receives=message.approximate_receive_count,
            group=message.group_id,
            attributes=_with_binary(message.message_attributes, lambda data: base64.b64encode(data).decode()),
        ).entry(key, message.body.encode(errors="surrogatepass"))

    def _put_message(self, entry: Entry, queue_name: str, message_id: str) -> None:
        # A user's own queue may be named like the stack's, and is not made again.
        if not (queue := self._queue(queue_name)):
            return
        facts = MessageFacts.model_validate(entry.facts)
        message: Any = Message(message_id, entry.content.decode(errors="surrogatepass"))
        message.sent_timestamp = round(facts.sent_at.timestamp() * 1000)
        message.approximate_receive_count, message.group_id = facts.receives, facts.group
        message.message_attributes = _with_binary(facts.attributes, base64.b64decode)
        queue.hold_until(message, facts.visible_at.timestamp())

    # Parameters and secrets, of which only the latest version is kept. Most stacks never load their modules.

    def _parameters(self, region: str) -> Any:
        load_ssm()
        from moto.ssm.models import ssm_backends

        return ssm_backends[self._account.id][region]._parameters

    def _read_parameter(self, key: Key, region: str, name: str) -> Entry | None:
        if not (versions := dict.get(self._parameters(region), name)):
            return None
        latest = versions[-1]
        return ParameterFacts(
            value=latest.decrypt(latest.value),
            type=latest.parameter_type,
            version=latest.version,
            modified_at=latest.last_modified_date.replace(tzinfo=UTC),
            description=latest.description,
        ).entry(key)

    def _put_parameter(self, entry: Entry, region: str, name: str) -> None:
        facts, parameters = ParameterFacts.model_validate(entry.facts), self._parameters(region)
        from moto.ssm.models import Parameter

        made = Parameter(  # type: ignore[abstract]
            self._account.id,
            name,
            facts.value,
            facts.type or "String",
            facts.description,
            allowed_pattern=None,
            keyid=None,
            last_modified_date=facts.modified_at.replace(tzinfo=None),
            version=facts.version,
            data_type="text",
            tier="Standard",
        )
        parameters[name].append(made)

    def _secrets(self, region: str) -> Any:
        from moto.secretsmanager.models import secretsmanager_backends

        return secretsmanager_backends[self._account.id][region]

    def _read_secret(self, key: Key, region: str, name: str) -> Entry | None:
        secret = dict.get(self._secrets(region).secrets, name)
        if not secret or hasattr(secret, "source"):  # A replica is not kept.
            return None
        current = secret.versions.get(secret.default_version_id, {})
        return SecretFacts(
            arn=secret.arn,
            text=current.get("secret_string"),
            version=secret.default_version_id,
            description=secret.description,
            tags=secret.tags,
            deleted_at=secret.deleted_date,
        ).entry(key, current.get("secret_binary", b""))

    def _put_secret(self, entry: Entry, region: str, name: str) -> None:
        facts, backend = SecretFacts.model_validate(entry.facts), self._secrets(region)
        secret, _ = backend._add_secret(
            name, facts.text, entry.content or None, facts.description, facts.tags, version_id=facts.version
        )
        secret.arn, secret.deleted_date = facts.arn, facts.deleted_at


def _notifications(configuration: Any) -> dict[str, Any] | None:
    if configuration is None:
        return None
    return {"EventBridgeConfiguration": configuration.event_bridge} | {
        f"{theirs}Configuration": [
            {theirs: each.arn, "Event": each.events, "Filter": each.filters, "Id": each.id}
            for each in getattr(configuration, ours)
        ]
        for theirs, ours in NOTIFICATIONS.items()
    }


def _with_binary(attributes: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {
        name: value | {"BinaryValue": convert(value["BinaryValue"])} if "BinaryValue" in value else value
        for name, value in attributes.items()
    }
