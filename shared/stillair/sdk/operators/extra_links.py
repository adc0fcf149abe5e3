"""An operator's links to other systems. As in Airflow, a try stores each address as an XCom."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from stillair.sdk.authoring.mapping import MappedOperator
from stillair.sdk.authoring.values import as_list
from stillair.sdk.execution.context import get_current_context
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.instance import TaskInstance

XCOM_RUN_ID, XCOM_EXTERNAL_RUN_IDS = "trigger_run_id", "external_run_ids"


class BaseOperatorLink:
    """Subclasses define `name` and `get_link`.

    The address is asked for when a try ends or defers. A link that raises is a warning in the log. A mapped
    task lists no links if its operator's `operator_extra_links` is a property.
    """

    name: str
    operators: Sequence[type] = []

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link(self, operator, *, ti_key) method.")


def links_of(task: BaseOperator) -> dict[str, BaseOperatorLink]:
    """The task's links by name. A plugin's link for this operator takes the place of the operator's own."""
    # A mapped task has no operator until it runs, so its links come from the class.
    mapped = task.operator_class if isinstance(task, MappedOperator) else None
    own, plugins = getattr(mapped or task, "operator_extra_links", ()), folder.current.plugins_with_links
    for_some = (link for plugin in plugins for link in plugin.operator_extra_links)
    links = [
        *(link for plugin in plugins for link in plugin.global_operator_extra_links),
        *(() if isinstance(own, property) else own or ()),
        *(link for link in for_some if (mapped or type(task)) in link.operators),
    ]
    return {link.name: link for link in links if isinstance(link, BaseOperatorLink)}


@contextmanager
def storing_links(ti: TaskInstance) -> Iterator[None]:
    """Stores the addresses when the task ends or defers. A link that fails does not fail the task."""
    try:
        yield
    finally:
        for name, link in links_of(ti.task).items():
            try:
                if address := link.get_link(operator=ti.task, ti_key=ti):
                    ti.xcom_push(link.xcom_key, address)
            except Exception as error:
                logging.getLogger(__name__).warning("The link %r has no address. %s", name, one_line(error))


class TriggerDagRunLink(BaseOperatorLink):
    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(operator.trigger_dag_id, XCOM_RUN_ID)


class ExternalDagLink(BaseOperatorLink):
    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return _address(operator.external_dag_id, XCOM_EXTERNAL_RUN_IDS)


def _address(dag_id: str, key: str) -> str:
    """The run's page in the console or, with no console, the scheduler's log of the run."""
    ti = get_current_context()["ti"]
    run_ids = as_list(ti.xcom_pull(ti.task_id, key=key, map_indexes=ti.map_index))
    return str(ti.services.log_url(dag_id, run_ids[0], "", 0)) if run_ids else ""
