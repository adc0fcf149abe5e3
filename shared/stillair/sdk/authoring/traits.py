"""What an operator says of itself in Airflow, which teams' tests, policies and callbacks ask."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from stillair.sdk.authoring.copying import Copyable
from stillair.sdk.authoring.nodes import Node
from stillair.sdk.templating.templated import Templated

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.expansions import ExpandInput

# Two tasks of one class are equal if these are. Airflow leaves out an operator's own arguments too.
_COMPARED = (
    "task_id dag_id owner email retry_delay max_retry_delay start_date end_date depends_on_past "
    "priority_weight execution_timeout on_success_callback on_failure_callback on_retry_callback "
    "do_xcom_push multiple_outputs"
)


def is_set(name: str) -> Any:
    return property(lambda self: bool(getattr(self, name)))


class Traits(Node, Templated, Copyable):
    task_id: str
    is_mapped = False
    is_async = False
    inherits_from_empty_operator = False
    inherits_from_skipmixin = False
    # Whether `@result` or `dag.add_result` has named it.
    returns_dag_result = False

    has_on_execute_callback = is_set("on_execute_callback")
    has_on_success_callback = is_set("on_success_callback")
    has_on_failure_callback = is_set("on_failure_callback")
    has_on_retry_callback = is_set("on_retry_callback")
    has_on_skipped_callback = is_set("on_skipped_callback")
    has_retry_policy = is_set("retry_policy")

    @property
    def expand_input(self) -> ExpandInput | None:
        raise NotImplementedError

    def get_needs_expansion(self) -> bool:
        return self.expand_input is not None

    def iter_mapped_dependants(self) -> Iterator[Node]:
        """The mapped tasks and groups that are mapped over this task's result."""
        found = (task.mapped_group or task for task in self.downstream_list if task.expand_input)
        for each in dict.fromkeys(found):
            if any(source.task_id == self.task_id for source in each.iter_mapped_dependencies()):
                yield each

    def iter_mapped_dependencies(self) -> Iterator[BaseOperator]:
        return iter(self.expand_input.sources if self.expand_input else ())

    def prepare_for_execution(self) -> Self:
        """The operator that a try changes, by rendering its fields."""
        return copy.copy(self)

    def dry_run(self) -> None:
        for name in self.template_fields:
            if isinstance(value := getattr(self, name), str) and value:
                self.log.info("The field %s is: %s", name, value)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            type(self) is type(other)
            and all(getattr(self, name, None) == getattr(other, name, None) for name in _COMPARED.split())
        )

    def __hash__(self) -> int:
        # A subclass may hash itself before its base's constructor has run.
        return hash(getattr(self, "task_id", None))
