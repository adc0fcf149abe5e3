"""The base of every task."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast

import jinja2

from stillair.engine.states import TriggerRule
from stillair.engine.tries import RETURN_VALUE
from stillair.errors import DefinitionError
from stillair.names import DEFAULT_POOL, DEFAULT_TASK_QUEUE
from stillair.sdk.assets.assets import BaseAsset, SingleAsset
from stillair.sdk.authoring import scope, values
from stillair.sdk.authoring.arguments import TASK_ARGUMENTS
from stillair.sdk.authoring.default_args import params_for, with_default_args
from stillair.sdk.authoring.mixins import OperatorMixin
from stillair.sdk.authoring.setup_teardown import Markable
from stillair.sdk.authoring.values import as_duration, as_list, as_utc_time, checked_count, checked_id
from stillair.sdk.authoring.xcom_arg import XComArg
from stillair.sdk.execution.deferring import Deferrable
from stillair.sdk.scheduling.retry_policies import RetryPolicy, checked_policy
from stillair.sdk.scheduling.weights import Weigher, checked_weight_rule
from stillair.sdk.templating.templates import sources_in

if TYPE_CHECKING:
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.authoring.expansions import ExpandInput
    from stillair.sdk.authoring.groups import TaskGroup
    from stillair.sdk.authoring.mapping import OperatorPartial
    from stillair.sdk.execution.context import Context
    from stillair.sdk.typed import keywords

DEFAULT_RETRY_DELAY = timedelta(minutes=5)

Callbacks = Callable[..., Any] | Sequence[Callable[..., Any]] | None
Constructor = TypeVar("Constructor", bound=Callable[..., None])


def _with_default_args(init: Constructor) -> Constructor:
    """For checkers the constructor keeps its signature."""
    return cast(Constructor, with_default_args(init, more_names=TASK_ARGUMENTS.defaults))


class NoDagError(DefinitionError, RuntimeError):
    """A task is in no DAG. Some operators catch this as the RuntimeError that Airflow raises."""


class BaseOperator(Markable, OperatorMixin, Deferrable):
    """A task. A subclass defines `execute(self, context)`, whose result becomes the task's XCom.

    The attributes that `template_fields` names are rendered with Jinja before `execute` runs. An argument
    that is left out comes from the `default_args` of the task's group or DAG. `queue` says where it runs.

    A try calls `resolve_template_files`, `get_template_env` and `prepare_template`; `render_template_fields`
    and `render_template`; then `pre_execute`, `execute` and `post_execute`, and `on_kill` if it is stopped.
    Each try reads its own template files. `self.log` also takes keyword fields, and has `bind`.

    A run has the task only if its logical date lies between the task's own `start_date` and `end_date`. Dates
    that it inherits from its DAG leave it out of no run. A backfill's runs have every task, and so has a run
    with no logical date, except with `written_for = 2`.

    With `catchup`, `depends_on_past` passes over manual runs. For a mapped task, all the previous instances
    count. With `ignore_first_depends_on_past=False`, clear a new task in the previous run to start it.

    In a unit test, an `execute` that needs the stack raises what it asks for: `DownstreamTasksSkipped`,
    `DagRunTriggerException` or `TaskDeferred`.
    """

    # Maps Airflow 2's argument names to today's. An argument that maps to None is dropped.
    old_arguments: dict[str, str | None] = {}
    operator_extra_links: Sequence[Any] = ()
    template_fields_renderers: dict[str, str] = {}
    _log_config_logger_name = "airflow.task.operators"
    custom_operator_name: str | None = None
    ui_color = "#fff"
    ui_fgcolor = "#000"
    # An operator that loads but cannot work on Stillair says here why, and what to use instead.
    cannot_run: str | None = None

    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    # This holds what the task's own `expand` or `expand_kwargs` was given, and not its group's.
    own_input: ExpandInput | None = None

    # The arguments of `TASK_ARGUMENTS`.
    owner: str
    doc: str | None
    doc_md: str | None
    doc_json: str | None
    doc_yaml: str | None
    doc_rst: str | None
    task_display_name: str | None
    map_index_template: str | None
    allow_nested_operators: bool
    email: str | Iterable[str] | None
    email_on_retry: bool
    email_on_failure: bool
    sla: timedelta | None
    resources: dict[str, Any] | None
    run_as_user: str | None
    executor: str | None
    executor_config: dict[str, Any] | None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(cls.template_fields, str):
            cls.template_fields = (cls.template_fields,)
        if not getattr(cls.__init__, "fills_default_args", False) or "__init__" in vars(cls):
            # A base's old names are left out, since this class may have an argument with one of them.
            old_names = vars(cls).get("old_arguments")
            cls.__init__ = with_default_args(cls.__init__, old_names=old_names)  # type: ignore[method-assign]

    @_with_default_args
    def __init__(
        self,
        *,
        task_id: str,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        default_args: dict[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        queue: str | None = DEFAULT_TASK_QUEUE,
        retries: int | None = 0,
        retry_delay: timedelta | float = DEFAULT_RETRY_DELAY,
        retry_exponential_backoff: float = 0,
        max_retry_delay: timedelta | float | None = None,
        retry_policy: RetryPolicy | None = None,
        execution_timeout: timedelta | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        pre_execute: Callable[..., Any] | None = None,
        post_execute: Callable[..., Any] | None = None,
        logger_name: str | None = None,
        render_template_as_native_obj: bool | None = None,
        pool: str | None = None,
        pool_slots: int = 1,
        priority_weight: int = 1,
        weight_rule: str | Weigher | type[Weigher] = values.WeightRule.DOWNSTREAM,
        max_active_tis_per_dag: int | None = None,
        task_concurrency: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        depends_on_past: bool = False,
        wait_for_downstream: bool = False,
        ignore_first_depends_on_past: bool = True,
        wait_for_past_depends_before_skipping: bool = False,
        on_execute_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        **others: Unpack[keywords.ForBaseOperator],
    ) -> None:
        super().__init__()
        dag, self.task_group = scope.placement(dag, task_group)
        TASK_ARGUMENTS.apply(self, others, dag.dag_id if dag else None)
        checked_id("task id", task_id)
        self.task_id = self.task_group.child_id(task_id) if self.task_group else task_id
        self.task_display_name = self.task_display_name or self.task_id
        self.params = params_for(dag, self.task_group, params, default_args)
        self.trigger_rule = values.checked_trigger_rule(trigger_rule)
        self.queue = values.checked_queue(queue or DEFAULT_TASK_QUEUE)
        self.retries = checked_count("retries", retries or 0, 0)
        self.retry_delay = as_duration("retry_delay", retry_delay)
        self.retry_exponential_backoff = values.checked_backoff(retry_exponential_backoff)
        self.max_retry_delay = values.optional_duration("max_retry_delay", max_retry_delay)
        self.retry_policy = checked_policy(retry_policy)
        self.execution_timeout = values.optional_duration("execution_timeout", execution_timeout)
        self.start_date = as_utc_time("start_date", start_date)
        self.end_date = as_utc_time("end_date", end_date)
        self.do_xcom_push = do_xcom_push
        self.multiple_outputs = multiple_outputs
        self.inlets = as_list(inlets)
        self.outlets = as_list(outlets)
        self.pre_execute_hook = pre_execute
        self.post_execute_hook = post_execute
        self.render_template_as_native_obj = render_template_as_native_obj
        self.pool = values.checked_pool(pool or DEFAULT_POOL)
        self.pool_slots = checked_count("pool_slots", pool_slots, 1)
        self.priority_weight = values.checked_weight(priority_weight)
        self.weight_rule = checked_weight_rule(weight_rule)
        in_dag = task_concurrency if max_active_tis_per_dag is None else max_active_tis_per_dag
        self.max_active_tis_per_dag = values.checked_limit("max_active_tis_per_dag", in_dag)
        self.max_active_tis_per_dagrun = values.checked_limit(
            "max_active_tis_per_dagrun", max_active_tis_per_dagrun
        )
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.wait_for_downstream = wait_for_downstream
        self.ignore_first_depends_on_past = ignore_first_depends_on_past
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        self.on_execute_callback = values.checked_callbacks("on_execute_callback", on_execute_callback)
        self.on_success_callback = values.checked_callbacks("on_success_callback", on_success_callback)
        self.on_failure_callback = values.checked_callbacks("on_failure_callback", on_failure_callback)
        self.on_retry_callback = values.checked_callbacks("on_retry_callback", on_retry_callback)
        self.on_skipped_callback = values.checked_callbacks("on_skipped_callback", on_skipped_callback)
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        # Error messages give the lines at which the task and each of its dependencies are written.
        self.source_line = scope.current_line()
        self.upstream_lines: dict[str, int | None] = {}
        self.logger_name = self._logger_name = logger_name
        self._dag = None
        if scope.current().makes_an_instance:
            self._dag = dag
        elif dag:
            dag.add_task(self)
        for block in scope.current().blocks[-1:]:
            block.add_task(self)

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Give the arguments that the instances of a mapped task share. Call `expand` on the result."""
        from stillair.sdk.authoring.mapping import OperatorPartial

        return OperatorPartial(cls, kwargs)

    def for_instance(self, context: Context) -> BaseOperator:
        """The operator that this try runs."""
        return self

    def unmap(self, resolve: Any) -> BaseOperator:
        return self

    @property
    def operator_class(self) -> type[BaseOperator]:
        return type(self)

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        return super().get_template_env(dag or self._dag)

    def execute(self, context: Context) -> Any:
        raise NotImplementedError(f"{self.task_type} has no execute(self, context) method. Define one.")

    def pre_execute(self, context: Context) -> None:
        """Called before `execute`."""

    def post_execute(self, context: Context, result: Any = None) -> None:
        """Called after `execute` returns."""

    def on_kill(self) -> None:
        """Called when the try times out or is told to stop. Stop remote work here."""

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise NoDagError(f"The task {self.task_id!r} is in no DAG. Create it inside `with DAG(...)`.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG) -> None:
        if self._dag not in (None, dag):
            raise DefinitionError(f"Task {self.task_id!r} is in DAG {self.dag_id!r}, and cannot be in two.")
        self._dag = dag
        if self.task_id not in dag.task_dict:
            dag.add_task(self)

    @property
    def node_id(self) -> str:
        return self.task_id

    @functools.cached_property
    def label(self) -> str:
        """This is cached so that an operator with an argument called `label` can assign it."""
        if self.task_display_name and self.task_display_name != self.task_id:
            return self.task_display_name
        return self.task_id.removeprefix(self.task_group.child_id("") if self.task_group else "")

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets = [*self.inlets, *inlets]

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets = [*self.outlets, *outlets]

    def get_inlet_defs(self) -> list[Any]:
        return self.inlets

    def get_outlet_defs(self) -> list[Any]:
        return self.outlets

    @property
    def dag_id_if_any(self) -> str | None:
        return self._dag.dag_id if self._dag else None

    @property
    def mapped_group(self) -> TaskGroup | None:
        return self.task_group.mapped_group if self.task_group else None

    @property
    def expand_input(self) -> ExpandInput | None:
        """What the task is mapped over, by itself or with its group."""
        return self.mapped_group.expand_input if self.mapped_group else self.own_input

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return self.custom_operator_name or self.task_type

    @property
    def output(self) -> XComArg:
        return XComArg(self)

    @property
    def inlet_assets(self) -> list[SingleAsset]:
        return _assets("inlet", self.inlets)

    @property
    def outlet_assets(self) -> list[SingleAsset]:
        return _assets("outlet", self.outlets)

    @property
    def roots(self) -> list[BaseOperator]:
        return [self]

    leaves = roots

    def __gt__(self, outlets: Any) -> Self:
        self.add_outlets(as_list(outlets))
        return self

    def __lt__(self, inlets: Any) -> Self:
        self.add_inlets(as_list(inlets))
        return self

    def put_after(self, upstream: BaseOperator) -> None:
        """A task that is in no DAG yet joins the other's."""
        self.dag = upstream.dag = self._dag or upstream.dag
        self.upstream_task_ids.add(upstream.task_id)
        self.upstream_lines.setdefault(upstream.task_id, scope.current_line())
        upstream.downstream_task_ids.add(self.task_id)

    def argument_sources(self) -> list[BaseOperator]:
        """The tasks whose results are in this one's templated fields."""
        for name in self.template_fields:
            if not hasattr(self, name):
                raise DefinitionError(
                    f"{self.task_type} lists {name!r} in template_fields but has no such attribute. "
                    f"Set self.{name} in its constructor."
                )
        return sources_in([getattr(self, name) for name in self.template_fields])

    def follow_arguments(self) -> None:
        """Put this task after the tasks whose results it takes."""
        for source in [] if scope.current().makes_an_instance else self.argument_sources():
            self.put_after(source)

    def xcom_push(self, context: Context, key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    def xcom_pull(
        self,
        context: Context,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str = RETURN_VALUE,
        include_prior_dates: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, bool(include_prior_dates), **kwargs)

    set_xcomargs_dependencies = follow_arguments

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {self.task_id}>"


def _assets(what: str, members: list[Any]) -> list[SingleAsset]:
    """Lineage objects, which Airflow also allows as inlets and outlets, are left out."""
    for member in members:
        if isinstance(member, str | list | tuple | BaseAsset) and not isinstance(member, SingleAsset):
            raise DefinitionError(f"The {what} {member!r} is not an Asset, an Asset.ref or an AssetAlias.")
    return [member for member in members if isinstance(member, SingleAsset)]
