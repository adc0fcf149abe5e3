"""The providers' operators that give up their worker while they wait for a job, without being asked to.

Their own deferred paths differ from their plain ones in results, in limits and in what a kill stops. So
`deferrable` stays False, and `sdk/triggers/replays.py` runs the plain path in turns.

Besides one with a limit of its own, these keep their worker: an `AthenaOperator` that is mapped or outnumbers
`max_active_tasks`, since Athena refuses queries beyond a quota; a task on Fargate, where each turn would
start a container; and one on the local stack, whose clock jumps, with its job elsewhere.

The providers' source shows why others are not listed or deferred. SageMaker's may name a job by the clock.
Deferred, Databricks's and `SnowflakeSqlApiOperator` start their work again in a retry,
`DbtCloudRunJobOperator` is not cancelled by a clear, `BigQueryInsertJobOperator` and
`DataprocSubmitJobOperator` ignore their timeouts, and `AirbyteTriggerSyncOperator` returns no job id.
Amazon's others have not been compared, or wait only if they are deferred.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from stillair.engine.tries import DEFERRAL
from stillair.names import DEFAULT_POOL
from stillair.sdk.execution.shortages import is_on_lambda
from stillair.sdk.loading import folder

# A stored trigger is found among the modules that are loaded.
from stillair.sdk.triggers import jobs

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.context import Context

PROVIDER = "airflow.providers.amazon"
# `tests/migration/test_jobs.py` compares each operator in the first and the last version of this series.
_SERIES = "9."
# Each operator has the AWS service in which it starts and polls its job.
SERVICES = {
    "athena.AthenaOperator": "athena",
    "batch.BatchOperator": "batch",
    "ecs.EcsRunTaskOperator": "ecs",
    "emr.EmrAddStepsOperator": "emr",
    "emr.EmrContainerOperator": "emr-containers",
    "emr.EmrCreateJobFlowOperator": "emr",
    "emr.EmrServerlessStartJobOperator": "emr-serverless",
    "glue.GlueJobOperator": "glue",
    "glue_crawler.GlueCrawlerOperator": "glue",
    "glue_crawler.GlueCrawlerRunOperator": "glue",
    "glue_databrew.GlueDataBrewStartJobOperator": "databrew",
    "redshift_data.RedshiftDataOperator": "redshift-data",
}
_OPERATORS = f"{PROVIDER}.aws.operators."
# An operator has this attribute if its constructor was not told whether to defer.
_IS_OPEN = "_is_deferrable_open"
# A DAG with a lower `max_active_tasks` than Airflow's default has asked for it.
_USUAL_ACTIVE_TASKS = 16


def service_of(module: str, name: str) -> str | None:
    is_providers = module.startswith(_OPERATORS)
    return SERVICES.get(f"{module.removeprefix(_OPERATORS)}.{name}") if is_providers else None


def _listed_base(kind: type) -> tuple[type, str] | None:
    found = ((base, service_of(base.__module__, base.__qualname__)) for base in kind.__mro__)
    return next(((base, service) for base, service in found if service), None)


def is_listed(kind: type) -> bool:
    return bool(_listed_base(kind))


def note_construction(task: BaseOperator, kwargs: Mapping[str, Any]) -> None:
    """Call this from a listed operator's constructor. A base's is called later, with what that passes on."""
    vars(task).setdefault(_IS_OPEN, "deferrable" not in kwargs)
    if (listed := _listed_base(type(task))) and not hasattr(vars(listed[0]).get("execute"), "takes_turns"):
        base: Any = listed[0]
        base.execute = _in_turns(base.execute, *listed)
        base.render_template_fields = _guarded_rendering(base)


def _in_turns(execute: Callable[..., Any], base: type, service: str) -> Callable[..., Any]:
    @functools.wraps(execute)
    def wrapper(self: BaseOperator, context: Context, *args: Any, **kwargs: Any) -> Any:
        from stillair.sdk.triggers import replays

        # A wait that has begun goes on, whatever has been published since.
        earlier = kwargs.pop(jobs.PROGRESS, None)
        # On Fargate each turn would cost a container.
        may_begin = _is_own_try(self, base, context) and is_on_lambda()
        if earlier:
            del kwargs["event"]
        elif not (may_begin and waits_in_turns(self, type(self), vars(self))):
            return execute(self, context, *args, **kwargs)
        return replays.take_turn(self, context["ti"], service, earlier, lambda: execute(self, context))

    vars(wrapper)["takes_turns"] = True
    return wrapper


def _guarded_rendering(base: Any) -> Callable[..., Any]:
    """Each turn renders the templates again, while the job runs."""
    own = vars(base).get("render_template_fields")

    def render_template_fields(self: BaseOperator, context: Context, *args: Any, **kwargs: Any) -> Any:
        render = own.__get__(self) if own else super(base, self).render_template_fields
        if not (earlier := _progress_of(self, base, context)):
            return render(context, *args, **kwargs)
        from stillair.sdk.triggers import job_progress, replays

        with replays.guarding_the_job(self, context["ti"], job_progress.Progress.unpacked(earlier)):
            return render(context, *args, **kwargs)

    return render_template_fields


def _progress_of(task: BaseOperator, base: type, context: Context) -> str | None:
    from stillair.sdk.authoring.mixins import is_running

    is_own = _is_own_try(task, base, context) and is_running(context["ti"])
    deferral: Any = context["ti"].request.memo.get(DEFERRAL) if is_own else None
    return deferral.get("method_arguments", {}).get(jobs.PROGRESS) if deferral else None


def _is_own_try(task: BaseOperator, base: type, context: Context) -> bool:
    """Another task's code may call `execute`."""
    ti = context.get("ti") if isinstance(context, Mapping) else None
    listed = _listed_base(type(task))
    return getattr(ti, "task", None) is task and bool(listed and listed[0] is base)


def waits_in_turns(task: BaseOperator, kind: type, attributes: Mapping[str, Any]) -> bool:
    """For a mapped task, `kind` is its operator and `attributes` has its arguments."""
    if PROVIDER not in sys.modules or not (listed := _listed_base(kind)):
        return False
    return (
        getattr(sys.modules[PROVIDER], "__version__", "").startswith(_SERIES)
        and folder.options().default_deferrable is None
        and attributes.get(_IS_OPEN, "deferrable" not in attributes)
        and not attributes.get("deferrable")
        # These would be called in each turn, or make calls of their own.
        and not any(attributes.get(name) for name in ("pre_execute_hook", "pre_execute", "waiters"))
        and not attributes.keys() & {"execute", "on_kill"}
        and not _changes_behaviour(kind, listed[0], is_built=_IS_OPEN in attributes)
        and not is_limited(task)
        and not (listed[1] == "athena" and _may_crowd(task, listed[0]))
    )


def _may_crowd(task: BaseOperator, base: type) -> bool:
    """Athena refuses the queries beyond its quota, which `max_active_tasks` holds back in Airflow."""
    alike = (each for each in task.dag.task_dict.values() if issubclass(each.operator_class, base))
    return bool(task.expand_input) or any(True for _ in islice(alike, task.dag.max_active_tasks, None))


def _changes_behaviour(kind: type, base: type, is_built: bool) -> bool:
    """A subclass may set arguments and add methods. What its constructor passes on is known once it ran."""
    harmless = {"post_execute", "__init__"} if is_built else {"post_execute"}
    return any(
        name not in harmless and hasattr(base, name) and (callable(value) or hasattr(value, "__get__"))
        for each in kind.__mro__
        if each not in base.__mro__
        for name, value in vars(each).items()
        if name not in ("__dict__", "__weakref__")
    )


def is_limited(task: BaseOperator) -> bool:
    """A task that frees its worker frees its slots too, and its job would count against no limit."""
    has_own = task.pool != DEFAULT_POOL or task.max_active_tis_per_dag or task.max_active_tis_per_dagrun
    return bool(has_own or task.dag.concurrency or task.dag.max_active_tasks < _USUAL_ACTIVE_TASKS)
