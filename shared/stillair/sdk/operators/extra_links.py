"""An operator's links to other systems. As in Airflow, a try stores each address as an XCom."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from stillair.sdk.authoring.mapping import MappedOperator
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading import folder

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.instance import TaskInstance


class BaseOperatorLink:
    """Subclasses define `name` and `get_link`."""

    name: str
    operators: Sequence[type] = []

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError(f"{type(self).__name__} has no get_link(self, operator, *, ti_key) method.")


def links_of(task: BaseOperator) -> dict[str, BaseOperatorLink]:
    """By name. A plugin's link for this operator takes the place of the operator's own."""
    # Of a mapped task, which has no operator until it runs.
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
    """When the task ends or defers. A link that fails does not fail the task."""
    try:
        yield
    finally:
        for name, link in links_of(ti.task).items():
            try:
                if address := link.get_link(operator=ti.task, ti_key=ti):
                    ti.xcom_push(link.xcom_key, address)
            except Exception as error:
                logging.getLogger(__name__).warning("The link %r has no address. %s", name, one_line(error))
