"""What is worked out from the forms of many DAGs together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from stillair.documents import digest
from stillair.engine.serialized import SerializedDag
from stillair.records.dags import DagHead, StoredDag, stored_dag_key
from stillair.store.stack import Store

T = TypeVar("T")


def survey(store: Store, name: str, heads: Sequence[DagHead], work: Callable[[list[SerializedDag]], T]) -> T:
    """Read in batches, and kept until a DAG changes: a thousand forms would not fit the cache one by one."""
    digests = [head.version.dag_hash for head in heads]
    return store.runtime.cached(("survey", name, digest(*digests)), lambda: work(read_forms(store, heads)))


def read_forms(store: Store, heads: Sequence[DagHead]) -> list[SerializedDag]:
    digests = [head.version.dag_hash for head in heads]
    found = store.db.read(map(stored_dag_key, digests))

    def form(each: str) -> SerializedDag:
        stored = found.record(StoredDag, stored_dag_key(each))
        return store.blobs.document(SerializedDag, stored.content) if stored else store.dag(each)

    return store.runtime.parallel([partial(form, each) for each in digests])
