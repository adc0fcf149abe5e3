"""Loading a folder's DAGs from the very bundle that workers would get, and finding their first runs."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path

from stillair import schedules
from stillair.documents import digest
from stillair.engine.planning import bounds_of
from stillair.engine.serialized import SerializedDag
from stillair.errors import NotFoundError
from stillair.folders import bundles
from stillair.folders.queue_routes import Route, routed
from stillair.folders.reports import FileReport, Problem
from stillair.folders.settings import DAGS_NAME
from stillair.operations.publishing.folders import Folder, read_folder
from stillair.operations.publishing.layout import Layout
from stillair.operations.publishing.loader import Loader
from stillair.operations.wording import suggestion
from stillair.runtime import Runtime
from stillair.schedules import PlannedRun
from stillair.sdk.loading.discovery import leave_to_factories
from stillair.worker.parsing import parse_files

Parser = Callable[..., list[FileReport]]

OWN_CLOCK = "The DAG's timetable is your own code, which reads the real clock whatever --now says."


@dataclass(frozen=True)
class FoundDag:
    serialized: SerializedDag
    file: str
    line: int | None

    @property
    def dag_id(self) -> str:
        return self.serialized.dag_id

    @cached_property
    def dag_hash(self) -> str:
        return digest(self.serialized.to_json())

    def problem(self, message: str) -> Problem:
        return Problem(file=self.file, line=self.line, message=message, dag_id=self.dag_id)


@dataclass
class Checked:
    folder: Folder
    bundle: bytes
    # Each id's definitions, in order of file. More than one is an error.
    definitions: dict[str, list[FoundDag]] = field(default_factory=dict)
    load_errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    # With `finds_needs`, each file's report that got furthest in finding what the file needs.
    needs_reports: dict[str, FileReport] = field(default_factory=dict)
    # The files that read a variable or a connection as they load, with a digest of what they got.
    readers: dict[str, str | None] = field(default_factory=dict)
    routes: list[Route] = field(default_factory=list)
    # Some of the folder's DAGs have been left out.
    is_partial: bool = False

    @property
    def dags(self) -> list[FoundDag]:
        return [self.definitions[dag_id][0] for dag_id in sorted(self.definitions)]

    @property
    def errors(self) -> list[Problem]:
        repeats = [
            repeat.problem(
                f"The DAG id {dag_id!r} is also used in {first.file}, line {first.line}. Rename one."
            )
            for dag_id, (first, *others) in self.definitions.items()
            for repeat in others
        ]
        return sorted([*self.load_errors, *repeats], key=lambda problem: (problem.file, problem.line or 0))

    def unpacked(self) -> AbstractContextManager[Path]:
        """Give a temporary copy of the DAG folder, as a worker would have it."""
        return _unpacked(self.bundle)

    def prefer(self, dag_id: str, file: str) -> None:
        """Of several files that define one id, let this one count."""
        self.definitions.get(dag_id, []).sort(key=lambda found: found.file != file)

    def route(self, routes: Sequence[Route]) -> None:
        self.routes = list(routes)
        for found in self.definitions.values() if routes else ():
            found[:] = [replace(dag, serialized=routed(dag.serialized, routes)) for dag in found]

    def keep_only(self, dag_ids: Collection[str]) -> None:
        self.is_partial = True
        for dag_id in dag_ids:
            if dag_id not in self.definitions and not self.load_errors:
                raise NotFoundError(f"No DAG is called {dag_id!r}.{suggestion(dag_id, self.definitions)}")
        if all(dag_id in self.definitions for dag_id in dag_ids):
            self.load_errors = []
        self.definitions = {dag_id: found for dag_id, found in self.definitions.items() if dag_id in dag_ids}
        self.warnings = [warning for warning in self.warnings if warning.dag_id in (None, *dag_ids)]


def check(
    runtime: Runtime,
    path: Path,
    has_stack: bool = True,
    layout: Layout | None = None,
    finds_needs: bool = False,
) -> Checked:
    """With no stack, files that read variables or connections as they load find only the environment's."""
    layout = layout or Layout()
    folder = read_folder(path, layout)
    # The migration report goes on despite wrong options, since it runs and publishes nothing.
    if not finds_needs:
        folder.options.raise_errors()
    bundle = bundles.pack(folder.files)
    with _unpacked(bundle) as copy, Loader(runtime, copy, has_stack, layout.environment) as loader:
        return check_copy(folder, bundle, copy, loader.parse, finds_needs)


def check_copy(
    folder: Folder, bundle: bytes, copy: Path, parse: Parser, finds_needs: bool = False
) -> Checked:
    """`parse` loads files from the `copy`, which holds the folder as a worker would have it."""
    checked = Checked(folder, bundle, {}, [*folder.options.errors, *folder.unreadable], list(folder.warnings))
    reports = _load(checked, partial(parse, probe="load" if finds_needs else None))
    if finds_needs:
        checked.needs_reports = _find_more_needs(parse, reports)
    for report in (*reports, *checked.needs_reports.values()):
        for problem in (*report.errors, *report.warnings):
            problem.message = _in_the_repository(problem.message, str(copy.parent), folder)
    checked.readers = {report.file: report.answers for report in reports if report.reads_stack}
    # Each file's report has the plugins' warnings.
    checked.warnings += {each.to_json(): each for report in reports for each in report.warnings}.values()
    for report in reports:
        checked.load_errors += report.errors
        for dag in report.dags:
            found = FoundDag(dag.serialized, report.file, dag.line)
            checked.definitions.setdefault(dag.serialized.dag_id, []).append(found)
    return checked


@contextmanager
def _unpacked(bundle: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stillair-check-") as scratch:
        bundles.unpack(bundle, root := Path(scratch, DAGS_NAME))
        yield root


def _in_the_repository(message: str, scratch: str, folder: Folder) -> str:
    """Put the user's own paths in the message, with advice for any that exists and was not bundled."""
    bundled = {DAGS_NAME, *(Path(place).name for place in folder.companions)}
    for name in sorted(set(re.findall(rf"{re.escape(scratch)}/([\w.-]+)", message)) - bundled):
        if (folder.root.parent / name).exists():
            message += f" Add {name!r} to `beside` under [dags] in stillair.toml, so that it is published."
    message = message.replace(os.path.join(scratch, DAGS_NAME), str(folder.root))
    return message.replace(scratch, str(folder.root.parent))


def _load(checked: Checked, parse: Parser) -> list[FileReport]:
    """Load the Python files first, since one of them may itself make the DAGs of the YAML files."""
    folder = checked.folder
    first = [file for file in folder.dag_files if file not in folder.documents]
    reports = parse(first, watched=list(folder.documents))
    kept, warnings = leave_to_factories(
        folder.documents, folder.contents, {each.file: each for each in reports}
    )
    checked.warnings += warnings
    folder.misshapen = {each.file for each in warnings if folder.documents[each.file] == "near"}
    folder.documents = dict.fromkeys(kept, "dag")
    return sorted([*reports, *parse(sorted(kept))], key=lambda report: report.file)


def _find_more_needs(parse: Parser, reports: list[FileReport]) -> dict[str, FileReport]:
    """A file that stopped for want of a value is loaded again, and one that hung or crashed is only read."""
    best = {report.file: report for report in reports}
    wanting = [report.file for report in reports if report.migration and report.migration.lacks_a_value]
    best |= {report.file: report for report in parse(wanting, probe="stand_in") if report.migration}
    ended = [report.file for report in reports if not report.migration]
    return best | {report.file: report for report in parse(ended, probe="source")}


def next_runs(
    runtime: Runtime, checked: Checked, layout: Layout, now: datetime | None, count: int
) -> dict[str, list[PlannedRun]]:
    """Find each DAG's first runs, with no stack. A custom timetable's errors are added to `checked`."""
    own = [dag for dag in checked.dags if schedules.is_own_timetable(dag.serialized.timetable)]
    asked = _ask_own(runtime, checked, layout, own, count) if own else {}
    checked.warnings += [dag.problem(OWN_CLOCK) for dag in own if now and not dag.serialized.catchup]
    at = now or runtime.now()
    return {
        dag.dag_id: schedules.upcoming(schedules.from_serialized(dag.timetable), bounds_of(dag), at, count)
        if dag.timetable and not schedules.is_own_timetable(dag.timetable)
        else asked.get(dag.dag_id, [])
        for dag in (each.serialized for each in checked.dags)
    }


def past_runs(
    runtime: Runtime, checked: Checked, layout: Layout, now: datetime, count: int
) -> tuple[dict[str, list[PlannedRun]], list[str]]:
    """Return each DAG's runs that are due already, and the DAGs that catch up but whose timetable failed."""
    # The timetables' errors go to a copy, since the stack reports them again when it runs.
    copy = replace(checked, load_errors=[], warnings=[])
    planned = next_runs(runtime, copy, layout, now, count)
    past = {dag_id: [run for run in runs if run.run_after <= now] for dag_id, runs in planned.items()}
    failed = {error.file for error in copy.load_errors}
    return past, [dag.dag_id for dag in checked.dags if dag.serialized.catchup and dag.file in failed]


def _ask_own(
    runtime: Runtime, checked: Checked, layout: Layout, dags: list[FoundDag], count: int
) -> dict[str, list[PlannedRun]]:
    with checked.unpacked() as root:
        files = sorted({dag.file for dag in dags})
        reports = parse_files(runtime, root, files, False, environment=layout.environment, upcoming=count)
    # A DAG that does not load has been reported already.
    about = {None, *(dag.dag_id for dag in dags)}
    checked.load_errors += [each for report in reports for each in report.errors if each.dag_id in about]
    return {dag.serialized.dag_id: dag.upcoming for report in reports for dag in report.dags}
