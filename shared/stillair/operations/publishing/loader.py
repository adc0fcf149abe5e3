"""Loading many DAG files, in forks of one process that has done beforehand what each of them would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from stillair.folders.reports import FileReport
from stillair.operations.publishing.forking import Forker
from stillair.runtime import Runtime
from stillair.worker.parsing import Parse, parse_each, prepare_to_parse
from stillair.worker.processes import ProcessSetup

# Preparing costs about as much as it saves for this many files.
FEWEST_FILES = 6


class Loader:
    """Each file still has a process of its own, and the prepared process never runs users' code."""

    def __init__(
        self,
        runtime: Runtime,
        root: Path,
        has_stack: bool,
        environment: Mapping[str, str],
        fewest_files: int = FEWEST_FILES,
    ) -> None:
        self._runtime, self._fewest_files = runtime, fewest_files
        self._parse = Parse(root, ProcessSetup.of(runtime, has_stack), dict(environment))
        self._forker: Forker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def parse(self, files: Sequence[str], **options: Any) -> list[FileReport]:
        """The options are the fields of `Parse`."""
        parse = replace(self._parse, **options)
        if self._forker is None and len(files) >= self._fewest_files:
            self._forker = Forker(self._runtime, partial(_prepare, parse))
        try:
            return parse_each(
                self._forker or self._runtime, replace(parse, is_prepared=bool(self._forker)), files
            )
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """The next parse, if there is one, prepares afresh."""
        if self._forker:
            self._forker.close()
        self._forker = None


def _prepare(parse: Parse) -> None:
    # Imported late, since only the prepared process needs it.
    from stillair.operations.publishing.preparing import prepare

    prepare_to_parse(parse.setup, parse.environment)
    prepare(parse.root, finds_needs=parse.probe is not None, traces=bool(parse.traced))
