"""Many DAGs at once, in few requests; and the file that a version was made from."""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.folders import zipped
from stillair.names import DEFAULT_OWNER
from stillair.records.dags import DagHead, PublishedVersion, StoredDag, Version, stored_dag_key, version_key
from stillair.records.keys import Key
from stillair.secrets.masking import masked
from stillair.store.stack import Store
from stillair.yaml_reader import is_document
from stillair.yaml_reader.hiding import without_secrets

OUTLINES_KEPT = 10_000
BULKY = {"tasks", "groups", "params", "doc_md"}


@dataclass(frozen=True)
class Outline:
    """Small enough for a warm environment to keep one for every DAG, which it cannot do with forms."""

    # Without what is `BULKY`.
    form: SerializedDag
    owners: list[str]
    has_task_limits: bool

    @classmethod
    def of(cls, dag: SerializedDag) -> "Outline":
        return cls(
            SerializedDag(
                tasks=[], **{name: getattr(dag, name) for name in SerializedDag.model_fields.keys() - BULKY}
            ),
            sorted({task.owner or DEFAULT_OWNER for task in dag.tasks}),
            any(task.max_active_in_dag or task.max_active_in_run for task in dag.tasks),
        )

    @property
    def display_name(self) -> str:
        return self.form.display_name or self.form.dag_id


def outlines(store: Store, versions: Iterable[Version]) -> dict[str, Outline]:
    """By the form's digest."""
    kept: dict[str, Outline] = store.runtime.cached("outlines", dict)
    if len(kept) > OUTLINES_KEPT:
        kept.clear()
    digests = {version.dag_hash for version in versions}

    def keep(stored: StoredDag) -> None:
        kept[stored.digest] = Outline.of(store.blobs.document(SerializedDag, stored.content))

    found = store.db.get_all(StoredDag, [stored_dag_key(each) for each in sorted(digests - kept.keys())])
    store.runtime.parallel([partial(keep, stored) for stored in found])
    return {each: kept.get(each) or Outline.of(store.dag(each)) for each in digests}


def publications(store: Store, versions: Iterable[tuple[str, Version]]) -> dict[Key, PublishedVersion]:
    """By `version_key`, for pairs of a DAG's id and one of its versions."""
    keys = sorted({version_key(dag_id, version.number) for dag_id, version in versions})
    return {each.key: each for each in store.db.get_all(PublishedVersion, keys)}


def read_version(store: Store, head: DagHead, number: int) -> PublishedVersion:
    is_possible = 1 <= number <= head.version.number
    found = store.db.get(PublishedVersion, version_key(head.dag_id, number)) if is_possible else None
    if found is None:
        raise NotFoundError(
            f"The DAG {head.dag_id!r} has no such version_number. Its latest is {head.version.number}."
        )
    return found


def source_text(store: Store, version: Version) -> str | None:
    """Without the secrets that can be recognised. None if the bundle holds no such file."""
    with zipfile.ZipFile(io.BytesIO(store.blobs.get(version.bundle))) as bundle:
        names, (archive, _, module) = bundle.namelist(), version.file.rpartition("/")
        if version.file in names:
            content = bundle.read(version.file)
        elif archive in names:
            content = zipped.modules_in(bundle.read(archive))[module]
        else:
            return None
    if is_document(version.file):
        return without_secrets(version.file, content)
    return masked(content.decode("utf-8-sig", errors="replace"))
