"""One stack's tables, bucket and queues."""

from stillair.engine.graph import Graph
from stillair.engine.monitoring import Monitoring
from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.records.dags import StoredDag, stored_dag_key
from stillair.runtime import Runtime
from stillair.store.blobs import Blobs
from stillair.store.database import Database
from stillair.store.queues import Queues


class Store:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.db = Database(runtime)
        self.blobs = Blobs(runtime)
        self.queues = Queues(runtime)

    @property
    def monitoring(self) -> Monitoring:
        text = self.runtime.settings.monitoring or "{}"
        return self.runtime.cached(("monitoring", text), lambda: Monitoring.model_validate_json(text))

    def dag(self, digest: str) -> SerializedDag:
        """A form never changes under its digest, so a warm environment reads it once."""
        return self.runtime.cached(("form", digest), lambda: self._read_form(digest))

    def graph(self, digest: str) -> Graph:
        return self.runtime.cached(("graph", digest), lambda: Graph(self.dag(digest)))

    def _read_form(self, digest: str) -> SerializedDag:
        stored = self.db.get(StoredDag, stored_dag_key(digest))
        if stored is None:
            raise NotFoundError(f"The stored DAG form {digest} is missing. Publish the DAG again.")
        return self.blobs.document(SerializedDag, stored.content)
