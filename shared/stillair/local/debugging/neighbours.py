"""A DAG folder of which a test loads and publishes only what it comes to need, as most need one DAG."""

import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from stillair.events.assets import AssetSelector
from stillair.folders import bundles
from stillair.folders.reports import FileReport
from stillair.operations.publishing.checking import Checked, check_copy
from stillair.operations.publishing.folders import read_folder
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.loader import Loader
from stillair.records.assets import AssetDirectory
from stillair.runtime import Runtime
from stillair.store.stack import Store


class Neighbours:
    # Whoever publishes the first DAG says here how to publish more. It is also given a new source's name,
    # since a second publication from one source would retire the DAGs of the first.
    publish: Callable[[Checked, str], None]

    def __init__(self, runtime: Runtime, path: Path, layout: Layout) -> None:
        self._runtime, self._environment = runtime, layout.environment
        folder = read_folder(path, layout)
        folder.options.raise_errors()
        self.unloaded = Checked(folder, bundles.pack(folder.files), is_partial=True)
        # The DAGs that are published, or that the folder turned out not to have.
        self.seen: set[str] = set()
        self._labels: set[str] = set()
        self._one_thread = threading.Lock()

    def load(self, dag_id: str) -> Checked:
        """Returns this DAG alone or, if no file gives it, all that the folder has."""
        folder, wanted = self.unloaded.folder, dag_id.encode()
        naming = {file for file in folder.dag_files if wanted in folder.content_of(file)}
        # Only the Python files show whether a document is a DAG file, or is left to one of them.
        is_plain = not any(wanted in folder.content_of(file) for file in folder.documents)
        checked = self._check(naming) if naming and is_plain else None
        if checked is None or dag_id not in checked.definitions:
            checked = self._whole
        self.seen.add(dag_id)
        return _only(checked, [dag_id]) if dag_id in checked.definitions else checked

    def need_dag(self, dag_id: str) -> None:
        with self._one_thread:
            if dag_id in self.seen:
                return
            checked = self.load(dag_id)
            if dag_id in checked.definitions:
                self.publish(checked, f"test of {dag_id}")
            else:
                # One of these may be why the task is about to hear that there is no such DAG.
                for error in checked.errors:
                    print(f"error: {error}", file=sys.stderr)

    def need_asset(self, selector: AssetSelector) -> None:
        """Any of the folder's DAGs may define an asset that a task knows only by its name or its URI."""
        if selector.asset or selector.alias or (label := selector.label) in self._labels:
            return
        with self._one_thread:
            self._labels.add(label)
            found = AssetDirectory(Store(self._runtime)).find(selector)
            # A DAG that only refers to an asset gives it one label for both.
            if found and found.name != found.uri:
                return
            others = [
                dag.dag_id
                for dag in self._whole.dags
                if dag.dag_id not in self.seen and _may_name(dag.serialized.to_json(), label)
            ]
            if others:
                self.seen.update(others)
                self.publish(_only(self._whole, others), f"test of {others[0]}")

    @cached_property
    def _whole(self) -> Checked:
        return self._check(None)

    def _check(self, files: set[str] | None) -> Checked:
        folder, bundle = replace(self.unloaded.folder), self.unloaded.bundle
        if files is not None:
            folder.documents = {}
        with self.unloaded.unpacked() as copy, Loader(self._runtime, copy, True, self._environment) as loader:

            def parse(offered: Sequence[str], **options: Any) -> list[FileReport]:
                return loader.parse([each for each in offered if files is None or each in files], **options)

            return check_copy(folder, bundle, copy, parse)


def _only(checked: Checked, dag_ids: list[str]) -> Checked:
    return replace(
        checked,
        definitions={dag_id: list(checked.definitions[dag_id]) for dag_id in dag_ids},
        warnings=[each for each in checked.warnings if each.dag_id in (None, *dag_ids)],
        is_partial=True,
    )


def _may_name(serialized: str, label: str) -> bool:
    """JSON escapes some characters, and a URI is stored in a normal form, so only a plain name is sought."""
    return not (label.isascii() and label.replace("_", "").replace("-", "").isalnum()) or label in serialized
