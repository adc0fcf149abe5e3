"""A DAG's published versions, and the file that each was made from."""

import io
import zipfile
from collections.abc import Iterable

from stillair.errors import NotFoundError
from stillair.folders import zipped
from stillair.records.dags import DagHead, PublishedVersion, Version, version_key
from stillair.records.keys import Kind
from stillair.secrets.masking import masked
from stillair.store.stack import Store
from stillair.yaml_reader import is_document
from stillair.yaml_reader.hiding import without_secrets


def publications(
    store: Store, versions: Iterable[tuple[str, Version]]
) -> dict[tuple[str, int], PublishedVersion]:
    """By DAG id and version number, for pairs of a DAG's id and one of its versions."""
    keys = sorted({version_key(dag_id, version.number) for dag_id, version in versions})
    return {(each.dag_id, each.version.number): each for each in store.db.get_all(PublishedVersion, keys)}


def latest_versions(store: Store, dag_id: str, most: int) -> list[PublishedVersion]:
    items = store.db.items(Kind.VERSION, dag_id, ascending=False, limit=most)
    return list(map(PublishedVersion.from_item, items))


def read_version(store: Store, head: DagHead, number: int) -> PublishedVersion:
    is_possible = 1 <= number <= head.version.number
    found = store.db.get(PublishedVersion, version_key(head.dag_id, number)) if is_possible else None
    if found is None:
        raise NotFoundError(
            f"The DAG {head.dag_id!r} has no such version_number. The latest is {head.version.number}."
        )
    return found


def source_text(store: Store, version: Version) -> str | None:
    """The file with recognisable secrets masked, or None if the bundle holds no such file."""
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
