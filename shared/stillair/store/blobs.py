"""The bucket: DAG bundles, and values too large for an item.

What is kept for ever is named by its content. A run's or an event's values are in a folder of their own,
and named by their time too, so that clearing out old ones cannot take one that has just been written.
"""

import hashlib
import io
import json
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from stillair.documents import Document, Payload, digest
from stillair.engine import xcom_lines
from stillair.records.keys import Key, Kind
from stillair.runtime import Runtime

D = TypeVar("D", bound=Document)

# An item is paid for by the KB at each write, and an S3 put costs as much as 8 KB.
INLINE_BYTES = 4 * 1024


def content_name(folder: str, content: bytes) -> str:
    return f"{folder}/{hashlib.sha256(content).hexdigest()[:32]}"


class Blobs:
    def __init__(self, runtime: Runtime, folder: str | None = None) -> None:
        self._runtime = runtime
        self._folder = folder

    def of(self, owner: Key) -> "Blobs":
        """For values that go when this item does. A task's and a callback's go with their run."""
        if owner.kind in (Kind.EVALUATION, Kind.NOTICE, Kind.LINEAGE, Kind.EVENT_BATCH, Kind.WATCHER):
            # The bucket itself expires this folder.
            return Blobs(self._runtime, "evaluations")
        if owner.kind is Kind.EVENT:
            return Blobs(self._runtime, f"events/{digest(owner.owner)}")
        run = f"{owner.owner}#{owner.name}" if owner.kind is Kind.RUN else owner.owner
        return Blobs(self._runtime, f"runs/{digest(run)}")

    def put(self, name: str, content: bytes) -> None:
        self._runtime.client("s3").put_object(Bucket=self._runtime.settings.bucket, Key=name, Body=content)

    def get(self, name: str) -> bytes:
        content: bytes = self._open(name).read()
        return content

    def pack(self, value: object, inline_bytes: int = INLINE_BYTES) -> Payload:
        text = value.to_json() if isinstance(value, Document) else json.dumps(value, separators=(",", ":"))
        return self._pack(text.encode(), inline_bytes)

    def pack_xcoms(self, texts: Mapping[str, bytes]) -> Payload | None:
        return self._pack(xcom_lines.join(texts), INLINE_BYTES) if texts else None

    def xcom(self, output: Payload, key: str) -> bytes:
        """One of a task's XComs, as JSON text, or nothing."""
        stream = (
            io.BufferedReader(self._open(output.blob)) if output.blob else io.BytesIO(self.content(output))
        )
        return xcom_lines.find(stream, key)

    def _pack(self, content: bytes, inline_bytes: int) -> Payload:
        if len(content) <= inline_bytes:
            return Payload(text=content.decode())
        name = content_name(self._folder_at(self._runtime.now()) if self._folder else "values", content)
        self.put(name, content)
        return Payload(blob=name)

    def content(self, payload: Payload) -> bytes:
        return self.get(payload.blob) if payload.blob else (payload.text or "null").encode()

    def value(self, payload: Payload) -> Any:
        return json.loads(self.content(payload))

    def document(self, document_type: type[D], payload: Payload) -> D:
        return document_type.model_validate_json(self.content(payload))

    def delete(self, names: Iterable[str]) -> None:
        """Only those in this folder: a run may also point to a value of its backfill's."""
        delete = partial(self._runtime.client("s3").delete_object, Bucket=self._runtime.settings.bucket)
        own = (name for name in names if name.startswith(f"{self._folder}/"))
        self._runtime.parallel([partial(delete, Key=name) for name in own])

    def delete_older_than(self, time: datetime, spared: Collection[str] = ()) -> None:
        listing = self._runtime.client("s3").get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=self._runtime.settings.bucket, Prefix=f"{self._folder}/")
        names = (each["Key"] for page in pages for each in page.get("Contents", []))
        latest = self._folder_at(time)
        self.delete(name for name in names if name.rpartition("/")[0] <= latest and name not in spared)

    def _folder_at(self, time: datetime) -> str:
        return f"{self._folder}/{time:%Y%m%dT%H%M}"

    def _open(self, name: str) -> Any:
        return self._runtime.client("s3").get_object(Bucket=self._runtime.settings.bucket, Key=name)["Body"]
