"""`DAG` and `@dag`."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, Self, Unpack, overload

import jinja2
import pendulum

from stillair.engine.tries import RETURN_VALUE
from stillair.errors import DefinitionError, StillairError
from stillair.schedules import Timetable
from stillair.sdk import airflow2
from stillair.sdk.aliases import alias_of, is_set
from stillair.sdk.assets.schedules import Schedule, timetable_of
from stillair.sdk.authoring import scope
from stillair.sdk.authoring.arguments import DAG_ARGUMENTS
from stillair.sdk.authoring.graph import check_cycle, in_order, subset_of
from stillair.sdk.authoring.groups import TaskGroup
from stillair.sdk.authoring.mixins import Copyable
from stillair.sdk.authoring.old_dag import OldDagMethods
from stillair.sdk.authoring.params import DagParam, ParamsDict
from stillair.sdk.authoring.setup_teardown import check_setups_before
from stillair.sdk.authoring.values import (
    NOTSET,
    Unset,
    as_list,
    as_time,
    as_utc_time,
    checked_callbacks,
    checked_count,
    checked_id,
    checked_limit,
    optional_duration,
)
from stillair.sdk.authoring.xcom_arg import XComArg
from stillair.sdk.exceptions import AirflowTimetableInvalid, DuplicateTaskIdFound, TaskNotFound
from stillair.sdk.execution.logs import Logs
from stillair.sdk.loading import folder
from stillair.sdk.scheduling.run_arguments import check_fail_fast, checked_run_types
from stillair.sdk.templating.templates import environment_for

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator, Callbacks
    from stillair.sdk.scheduling.deadlines import DeadlineAlert
    from stillair.sdk.typed import keywords

P = ParamSpec("P")

_NUMBERED_ID = re.compile(r"(.*)__(\d{1,9})")


class DAG(OldDagMethods, Copyable, Logs):
    """Tasks, their order, and when they run. The tasks that are made inside `with DAG(...):` belong to it.

    `schedule` is a cron expression, a preset such as "@daily", a timedelta, a timetable, or assets. With None
    the DAG runs only when it is triggered. `default_args` gives each task the arguments that it leaves out.

    - With no dates of its own, it is scheduled between the widest of its tasks'.
    - `allowed_run_types` must include the DAG's own kind: `asset_triggered`, `scheduled` or `manual`. The
      others are `operator_triggered` and `backfill`. Clears and tests are always allowed.
    - `max_consecutive_failed_dag_runs` counts runs of every type by `run_after`, and a newer run that has yet
      to end keeps the DAG going. A `dagrun_timeout` can cause the pause, and a mark cannot.
    - `fail_fast` (`fail_stop` in Airflow 2) needs the trigger rule `all_success` on all but teardowns. A
      stopped task gets no retry and no callback. The other instances of a mapped task that failed go on, and
      marking a task failed stops nothing.
    - Its limits across runs are those of its latest version.
    - `doc_md` may be the path of a .md file. The console shows neither `owner_links` nor colours.
    """

    # The arguments of `DAG_ARGUMENTS`.
    dag_display_name: str | None
    doc_md: str | None
    owner_links: dict[str, str] | None
    deadline: DeadlineAlert | Sequence[DeadlineAlert] | None
    default_view: str | None
    orientation: str | None
    full_filepath: str | None
    sla_miss_callback: Callbacks
    access_control: Mapping[str, Any] | None
    disable_bundle_versioning: bool
    rerun_with_latest_version: bool | None

    shallow_copy_attrs = ("user_defined_macros", "user_defined_filters")
    # This is true of a DAG that `partial_subset` made by leaving tasks out.
    partial = False
    has_on_success_callback = is_set("on_success_callback")
    has_on_failure_callback = is_set("on_failure_callback")
    fail_stop = alias_of("fail_fast")

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Schedule | Unset = NOTSET,
        *,
        schedule_interval: Schedule | Unset = NOTSET,
        timetable: Timetable | Unset | None = NOTSET,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        catchup: bool | Unset = NOTSET,
        default_args: dict[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        max_active_runs: int | Unset = NOTSET,
        max_active_tasks: int | Unset = NOTSET,
        concurrency: int | None = None,
        dag_concurrency: int | None = None,
        dagrun_timeout: timedelta | None = None,
        fail_fast: bool = False,
        fail_stop: bool = False,
        max_consecutive_failed_dag_runs: int | None = None,
        allowed_run_types: str | Collection[str] | None = None,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        is_paused_upon_creation: bool | None = None,
        tags: Collection[str] | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        template_undefined: type[jinja2.Undefined] = jinja2.StrictUndefined,
        user_defined_macros: dict[str, Any] | None = None,
        user_defined_filters: dict[str, Any] | None = None,
        jinja_environment_kwargs: dict[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        auto_register: bool = True,
        **others: Unpack[keywords.ForDAG],
    ) -> None:
        self.dag_id = checked_id("DAG id", dag_id)
        DAG_ARGUMENTS.apply(self, others, dag_id)
        self.dag_display_name = self.dag_display_name or dag_id
        if isinstance(description, dict):
            raise DefinitionError("The DAG's second argument is its description. Write default_args=...")
        self.description = description
        schedule = airflow2.one_schedule(
            {"schedule": schedule, "schedule_interval": schedule_interval, "timetable": timetable}
        )
        # Airflow 2 and 3 have different defaults for these.
        self.left_out = {
            name for name, value in {"schedule": schedule, "catchup": catchup}.items() if value is NOTSET
        }
        if schedule is NOTSET:
            schedule = airflow2.DEFAULT_SCHEDULE if airflow2.has_meaning() else None
        self.schedule: Any = schedule
        self.default_args = dict(default_args or {})
        self._set_dates(start_date or self.default_args.get("start_date"), end_date)
        self._default_start = None if start_date else self.start_date
        self.catchup = airflow2.catches_up_by_default() if catchup is NOTSET else catchup
        self.params = ParamsDict()
        self.params.merge(params, "dag")
        self.params.merge(self.default_args.pop("params", None), "dag")
        self._set_run_limits(max_active_runs, max_consecutive_failed_dag_runs)
        self._set_task_limits(max_active_tasks, dag_concurrency if concurrency is None else concurrency)
        self.dagrun_timeout = optional_duration("dagrun_timeout", dagrun_timeout)
        self.fail_fast = bool(fail_fast or fail_stop)
        self.allowed_run_types = checked_run_types(allowed_run_types)
        self.on_success_callback = checked_callbacks("on_success_callback", on_success_callback)
        self.on_failure_callback = checked_callbacks("on_failure_callback", on_failure_callback)
        self.is_paused_upon_creation = is_paused_upon_creation
        self.tags = set(as_list(tags))
        self.template_searchpath = as_list(template_searchpath)
        self.template_undefined = template_undefined
        self.user_defined_macros = user_defined_macros or {}
        self.user_defined_filters = user_defined_filters or {}
        self.jinja_environment_kwargs = jinja_environment_kwargs or {}
        self.render_template_as_native_obj = render_template_as_native_obj
        self.auto_register = auto_register
        self.fileloc = scope.current().file or scope.running_module_file()
        self.source_line = scope.current_line()
        # `dag.test()` may be called after other files, written for another Airflow, have loaded.
        self.signs = dict(folder.current.signs)
        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.task_group = TaskGroup.create_root(self)
        self.edge_info: dict[str, dict[str, dict[str, Any]]] = {}
        self._highest_suffix: dict[str, int] = {}

    def _set_run_limits(self, active: int | Unset, failures: int | None) -> None:
        if active is NOTSET:
            active = folder.options().max_active_runs_per_dag or 16
        if failures is None:
            failures = folder.options().max_consecutive_failed_dag_runs_per_dag or 0
        self.max_active_runs = checked_count("max_active_runs", active, 1)
        self.max_consecutive_failed_dag_runs = checked_count("max_consecutive_failed_dag_runs", failures, 0)

    def _set_task_limits(self, in_run: int | Unset, in_dag: int | None) -> None:
        if in_run is NOTSET:
            in_run = folder.options().max_active_tasks_per_dag or NOTSET
        if airflow2.has_meaning() and (in_dag is not None or in_run is not NOTSET):
            # In Airflow 2 these are two names for one limit, which holds across runs.
            in_run = in_dag = checked_count("max_active_tasks", in_run if in_dag is None else in_dag, 1)
        self.max_active_tasks = checked_count("max_active_tasks", 16 if in_run is NOTSET else in_run, 1)
        self.concurrency = checked_limit("concurrency", in_dag)

    def _set_dates(self, start: object, end: object) -> None:
        """The start date's zone is the DAG's: its cron schedule is read in it."""
        self.timezone = (
            (as_time("start_date", start).timezone or pendulum.UTC) if start else folder.default_zone()
        )
        self.start_date = as_utc_time("start_date", start)
        self.end_date = as_utc_time("end_date", end)
        for name in ("start_date", "end_date"):
            if isinstance(self.default_args.get(name), str):
                self.default_args[name] = as_utc_time(name, self.default_args[name], self.timezone)

    @functools.cached_property
    def timetable(self) -> Any:
        """This is built on first use, so that a bad schedule fails this DAG and not its whole file."""
        return timetable_of(airflow2.meant_schedule(self), self.timezone)

    @property
    def clock_timetable(self) -> Timetable | None:
        """The part of the schedule that goes by time."""
        part: Timetable | None = self.timetable.clock_part
        return part

    @property
    def folder(self) -> str:
        return os.path.dirname(self.fileloc)

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def owner(self) -> str:
        return ", ".join(sorted({task.owner for task in self.tasks}))

    @property
    def relative_fileloc(self) -> str | None:
        """The file's path from the DAG folder, or None if the file is elsewhere."""
        root = folder.current.root
        return os.path.relpath(self.fileloc, root) if Path(self.fileloc).is_relative_to(root) else None

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @property
    def tasks_upstream_of_teardowns(self) -> list[BaseOperator]:
        return [task for each in self.teardowns for task in each.upstream_list if not task.is_teardown]

    def validate_setup_teardown(self) -> None:
        for task in self.tasks:
            check_setups_before(task)

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, Any]:
        return self.edge_info.get(upstream_task_id, {}).get(downstream_task_id, {})

    def set_edge_info(self, upstream_task_id: str, downstream_task_id: str, info: dict[str, Any]) -> None:
        self.edge_info.setdefault(upstream_task_id, {})[downstream_task_id] = info

    def add_result(self, xcom_arg: XComArg) -> XComArg:
        if type(xcom_arg) is not XComArg or xcom_arg.key != RETURN_VALUE:
            raise DefinitionError(f"A DAG's result is a task's return value, and {xcom_arg!r} is not one.")
        xcom_arg.operator.returns_dag_result = True
        return xcom_arg

    def partial_subset(
        self,
        task_ids: str | re.Pattern[str] | Iterable[str] = (),
        include_downstream: bool = False,
        include_upstream: bool = True,
        include_direct_upstream: bool = False,
        depth: int | None = None,
        *,
        task_ids_or_regex: str | re.Pattern[str] | Iterable[str] = (),
    ) -> DAG:
        """A string chooses the tasks whose ids contain it. In Airflow 2 it is a regular expression."""
        is_old = bool(task_ids_or_regex) or airflow2.has_meaning()
        task_ids = task_ids or task_ids_or_regex
        if isinstance(task_ids, re.Pattern | str):
            pattern = re.escape(task_ids) if isinstance(task_ids, str) and not is_old else task_ids
            task_ids = [each for each in self.task_ids if re.search(pattern, each)]
        return subset_of(self, task_ids, include_downstream, include_upstream, include_direct_upstream, depth)

    sub_dag = partial_subset

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def topological_sort(self) -> tuple[BaseOperator, ...]:
        return tuple(in_order(self))

    check_cycle = check_cycle

    def validate(self) -> None:
        """Raises what publishing would report."""
        from stillair.sdk.loading.serializing import serialize_dag

        try:
            self.clock_timetable  # noqa: B018
        except StillairError as error:
            raise AirflowTimetableInvalid(str(error)) from None
        serialize_dag(self)

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            raise TaskNotFound(f"The DAG {self.dag_id!r} has no task {task_id!r}.")
        return self.task_dict[task_id]

    def with_relatives(self, task_ids: Iterable[str], upstream: bool, depth: int | None = None) -> set[str]:
        """These tasks and all that is upstream, or downstream, of them. A `depth` of 1 is these alone."""
        found, layer, steps = set[str](), set(task_ids), 0
        while layer and steps != depth:
            found |= layer
            beyond = (self.get_task(task_id).get_direct_relative_ids(upstream) for task_id in layer)
            layer, steps = set().union(*beyond) - found, steps + 1
        return found

    @property
    def own_start_date(self) -> pendulum.DateTime | None:
        """This is None if the date came from `default_args`, since a task may then start earlier."""
        return None if self.start_date == self._default_start else self.start_date

    def add_task(self, task: BaseOperator) -> None:
        if self.task_dict.get(task.task_id) is task:
            return
        if self.fail_fast:
            check_fail_fast(task)
        self.claim_id(task.task_id)
        self.task_dict[task.task_id] = task
        task.dag = self
        task.start_date = max(filter(None, (task.start_date, self.own_start_date)), default=self.start_date)
        task.end_date = min(filter(None, (task.end_date, self.end_date)), default=None)
        (task.task_group or self.task_group).add(task)

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(downstream_task_id).put_after(self.get_task(upstream_task_id))

    def claim_id(self, node_id: str) -> None:
        if node_id in self.task_group.used_group_ids:
            raise DuplicateTaskIdFound(
                f"The DAG {self.dag_id!r} already has a task or group with the id {node_id!r}. Rename one."
            )
        self.task_group.used_group_ids.add(node_id)
        if numbered := _NUMBERED_ID.fullmatch(node_id):
            stem, suffix = numbered.groups()
            self._highest_suffix[stem] = max(self._highest_suffix.get(stem, 0), int(suffix))

    def unused_id(self, label: str, group: TaskGroup | None) -> str:
        """The label itself or, if the group has that one, the next of label__1, label__2..."""
        prefix = group.child_id("") if group else ""
        if f"{prefix}{label}" not in self.task_group.used_group_ids:
            return label
        numbered = _NUMBERED_ID.fullmatch(label)
        stem = numbered[1] if numbered else label
        return f"{stem}__{self._highest_suffix.get(prefix + stem, 0) + 1}"

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    @property
    def task(self) -> Any:
        """`@dag.task`, for a DAG that is not in a `with` block."""
        from stillair.sdk.authoring.decorators import task

        return functools.partial(task, dag=self)

    def get_template_env(self, *, force_sandboxed: bool = False) -> jinja2.Environment:
        return environment_for(self, self.render_template_as_native_obj and not force_sandboxed)

    def resolve_template_files(self) -> None:
        for task in self.tasks:
            task.resolve_template_files()

    def __rshift__(self, task: BaseOperator) -> BaseOperator:
        """`dag >> task` is how Airflow 1.10 put a task in a DAG."""
        self.add_task(task)
        return task

    def __enter__(self) -> Self:
        scope.current().dags.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        here = scope.current()
        here.dags.pop()
        if here.file and self.auto_register:
            here.finished.append((self, scope.running_module_file()))

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def test(self, *args: Any, **kwargs: Any) -> Any:
        """Run the DAG once on a local stack, with its tasks in this process, and return the run.

        `logical_date`, or `execution_date`, is by default now; None gives a run without one. A first
        positional argument is `execution_date` in a file written for Airflow 2, and otherwise `run_after`.
        `variable_file_path` and `conn_file_path` name `.json`, `.yaml` or `.env` files. Tasks whose whole id
        matches `mark_success_pattern` succeed without running, and emit no events. `answers` maps a task's id
        to the answer to its requests for input. `run_conf` and `partition_key` are the run's.

        `use_executor=True` runs tasks in processes of their own, and needs the DAG at its file's top level.
        Any other argument is an error. The DAG may trigger others of the `dags` folder that holds its file.
        """
        # This is imported late, so that no worker waits for it.
        from importlib.metadata import entry_points

        for runner in entry_points(group="stillair", name="dag_test"):
            return runner.load()(self, *args, **kwargs)
        raise StillairError(
            "dag.test() works only where pip has installed Stillair. Install it, or reinstall."
        )

    cli = test


@overload
def dag(
    dag_id_or_func: Callable[P, Any], **dag_kwargs: Unpack[keywords.ForDagDecorator]
) -> Callable[P, DAG]: ...
@overload
def dag(
    dag_id_or_func: str | None = None, **dag_kwargs: Unpack[keywords.ForDagDecorator]
) -> Callable[[Callable[P, Any]], Callable[P, DAG]]: ...
def dag(dag_id_or_func: Callable[..., Any] | str | None = None, **dag_kwargs: Any) -> Any:
    """Calling the decorated function builds the DAG. Its arguments become the DAG's params."""
    line = scope.current_line()
    if callable(dag_id_or_func):
        return _dag_factory(dag_id_or_func, dag_kwargs, line)
    named = {"dag_id": dag_id_or_func} if dag_id_or_func else {}
    return lambda function: _dag_factory(function, named | dag_kwargs, line)


def _dag_factory(
    function: Callable[..., Any], dag_kwargs: dict[str, Any], line: int | None
) -> Callable[..., DAG]:
    """`line` is the decorator's, where the DAG's arguments are written."""

    @functools.wraps(function)
    def build(*args: Any, **kwargs: Any) -> DAG:
        try:
            call = inspect.signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise DefinitionError(f"The @dag {function.__name__!r} is called wrongly: {error}.") from None
        call.apply_defaults()
        options = {"doc_md": function.__doc__, **dag_kwargs}
        is_here = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__") == scope.current().file
        with scope.at_line(line if is_here else None):
            built = DAG(options.pop("dag_id", None) or function.__name__, **options)
        with built:
            for name, parameter in call.signature.parameters.items():
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    call.arguments[name] = built.param(name, call.arguments[name])
            function(*call.args, **call.kwargs)
        return built

    return build
