"""The stored form of a DAG: all that the scheduler knows of it, as JSON, with no user code."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import JsonValue

from stillair import partitions
from stillair.documents import Document, Instant, JsonObject, digest
from stillair.engine.states import TriggerRule
from stillair.engine.watchers import SerializedTriggerWatcher
from stillair.events.assets import AssetSelector, Condition
from stillair.events.s3_patterns import SerializedS3Watcher
from stillair.names import DEFAULT_POOL, DEFAULT_TASK_QUEUE
from stillair.partitions import PartitionMapper


class RetryPolicy(Document):
    retries: int = 0
    delay_seconds: float = 300
    # Each delay is this many times the one before; 0 keeps it constant.
    backoff: float = 0
    max_delay_seconds: float | None = None
    # Unlike that, this bounds only a delay that backs off.
    max_backoff_seconds: float = 24 * 3600


class Length(Document):
    """How many times a mapped task expands: a `count`, the length of a task's result, or a mix of `parts`."""

    operator: Literal["literal", "result", "product", "shortest", "longest", "sum"]
    count: int = 0
    task_id: str | None = None
    parts: list["Length"] = []

    def sources(self) -> set[str]:
        return (
            {self.task_id} if self.task_id else {source for part in self.parts for source in part.sources()}
        )

    def given(self, lengths: Mapping[str, int]) -> int:
        if self.task_id:
            return lengths[self.task_id]
        counts = [part.given(lengths) for part in self.parts]
        match self.operator:
            case "product":
                return math.prod(counts)
            case "shortest":
                return min(counts)
            case "longest":
                return max(counts)
        return self.count + sum(counts)


class Expansion(Document):
    # The mapped group's id, or None for a task that is mapped by itself. Within a group, each
    # instance follows its upstreams' instances of the same index.
    group: str | None = None
    length: Length


class TaskEmail(Document):
    to: list[str]
    # Of "failure" and "retry".
    on: list[str]


Check = Literal["is_given", "is_true", "is", "equals", "starts_with", "ends_with", "contains"]


class RunTest(Document):
    subject: Literal["run_type", "run_id", "conf"]
    # In the conf. None for the subject as a whole.
    key: str | None = None
    check: Check
    value: JsonValue = None

    @cached_property
    def name(self) -> str:
        return digest(self.to_json(), length=12)

    def passes(self, subject: Any) -> bool:
        if self.key is not None and self.key not in subject:
            return False
        found, value = subject if self.key is None else subject[self.key], self.value
        is_text = isinstance(found, str) and isinstance(value, str)
        match self.check:
            case "is_given":
                return True
            case "is_true":
                return bool(found)
            case "is":
                return found is value
            case "equals":
                return bool(found == value)
            case "starts_with":
                return is_text and found.startswith(value)
            case "ends_with":
                return is_text and found.endswith(value)
        return (is_text or isinstance(found, list | dict)) and value in found


class LaterTries(Document):
    """Where a cluster policy puts a task's tries from this one on. None leaves the task's own."""

    first: int
    queue: str | None = None
    pool: str | None = None
    pool_slots: int | None = None
    priority: int | None = None


class RunPlacing(Document):
    """Where a cluster policy puts a task's tries in the runs that pass these tests."""

    tests: list[RunTest]
    tries: list[LaterTries] = []


class SerializedMarker(Document):
    """An `ExternalTaskMarker`'s task in another DAG. Each of the three texts may be a template."""

    dag_id: str
    task_id: str
    # None for that of the marker's own run.
    logical_date: str | None = None
    recursion_depth: int = 10


class SerializedTask(Document):
    task_id: str
    operator: str
    upstream: list[str] = []
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    queue: str = DEFAULT_TASK_QUEUE
    retry: RetryPolicy = RetryPolicy()
    timeout_seconds: float | None = None
    # It has no body and no outlets, so the scheduler finishes it without a worker.
    is_empty: bool = False
    inlets: list[AssetSelector] = []
    outlets: list[AssetSelector] = []
    expansion: Expansion | None = None

    is_setup: bool = False
    is_teardown: bool = False
    # A teardown's `on_failure_fail_dagrun`.
    fails_run: bool = False
    # Setups that are not direct upstreams, and must succeed whatever the trigger rule.
    required_setups: list[str] = []
    # The setups and teardowns that are cleared when this task is.
    cleared_with: list[str] = []

    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    # `priority_weight` with `weight_rule` applied.
    priority: int = 1
    # Where that varies: by tries made, then by map index. The last of a list stands for those after it.
    weights: list[list[int]] = []
    # `max_active_tis_per_dag` and `max_active_tis_per_dagrun`.
    max_active_in_dag: int | None = None
    max_active_in_run: int | None = None
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    # With `depends_on_past`: `ignore_first_depends_on_past=False`; `wait_for_past_depends_before_skipping`.
    needs_first_past: bool = False
    skip_waits_for_past: bool = False
    # Those that it has of its own, and not from its DAG.
    start_date: Instant | None = None
    end_date: Instant | None = None
    # As in Airflow 2, where every run has a logical date: a run that lacks one goes by its `run_after`.
    dates_bound_every_run: bool = False
    marker: SerializedMarker | None = None
    # Of "failure" and "retry", those that it has: a worker runs them if the task's own process cannot.
    callbacks: list[str] = []
    email: TaskEmail | None = None
    # By the name of each of its operator's extra links, the key of the XCom that holds the address.
    extra_links: dict[str, str] = {}
    # The DAG that it triggers or waits for, which may be a template.
    linked_dag: str | None = None
    # Only for people to read. None for Airflow's defaults.
    owner: str | None = None
    display_name: str | None = None
    # In order.
    later_tries: list[LaterTries] = []
    # The first that fits a run takes the place of `later_tries` there.
    by_run: list[RunPlacing] = []

    def in_run(self, passes: Callable[[RunTest], bool]) -> "SerializedTask":
        for each in self.by_run:
            if all(map(passes, each.tests)):
                return self.model_copy(update={"later_tries": each.tries, "by_run": []})
        return self

    def for_try(self, number: int) -> "SerializedTask":
        later = next((each for each in reversed(self.later_tries) if each.first <= number), None)
        return self._placed(later) if later else self

    def _placed(self, later: LaterTries) -> "SerializedTask":
        return self.model_copy(update=later.model_dump(exclude={"first"}, exclude_none=True))

    @property
    def placings(self) -> list["SerializedTask"]:
        """Itself, and as it is for each of its later tries and each kind of run."""
        by_run = (each for placing in self.by_run for each in placing.tries)
        return [self, *map(self._placed, (*self.later_tries, *by_run))]

    def priority_of(self, tries_made: int, map_index: int) -> int:
        if not self.weights:
            return self.priority
        by_index = self.weights[min(tries_made, len(self.weights) - 1)]
        return by_index[min(max(map_index, 0), len(by_index) - 1)]


class MapperChoice(Document):
    """One entry of `partition_mapper_config`."""

    selector: AssetSelector
    mapper: JsonObject


class AssetSchedule(Document):
    condition: Condition
    # Set on partitioned consumers only. Mappers are in the form that `stillair.partitions` writes.
    default_mapper: JsonObject | None = None
    mappers: list[MapperChoice] = []

    @property
    def is_partitioned(self) -> bool:
        return self.default_mapper is not None

    def mapper_for(self, name: str, uri: str) -> JsonObject | None:
        """A choice that names the asset wins over one that gives its URI."""
        for choice in self.mappers:
            if name == (choice.selector.asset.name if choice.selector.asset else choice.selector.name):
                return choice.mapper
        for choice in self.mappers:
            if uri == (choice.selector.asset.uri if choice.selector.asset else choice.selector.uri):
                return choice.mapper
        return self.default_mapper

    def built_in_mapper(self, name: str, uri: str) -> PartitionMapper | None:
        """None if the asset has no mapper, or one that holds user code, which only a worker may run."""
        if (name, uri) not in self._built:
            mapper = self.mapper_for(name, uri)
            is_ours = mapper is not None and not partitions.holds_user_code(mapper)
            self._built[name, uri] = partitions.from_serialized(mapper) if mapper and is_ours else None
        return self._built[name, uri]

    @cached_property
    def _built(self) -> dict[tuple[str, str], PartitionMapper | None]:
        return {}


class SerializedParam(Document):
    # Absent when the parameter has no default, which is not the same as a default of null.
    default: JsonObject | None = None
    json_schema: JsonObject = {}
    description: str | None = None


class SerializedDeadline(Document):
    """A run should have succeeded by `seconds` after its reference."""

    reference: Literal["logical_date", "queued_at", "fixed", "average_runtime"]
    seconds: float = 0
    # The "fixed" time.
    at: Instant | None = None
    # How many successful runs the average takes, and how many it needs.
    max_runs: int = 0
    min_runs: int = 0
    name: str | None = None
    has_callback: bool = False


class SerializedPartitionDeadline(Document):
    """A partition may wait for `seconds` after its period."""

    seconds: float
    action: Literal["alert", "run", "give_up"] = "alert"


class SerializedDag(Document):
    dag_id: str
    # In topological order.
    tasks: list[SerializedTask]
    description: str | None = None
    tags: list[str] = []
    # In the form that `stillair.schedules` writes. None: the clock starts no runs.
    timetable: JsonObject | None = None
    assets: AssetSchedule | None = None
    # Of the assets in its schedule, inlets and outlets.
    watchers: list[SerializedS3Watcher] = []
    trigger_watchers: list[SerializedTriggerWatcher] = []
    # The DAG's tasks choose partition keys themselves (`PartitionedAtRuntime`).
    partitioned_at_runtime: bool = False
    start_date: Instant | None = None
    end_date: Instant | None = None
    catchup: bool = False
    max_active_runs: int = 16
    max_active_tasks: int = 16
    # Tasks at once across all of the DAG's runs.
    concurrency: int | None = None
    # `dagrun_timeout`.
    timeout_seconds: float | None = None
    fail_fast: bool = False
    # `max_consecutive_failed_dag_runs`. 0 never pauses it.
    max_consecutive_failures: int = 0
    # None allows all.
    allowed_run_types: list[str] | None = None
    # Of "success" and "failure", those that it has.
    callbacks: list[str] = []
    # Of the listeners' hooks about runs, those that the team has.
    listeners: list[str] = []
    deadlines: list[SerializedDeadline] = []
    # These two are kept out of `assets`, a change of which has the waiting events admitted again.
    partition_deadline: SerializedPartitionDeadline | None = None
    # The quiet period after which a stale partition runs again unasked.
    refresh_seconds: float | None = None
    # An IANA name, or an offset such as "+05:30".
    timezone: str = "UTC"
    # The tasks of each task group, nested groups' included.
    groups: dict[str, list[str]] = {}
    is_paused_upon_creation: bool | None = None
    # The option core.dags_are_paused_at_creation. Kept apart, since `dev` heeds only the DAG's False.
    is_paused_by_option: bool | None = None
    # The queue of the tasks that name none, which routes may move.
    default_queue: str = DEFAULT_TASK_QUEUE
    # A default is stored as {"value": ...}.
    params: dict[str, SerializedParam] = {}
    # Only for people to read.
    display_name: str | None = None
    doc_md: str | None = None
    renders_native_objects: bool = False

    @cached_property
    def task_positions(self) -> dict[str, int]:
        return {task.task_id: position for position, task in enumerate(self.tasks)}

    def task(self, task_id: str) -> SerializedTask:
        return self.tasks[self.task_positions[task_id]]
