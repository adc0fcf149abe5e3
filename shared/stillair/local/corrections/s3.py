"""moto's S3, with notifications that tell one upload from the next.

moto's own have no sequencer, and it sends two for a multipart upload. Its objects' times would not
follow the stack's clock.
"""

import itertools
import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote_plus

from moto.s3.models import FakeBucket, FakeKey, S3Backend
from moto.sqs.models import sqs_backends

from stillair.local.variables import REGION


class NotifyingS3(S3Backend):
    now: Callable[[], float]

    def __init__(self, region_name: str, account_id: str) -> None:
        super().__init__(region_name, account_id)
        self.queues: dict[str, str] = {}
        self.uploads = itertools.count(1)
        # It is told of each bucket, or object in it, that may have changed.
        self.touch: Callable[[str, str | None], None] = lambda bucket, name: None

    def report_uploads(self, bucket: str, queue: str) -> None:
        if bucket not in self.buckets:
            self.create_bucket(bucket, REGION)
        if self.queues.get(bucket) != queue:
            self.queues[bucket] = queue
            self.touch(bucket, None)

    def create_bucket(self, bucket_name: str, *args: Any, **options: Any) -> FakeBucket:
        self.touch(bucket_name, None)
        return super().create_bucket(bucket_name, *args, **options)

    def delete_bucket(self, bucket_name: str) -> FakeBucket | None:
        self.touch(bucket_name, None)
        return super().delete_bucket(bucket_name)

    def put_bucket_versioning(self, bucket_name: str, status: str) -> None:
        self.touch(bucket_name, None)
        super().put_bucket_versioning(bucket_name, status)

    def put_bucket_notification_configuration(
        self, bucket_name: str, notification_config: dict[str, Any]
    ) -> None:
        self.touch(bucket_name, None)
        super().put_bucket_notification_configuration(bucket_name, notification_config)

    def put_object_tagging(self, key: FakeKey, tags: dict[str, str] | None) -> FakeKey:
        self.touch(str(key.bucket_name), key.name)
        return super().put_object_tagging(key, tags)

    def delete_object_tagging(self, bucket_name: str, key_name: str, version_id: str | None = None) -> None:
        self.touch(bucket_name, key_name)
        super().delete_object_tagging(bucket_name, key_name, version_id)

    def delete_object(self, bucket_name: str, key_name: str, *args: Any, **options: Any) -> Any:
        self.touch(bucket_name, key_name)
        return super().delete_object(bucket_name, key_name, *args, **options)

    def put_object(self, bucket_name: str, *args: Any, **options: Any) -> FakeKey:
        """moto comes here once for each put, post, copy and completed multipart upload."""
        key = super().put_object(bucket_name, *args, **options)
        key.last_modified = datetime.fromtimestamp(self.now(), UTC).replace(tzinfo=None)
        self.touch(bucket_name, key.name)
        # Notifications that the user has configured take the place of these.
        if bucket_name in self.queues and self.buckets[bucket_name].notification_configuration is None:
            body = json.dumps({"Records": [self._record(bucket_name, key)]})
            sqs_backends[self.account_id][REGION].send_message(self.queues[bucket_name], body)
        return key

    def _record(self, bucket: str, key: FakeKey) -> dict[str, Any]:
        described = {
            "key": quote_plus(key.name, safe="/"),
            "size": key.size,
            "eTag": key.etag.strip('"'),
            "sequencer": f"{next(self.uploads):018X}",
            **({} if key.version_id == "null" else {"versionId": key.version_id}),
        }
        return {
            "eventVersion": "2.1",
            "eventSource": "aws:s3",
            "awsRegion": REGION,
            "eventTime": key.last_modified.isoformat(timespec="milliseconds") + "Z",
            "eventName": "ObjectCreated:Put",
            "s3": {"s3SchemaVersion": "1.0", "bucket": {"name": bucket}, "object": described},
        }
