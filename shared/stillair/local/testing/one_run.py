"""One run of one DAG, on a stack of its own, for `dag.test()` and `stillair dags test`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from stillair.engine.serialized import SerializedDag
from stillair.errors import StillairError
from stillair.local.answering import GivenAnswer, People
from stillair.local.debugging.stack import CallersStack, wait_for
from stillair.local.stack import LocalStack
from stillair.local.task_test import find_dag, partition_date
from stillair.local.testing.tester import DagTester
from stillair.operations.publishing.checking import Checked
from stillair.operations.runs.triggering import trigger
from stillair.sdk.authoring.dag import DAG


class OneRun(DagTester):
    def __init__(self, stack: LocalStack, dag_id: str, answers: Mapping[str, Any]) -> None:
        """The stack has started, and is the caller's to close."""
        super().__init__()
        self._started, self._dag_id = stack, dag_id
        self._answers = [GivenAnswer.for_task(dag_id, *each) for each in answers.items()]
        self._answering = People(self._answers)

    def publish_for_test(
        self, checked: Checked, marked: re.Pattern[str] | None, own: DAG | None = None, file: str = ""
    ) -> None:
        """The folder's other DAGs can be triggered and looked at, but no asset starts them."""
        if isinstance(self._stack, CallersStack):
            self._stack.work_from(checked, self._publish_on_request, own, file)
        self._dag = find_dag(checked, self._dag_id)
        for answer in self._answers:
            answer.check_against([self._dag])
        # As in Airflow, any DAG can be tested.
        changed = self._dag.model_copy(update={"allowed_run_types": None})
        changed = _marked_successful(changed, marked) if marked else changed
        checked.definitions[self._dag_id] = [
            replace(checked.definitions[self._dag_id][0], serialized=changed)
        ]
        self._publish_on_request(checked)
        self.settle()

    def _publish_on_request(self, checked: Checked, source: str | None = None) -> None:
        for dag_id, (found, *_) in checked.definitions.items():
            changed = found.serialized.model_copy(update={"assets": None})
            checked.definitions[dag_id] = [replace(found, serialized=changed)]
        checked.warnings = [each for each in checked.warnings if each.dag_id == self._dag_id]
        self._publish(checked, source)

    def run(self, logical_date: datetime | None, conf: dict[str, Any] | None, **facts: Any) -> str:
        """Returns the run's id, once the run has ended or can go no further."""

        def date_of_key(_: SerializedDag, key: str) -> datetime | None:
            # The DAG that is published has lost its assets, and their mappers with them.
            return partition_date(self._dag, key)

        made = trigger(self._store, self._dag_id, logical_date, conf, date_of_key=date_of_key, **facts)
        self.settle()
        if refusals := self._answering.refusals:
            raise StillairError(" ".join(refusals))
        return made.run_id

    def unanswered(self) -> Iterator[tuple[str, dict[str, str]]]:
        """For each request for input that still waits: a sentence, and an example of an answer."""
        for request in self.awaiting_input(self._dag_id):
            waiting = f"Task {request.task_id} waits for an answer to {request.subject!r}."
            yield waiting, {request.task_id: request.options[0]}

    def settle(self) -> None:
        wait_for(self._stack, partial(DagTester.settle, self))

    def _people(self) -> People:
        return self._answering


def _marked_successful(dag: SerializedDag, pattern: re.Pattern[str]) -> SerializedDag:
    """Make the matching tasks empty, which the scheduler finishes without running them."""
    empty = {"is_empty": True, "depends_on_past": False, "skip_waits_for_past": False}
    tasks = [task.model_copy(update=empty) if pattern.fullmatch(task.task_id) else task for task in dag.tasks]
    return dag.model_copy(update={"tasks": tasks})
