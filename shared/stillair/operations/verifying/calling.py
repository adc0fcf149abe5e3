"""The check of the API, whose gateway decodes a path and whose signature covers it."""

import json
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from stillair.limits import shorten
from stillair.operations.verifying import dags
from stillair.operations.verifying.results import EndedError, Result, Timing, passed
from stillair.operations.verifying.running import LOG_POLL_SECONDS, LOG_SECONDS, between
from stillair.operations.verifying.verification import Verification

# It is given a method, a path and a body, which it signs and sends. It returns the status and the body.
CallApi = Callable[[str, str, bytes], tuple[int, bytes]]

RUN_ID = "verify__2026-01-01T00:00:00+00:00"
# docs/internals/performance.md gives this.
ONE_TASK_RUN_SECONDS = 0.27


def api(run: Verification, call: CallApi) -> Iterator[Result]:
    def ask(what: str, method: str, path: str, body: object = None) -> Any:
        status, reply = call(method, f"/api/v2/{path}", b"" if body is None else json.dumps(body).encode())
        if status == HTTPStatus.OK:
            return json.loads(reply)
        said = f"It said: {shorten(reply.decode(errors='replace'), 400)}"
        failure = run.failure(f"The API answered a request {what} with {status}.", ["api"], said)
        if status == HTTPStatus.FORBIDDEN and b"signature" not in reply:
            failure.result.fix = "Use a role that has the stack's OperatorPolicy, with execute-api:Invoke."
        raise failure

    ask("for the pools", "GET", "pools?limit=1")
    run.needs_workers()
    runs = f"dags/{run.dag_id('api')}/dagRuns"
    ask("to trigger a run", "POST", runs, {"dag_run_id": RUN_ID, "logical_date": None})
    ended = run.await_success("api", RUN_ID)
    # Airflow's clients encode the two characters, and people with curl do not.
    for how, spelling in {"encoded": quote(RUN_ID, safe=""), "as it is": RUN_ID}.items():
        task = f"{runs}/{spelling}/taskInstances/task"
        result = ask(f"with the run's id {how}", "GET", f"{task}/xcomEntries/return_value?deserialize=true")
        if result["value"] != ended.tasks[0].return_value or result["value"]["run_id"] != RUN_ID:
            raise EndedError("problem", f"With the run's id {how}, the API gave a wrong result.")

    def has_log() -> bool:
        content = ask("for a task's log", "GET", f"{task}/logs/1")["content"]
        return dags.GREETING in json.dumps(content, ensure_ascii=False)

    if not run.until(has_log, LOG_SECONDS, LOG_POLL_SECONDS):
        raise run.failure("The API did not give what the task printed.", ["api"])
    yield passed(
        "A run whose id holds : and + was triggered, and its result and its log were read.",
        Timing(
            what="From a trigger to the end of a run of one task (the estimate is a warm one)",
            seconds=between(ended.run_after, ended.ended_at),
            estimate=ONE_TASK_RUN_SECONDS,
        ),
    )
