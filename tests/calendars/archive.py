"""Tables in memory that a test fills directly, with no scheduler, and the commands that read them."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace
from unittest import mock

from stillair.actions.installing import links_of
from stillair.documents import Payload, digest
from stillair.engine.partitions.collecting import InputCount
from stillair.engine.planning import asset_run
from stillair.engine.states import RunState
from stillair.events.assets import AssetEvent, SerializedAsset
from stillair.operations.stack.connecting import Connection
from stillair.records.backfills import LatestRun
from stillair.records.dags import DagHead, StoredDag, Version
from stillair.records.events import log_entries, stored_event
from stillair.records.partitions import Partition
from stillair.records.runs import Consumed, RetainedStates, Run
from stillair.runtime import Runtime
from stillair.store.stack import Store
from tests.harness import stillair_here
from tests.simulation.world import World

NOW = datetime(2026, 3, 10, 12, 30, tzinfo=UTC)


class _Runtime(Runtime):
    def __init__(self, settings, dynamodb):
        super().__init__(settings)
        self._dynamodb = dynamodb

    def now(self):
        return NOW

    def new_client(self, service):
        return self._dynamodb if service == "dynamodb" else None


class Archive:
    def __init__(self, forms):
        world = World()
        self.requests, self.items_read, self.weather = Counter(), 0, world.weather
        self._dynamodb, self._versions = world.cloud.dynamodb, {}
        # It has no other request, so a scan or a write would fail.
        client = SimpleNamespace(
            query=partial(self._answer, "Query"), batch_get_item=partial(self._answer, "BatchGetItem")
        )
        self._new_store = lambda: Store(_Runtime(world.settings, client))
        self.store = self._new_store()
        for form in forms:
            stored = StoredDag(digest=digest(form.to_json()), content=Payload(text=form.to_json()))
            version = Version(number=1, bundle=digest(""), file="dags.py", dag_hash=stored.digest)
            head = DagHead(dag_id=form.dag_id, version=version, source="test", file_digest="")
            self._versions[form.dag_id] = version
            self.put(stored, head, *links_of(form).values())

    def put(self, *records):
        for record in records:
            key, listing = record.key, record.listing
            texts = {"pk": key.pk, "sk": key.name, "token": "0" * 16, "body": record.to_json()}
            texts |= {"gsi2pk": listing.group, "gsi2sk": listing.order} if listing else {}
            item = {name: {"S": text} for name, text in texts.items()}
            table = self._dynamodb.tables[self.store.runtime.settings.table(key.kind.table)]
            table.put((key.pk, key.name), item, 0)

    def ran(self, dag_id, key, state="success", at=NOW, has_expired=False, **fields):
        """`fields` are the partition's."""
        run = Run(
            facts=asset_run(dag_id, key, at, 0, at),
            version=self._versions[dag_id],
            state=RunState(state),
            consumed=Consumed(partition_key=key, firing=0),
            started_at=at,
            ended_at=at + timedelta(minutes=1) if RunState(state).is_finished else None,
            remains=RetainedStates(states=Payload(text="{}")) if has_expired else None,
        )
        latest = LatestRun(dag_id=dag_id, partition_key=key, run_id=run.facts.run_id, partition_date=at)
        self.put(run, latest, Partition(dag_id=dag_id, partition_key=key, firing=1, has_run=True, **fields))

    def waits(self, dag_id, key, asset, have, needed, **fields):
        partition = Partition(dag_id=dag_id, partition_key=key, **fields)
        partition.collection.inputs[f"asset:{asset}"] = InputCount(
            asset=asset, have=have, needed=needed, size=needed
        )
        self.put(partition)

    def emitted(self, asset, *keys, at=NOW):
        for key in keys:
            form = SerializedAsset(name=asset, uri=asset)
            event = AssetEvent(id=digest(asset, key, str(at)), asset=form, timestamp=at, partition_key=key)
            self.put(*log_entries(event, stored_event(self.store.blobs, event)))

    def invoke(self, *arguments):
        self.requests, self.items_read = Counter(), 0
        connection = Connection(self._new_store(), False)
        with (
            mock.patch("stillair.cli.auditing.connect_audited", return_value=connection),
            # A test may name a profile that this machine lacks.
            mock.patch("boto3.Session"),
        ):
            return stillair_here("partitions", *arguments)

    def draw(self, *arguments):
        result = self.invoke(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def ask(self, *arguments):
        return json.loads(self.draw(*arguments, "--json"))

    def states(self, *arguments):
        return {each["partition_key"]: each["state"] for each in self.ask(*arguments)["partitions"]}

    def refusal(self, *arguments):
        result = self.invoke(*arguments)
        assert result.returncode == 2, result.stdout
        return result.stderr

    def _answer(self, operation, **request):
        reply = getattr(self._dynamodb, operation)(request)
        self.requests[operation] += 1
        self.items_read += len(reply.get("Items", ())) + sum(map(len, reply.get("Responses", {}).values()))
        return reply
