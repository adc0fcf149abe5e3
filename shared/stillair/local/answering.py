"""Standing in for the people whom a local run's tasks ask for input."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from stillair.engine.human_input import NEVER, User
from stillair.engine.serialized import SerializedDag
from stillair.errors import ConflictError, NotFoundError, StillairError
from stillair.events.bodies import Given, GivenObject, explain
from stillair.operations.runs.human_input import Request, answer_request, waiting_requests
from stillair.operations.wording import suggestion
from stillair.records.items import Due
from stillair.records.keys import Key, Kind
from stillair.store.stack import Store

ANYONE = User(id="local", name="local")


class GivenAnswer(Given):
    """An answer that is given to each request of one task, in whichever run and try."""

    dag_id: str | None = None
    task_id: str
    map_index: int | None = None
    # The subject picks one request of a task that asks more than once.
    subject: str | None = None
    # This may be left out if the request has only one option.
    chosen_options: Annotated[
        list[str], BeforeValidator(lambda each: [each] if isinstance(each, str) else each)
    ] = []
    params_input: GivenObject = {}
    # By default the first of the request's `assigned_users` answers.
    user: str | None = None

    @classmethod
    def for_task(cls, dag_id: str, task_id: str, given: Any) -> "GivenAnswer":
        """`given` is an option, a list of options, or a mapping of the other fields."""
        fields = dict(given) if isinstance(given, Mapping) else {"chosen_options": given}
        try:
            return cls.model_validate(fields | {"dag_id": dag_id, "task_id": task_id})
        except ValidationError as error:
            raise StillairError(f"The answer for task {task_id} cannot be read. {explain(error)}") from None

    def check_against(self, dags: Iterable[SerializedDag]) -> None:
        task_ids = {
            task_id for dag in dags if self.dag_id in (None, dag.dag_id) for task_id in dag.task_positions
        }
        if self.task_id not in task_ids:
            owner = (
                "no DAG that loaded has" if self.dag_id is None else f"the DAG {self.dag_id!r} does not have"
            )
            raise NotFoundError(
                f"An answer is for the task {self.task_id!r}, which {owner}."
                + suggestion(self.task_id, task_ids)
            )

    def fits(self, request: Request) -> bool:
        instance = request.instance
        return (
            self.task_id == instance.task.task_id
            and self.dag_id in (None, instance.run.facts.dag_id)
            and self.map_index in (None, instance.map_index)
            and self.subject in (None, request.exchange.question.subject)
        )

    def give(self, store: Store, request: Request) -> None:
        question, (dag_id, run_id, _) = request.exchange.question, request.instance.name
        named = (each for each in question.assigned_users if self.user in (None, each.id))
        user = next(named, ANYONE if self.user is None else User.signed_by(self.user))
        chosen = self.chosen_options or (question.options if len(question.options) == 1 else [])
        name = dag_id, run_id, self.task_id, request.instance.map_index
        answer_request(store, name, user, chosen, self.params_input)


class People:
    """Gives the prepared answers. For a run that waits only for one, the clock jumps as far as `until`."""

    def __init__(self, answers: Sequence[GivenAnswer] = (), until: datetime = NEVER) -> None:
        self._answers = answers
        self._until = until
        # Why answers were refused.
        self.refusals: list[str] = []

    def answer(self, store: Store) -> bool:
        """Give each waiting request the first answer that fits it. Returns whether any got one."""
        has_answered = False
        for request in waiting_requests(store) if self._answers else ():
            if given := next((each for each in self._answers if each.fits(request)), None):
                try:
                    given.give(store, request)
                    has_answered = True
                except ConflictError:
                    pass  # The request timed out meanwhile.
                except StillairError as error:
                    refusal = f"The answer for task {request.label} is refused. {error}"
                    self.refusals += [refusal] * (refusal not in self.refusals)
        return has_answered

    def timeouts_held(self, store: Store, index: list[tuple[Due, Key]]) -> list[tuple[Due, Key]]:
        """The timers, past `until`, of the runs that have nothing to do but wait for an answer."""
        until = max(self._until, store.runtime.now())
        later = [(due, key) for due, key in index if key.kind is Kind.RUN and due.is_timer and due.at > until]
        runs = [each.instance.run for each in waiting_requests(store)] if later else []
        asking = Counter(run.key for run in runs)
        held = {run.key for run in runs if asking[run.key] == run.progress.timer_count}
        return [(due, key) for due, key in later if key in held]
