"""What a replayed task asks of its stack: reads go to the deployed one, and all else to the local one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import JsonValue

from stillair.documents import Payload
from stillair.engine import xcom_lines
from stillair.engine.human_input import Exchange
from stillair.engine.tries import RunReceipt, RunRequest, TaskServices
from stillair.local.replay.reading import XCOM_READS, Original
from stillair.local.replay.source import Source
from stillair.sdk.models.reading import services_if_any

# A method that is not named here stays local, so one that is added later cannot change the deployed stack.
DEPLOYED = (
    *XCOM_READS,
    *("read_xcoms", "triggering_events", "missing_keys", "past_events", "runs_fed_by", "find_asset"),
    *("dag_summary", "runs", "runs_between", "run_conf", "instance_states", "previous_instance"),
    *("previous_run", "log_url"),
)


class ReplayServices:
    """It serves all of the try's turns, each with its own `local`."""

    local: TaskServices

    def __init__(self, source: Source, original: Original) -> None:
        self._source, self._original = source, original
        # What this replay has written, which it must read back. None stands for every key.
        self._task_keys: set[str | None] = set()
        self._asset_keys: set[tuple[str, str | None]] = set()
        self._triggered: set[tuple[str, str]] = set()
        # What an XCom backend has stored in place of the values that the task has been given.
        self.references: list[bytes] = []

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or method == "local":
            raise AttributeError(method)
        return partial(self._read, method) if method in DEPLOYED else getattr(self.local, method)

    def __reduce__(self) -> tuple[Callable[[], object], tuple[()]]:
        return services_if_any, ()

    def xcom_keys(self, output: Payload | None) -> list[str]:
        return list(self._source.ask("xcom_keys", output)) if output else self.local.xcom_keys(None)

    def task_state(self, key: str) -> Any:
        is_own = self._task_keys & {key, None}
        return self.local.task_state(key) if is_own else self._source.ask("task_state", key)

    def set_task_state(self, key: str | None, entry: JsonValue) -> None:
        self.local.set_task_state(key, entry)
        self._task_keys.add(key)

    def asset_state(self, asset: str, key: str) -> Any:
        is_own = self._asset_keys & {(asset, key), (asset, None)}
        return self.local.asset_state(asset, key) if is_own else self._source.ask("asset_state", asset, key)

    def set_asset_state(self, asset: str, key: str | None, value: JsonValue) -> None:
        self.local.set_asset_state(asset, key, value)
        self._asset_keys.add((asset, key))

    def trigger_run(self, request: RunRequest) -> RunReceipt:
        receipt = self.local.trigger_run(request)
        self._triggered.add((request.dag_id, receipt.run_id))
        self._source.note(
            f"The task has triggered {request.dag_id} on this machine only, where it never starts."
        )
        return receipt

    def input_exchange(self) -> Exchange | None:
        exchange, earlier = self.local.input_exchange(), self._original.exchange
        if exchange is None or earlier is None or earlier.answer is None:
            return exchange
        if not set(earlier.answer.chosen_options) <= set(exchange.question.options):
            self._source.note(
                f"The try's answer, {earlier.answer.chosen_options}, is not among the options now."
            )
            return exchange
        if earlier.question.subject != exchange.question.subject:
            self._source.note(f"The task gets the answer that was given to {earlier.question.subject!r}.")
        return exchange.model_copy(update={"answer": earlier.answer})

    def _read(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if self._is_about_triggered(*arguments):
            return getattr(self.local, method)(*arguments, **keywords)
        value = self._source.ask(method, *arguments, **keywords)
        if method == "read_xcoms":
            self._note_references(value)
        elif method in XCOM_READS:
            for output in value.values() if isinstance(value, dict) else [value]:
                if output and output.text and xcom_lines.may_be_backends(output):
                    self._note_references(list(xcom_lines.split(output.text.encode()).values()))
        return value

    def _is_about_triggered(self, dag_id: object = None, runs: object = None, *_: object) -> bool:
        named = runs if isinstance(runs, list) else [runs]
        return any(dag_id == own_dag and own_run in named for own_dag, own_run in self._triggered)

    def _note_references(self, texts: list[bytes]) -> None:
        self.references += (text for text in texts if text.startswith(xcom_lines.FROM_BACKEND))
