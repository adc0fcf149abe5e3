"""The migration report: what each DAG file needs, and which of that its target lacks."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import packages_distributions
from typing import Literal, NamedTuple, get_args

from stillair import names
from stillair.documents import Document
from stillair.engine.long_queues import LongQueues
from stillair.engine.long_tasks import Routing, how_to_add_a_long_queue
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.folders.queue_routes import Route, routed
from stillair.folders.reports import STAND_IN, FileReport, MigrationNeeds, Need, NeedKind, Problem
from stillair.folders.settings import DAGS_NAME
from stillair.installing.files import canonical
from stillair.limits import LAMBDA_SECONDS
from stillair.operations.filling import filled
from stillair.operations.publishing.checking import Checked
from stillair.operations.stack.pools import list_pools
from stillair.secrets.backends import AwsBackend
from stillair.secrets.entries import Kind, environment_name
from stillair.store.stack import Store

# A "blocked" file loads, and lacks something that it needs. In "review", something differs or may fail.
State = Literal["fails", "blocked", "review", "ready"]
KINDS: tuple[NeedKind, ...] = get_args(NeedKind)


class QueueFacts(NamedTuple):
    seconds: float = LAMBDA_SECONDS
    is_on_fargate: bool = False


@dataclass
class Target:
    """Where the DAGs are to run, as far as a stack or the settings show. None means "cannot tell"."""

    store: Store | None = None
    # The other fields come from the project's settings.
    queues: Mapping[str, QueueFacts] | None = None
    long_queues: LongQueues = field(default_factory=dict)
    routes: Sequence[Route] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    # The distributions that the workers will have, and whether that is all of them.
    libraries: Set[str] = frozenset()
    has_requirements: bool = False

    def __post_init__(self) -> None:
        self._has_entry = cache(self._find_entry)
        self._queue = cache(self._find_queue)
        self.routing = Routing(self.store.long_queues if self.store else self.long_queues)
        self._distributions = cache(packages_distributions)

    @cached_property
    def pools(self) -> dict[str, int | None] | None:
        return {pool.name: pool.slots for pool in list_pools(self.store)} if self.store else None

    def lacks_entry(self, kind: Kind, key: str) -> bool | None:
        """This machine's own environment does not count, since the workers will not have it."""
        if environment_name(kind, key) in self.environment:
            return False
        return not self._has_entry(kind, key) if self.store else None

    def lacks_queue(self, queue: str) -> bool | None:
        return self._queue(queue) is None if self.store or self.queues is not None else None

    def facts_of(self, queue: str) -> QueueFacts:
        return self._queue(queue) or QueueFacts()

    def lacks_fargate(self, queue: str) -> bool | None:
        if self.lacks_queue(queue) is not False:
            return None
        return not (self.facts_of(queue).is_on_fargate or queue in self.routing.long_queues)

    def lacks_library(self, name: str) -> bool | None:
        """`name` is a module or a provider that is installed on this machine."""
        # Most modules are named after their package, and finding the others' reads every package's files.
        if canonical(name) in self.libraries:
            return False
        owners = self._distributions().get(name.partition(".")[0], [name])
        if self.libraries & set(map(canonical, owners)):
            return False
        return True if self.has_requirements else None

    def _find_entry(self, kind: Kind, key: str) -> bool:
        assert self.store
        runtime = self.store.runtime
        return AwsBackend(runtime.settings.secrets_prefix, runtime.client).find(kind, key) is not None

    def _find_queue(self, queue: str) -> QueueFacts | None:
        if not self.store:
            return (self.queues or {}).get(queue)
        if not re.fullmatch(names.TASK_QUEUE_PATTERN, queue):
            return None
        tags = self.store.queues.tags(names.task_queue(queue))
        if tags is None:
            return None
        return QueueFacts(float(tags.get(names.TIMEOUT_TAG, LAMBDA_SECONDS)), names.FARGATE_TAG in tags)


class Use(Document):
    file: str
    line: int | None
    dag_id: str | None
    task_id: str | None


class Finding(Document):
    """One thing that a file needs, however many times it uses it."""

    kind: NeedKind
    name: str
    state: Literal["missing", "present", "unchecked"]
    is_optional: bool
    detail: str | None
    uses: list[Use]

    @property
    def is_wanting(self) -> bool:
        return self.state == "missing" and not self.is_optional

    @property
    def blocks(self) -> bool:
        """A timeout does not say how long a task takes, nor an import that anything is called."""
        is_only_imported = self.kind == "cannot_run" and not any(use.task_id for use in self.uses)
        return self.is_wanting and self.kind != "fargate" and not is_only_imported


class FileReadiness(Document):
    file: str
    state: State
    dag_ids: list[str]
    errors: list[Problem]
    warnings: list[Problem]
    needs: list[Finding]


class SharedNeed(Document):
    kind: NeedKind
    name: str
    state: str
    is_optional: bool
    detail: str | None
    files: list[str]


class Readiness(Document):
    files: list[FileReadiness]
    # Within each kind, the needs of the most files come first.
    needs: list[SharedNeed]
    summary: dict[str, int]


def assess(checked: Checked, target: Target) -> Readiness:
    errors = checked.errors
    files = [
        _assess_file(checked, target, checked.needs_reports.get(name) or FileReport(file=name), errors)
        for name in sorted({*checked.needs_reports, *(problem.file for problem in errors)})
    ]
    # What a helper module needs is told of the DAG files that import it.
    files = [file for file in files if file.dag_ids or file.errors or file.warnings]
    states = Counter(file.state for file in files)
    summary = {
        "files": len(files),
        **{state: states[state] for state in get_args(State)},
        "dags": len(checked.dags),
        "tasks": sum(len(dag.serialized.tasks) for dag in checked.dags),
    }
    return Readiness(files=files, needs=_shared(files), summary=summary)


def _assess_file(
    checked: Checked, target: Target, report: FileReport, errors: list[Problem]
) -> FileReadiness:
    migration = report.migration or MigrationNeeds()
    needs = [_judged(need, checked, target) for need in migration.needs]
    for dag in report.dags:
        needs += _needs_of_tasks(routed(dag.serialized, target.routes), migration, target)
    findings = _merged(needs, report.file)
    own_errors = [problem for problem in errors if problem.file == report.file]
    state: State = "ready"
    if own_errors:
        state = "fails"
    elif (
        checked.folder.options.errors
        or any(each.blocks for each in findings)
        or any(each.blocks for each in report.warnings)
    ):
        state = "blocked"
    elif report.warnings or any(finding.is_wanting for finding in findings):
        state = "review"
    return FileReadiness(
        file=report.file,
        state=state,
        dag_ids=[dag.serialized.dag_id for dag in report.dags],
        errors=own_errors,
        warnings=report.warnings,
        needs=findings,
    )


def _judged(need: Need, checked: Checked, target: Target) -> Need:
    verdict: dict[str, object] = {}
    if need.kind in ("variable", "connection"):
        is_missing = target.lacks_entry(need.kind, need.name)
        if is_missing and (backends := checked.folder.options.options.secrets_backends):
            verdict = {"is_missing": None, "detail": f"The secrets backend {backends[0][0]} may have it."}
        else:
            verdict = {"is_missing": is_missing}
    elif need.kind == "package" and not need.is_missing:
        is_missing = target.lacks_library(need.name)
        detail = "The package is installed here, but the requirements do not bring it."
        verdict = {"is_missing": is_missing, "detail": detail if is_missing else None}
    elif need.kind == "package":
        root, top = checked.folder.root, need.name.partition(".")[0]
        nearby = (folder / name for folder in root.parents[:1] for name in (top, f"{top}.py"))
        if top != DAGS_NAME and (found := next((path for path in nearby if path.exists()), None)):
            verdict = {"kind": "folder", "name": found.name}
    return need.model_copy(update=verdict)


def _needs_of_tasks(dag: SerializedDag, migration: MigrationNeeds, target: Target) -> Iterator[Need]:
    holding = set(migration.holding_tasks.get(dag.dag_id, ()))
    for task in (placed for each in dag.tasks for placed in each.placings):
        needs = []
        if task.pool != names.DEFAULT_POOL:
            needs.append(_pool(task, target))
        if task.queue != names.DEFAULT_TASK_QUEUE:
            needs.append(Need(kind="queue", name=task.queue, is_missing=target.lacks_queue(task.queue)))
        if not task.is_empty and not task.frees_worker:
            needs += _fargate(dag, task, task.task_id in holding, target)
        if task.runs_container:
            needs.append(_for_containers(task.queue, target))
        for need in needs:
            need.dag_id, need.task_id = dag.dag_id, task.task_id
            if STAND_IN not in need.name:
                yield need


def _pool(task: SerializedTask, target: Target) -> Need:
    need = Need(kind="pool", name=task.pool)
    if target.pools is not None:
        slots = target.pools.get(task.pool)
        need.is_missing = task.pool not in target.pools
        # A pool of no slots is closed for now, not too small.
        if 0 < (slots or 0) < task.pool_slots:
            need.is_missing = True
            need.detail = f"A task takes {task.pool_slots} slots, and the pool has {slots}."
    return need


def _fargate(dag: SerializedDag, task: SerializedTask, waits: bool, target: Target) -> list[Need]:
    queue = target.routing.queue_of(task)
    timeout, (limit, is_on_fargate) = task.timeout_seconds, target.facts_of(queue)
    on_queue = f"the queue {queue!r} stops a task at {_span(limit)}"
    if timeout and timeout > min(LAMBDA_SECONDS, target.facts_of(task.queue).seconds):
        detail = f"The task's execution_timeout is {_span(timeout)}, and {on_queue}."
        is_missing = timeout > limit
    elif waits and not timeout:
        detail = f"The task waits for its job with no timeout, and {on_queue}. Give it an execution_timeout."
        is_missing = not is_on_fargate
    else:
        return []
    return [Need(kind="fargate", name=f"{dag.dag_id}.{task.task_id}", detail=detail, is_missing=is_missing)]


def _for_containers(queue: str, target: Target) -> Need:
    need = Need(kind="queue", name=f"for the container tasks of {queue}")
    if is_missing := target.lacks_fargate(queue):
        need.detail = f"A container task runs on Fargate, so {how_to_add_a_long_queue(queue)}."
    need.is_missing = is_missing
    return need


def _span(seconds: float) -> str:
    return f"{seconds / 3600:.3g} h" if seconds >= 3600 else f"{seconds / 60:.3g} min"


def _merged(needs: list[Need], file: str) -> list[Finding]:
    groups: dict[tuple[int, str], list[Need]] = {}
    for need in needs:
        groups.setdefault((KINDS.index(need.kind), need.name), []).append(need)
    return [_finding(group, file) for _, group in sorted(groups.items())]


def _finding(group: list[Need], file: str) -> Finding:
    worst = max(group, key=lambda need: (bool(need.is_missing), bool(need.detail)))
    places = dict.fromkeys((need.file or file, need.line, need.dag_id, need.task_id) for need in group)
    return filled(
        Finding,
        worst,
        state="unchecked" if worst.is_missing is None else "missing" if worst.is_missing else "present",
        is_optional=all(need.is_optional for need in group),
        uses=[Use(file=name, line=line, dag_id=dag, task_id=task) for name, line, dag, task in places],
    )


def _shared(files: list[FileReadiness]) -> list[SharedNeed]:
    shared: dict[tuple[str, str, str], SharedNeed] = {}
    for file in files:
        for finding in file.needs:
            first = filled(SharedNeed, finding, files=[])
            need = shared.setdefault((finding.kind, finding.name, finding.state), first)
            need.is_optional &= finding.is_optional
            need.files.append(file.file)
    return sorted(shared.values(), key=lambda need: (KINDS.index(need.kind), -len(need.files), need.name))
