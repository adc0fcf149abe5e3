"""Showing what a local stack is doing, from its log records."""

from collections import Counter
from typing import TYPE_CHECKING, Any, Self

from rich.status import Status
from rich.text import Text

from stillair.cli.render.terminal import badge, cell, console, plain
from stillair.cli.task_profile import where_aws_calls_go
from stillair.engine.monitoring import TOPIC

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage


class Progress:
    """Pass this as a stack's `on_log`. In a `with` block it also shows a spinner."""

    def __init__(self, quiet: bool, stage: "Stage | None" = None) -> None:
        self._quiet = quiet
        # Every stack sends alerts to its own topic, whether or not anyone listens.
        alerting = stage.alerting if stage else None
        self._is_topic_heard = bool(
            alerting and (TOPIC in alerting.alerts or alerting.alarms.emails or alerting.alarms.phones)
        )
        self._console = console(stderr=True)
        self._counts: Counter[str] = Counter()
        self._status = Status("Starting the local stack", console=self._console)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def announce(self, executes: bool, more: str = "") -> None:
        what_runs = (
            "Your code runs" if executes else "No task body runs, but each file's top-level code does,"
        )
        self.show(Text(f"{what_runs} on this machine. {where_aws_calls_go()} {more}".rstrip(), "dim"))

    def show(self, *parts: object) -> None:
        self._console.print(Text(" ").join(cell(part) for part in parts if part), soft_wrap=True)

    def __call__(self, record: dict[str, Any]) -> None:
        action, has_failed = record.get("action"), record.get("state") in ("failed", "up_for_retry")
        self._count(action)
        subject = _subject(record)
        if action == "task_failed" and record.get("try_number"):
            return  # The worker has reported this failure already, or has been reported lost.
        if record.get("level") not in ("INFO", "DEBUG"):
            self._show_problem(record, subject)
        elif has_failed or not self._quiet:
            self._show_news(record, subject, has_failed)

    def _show_problem(self, record: dict[str, Any], subject: str) -> None:
        word = "warning" if record.get("level") == "WARNING" else "error"
        why = record.get("reason") or record.get("error")
        self.show(badge(word), subject, record["message"], why and f"- {why}")
        for line in str(record.get("exception", "")).splitlines():
            self.show(Text(plain(line), "dim"))

    def _show_news(self, record: dict[str, Any], subject: str, has_failed: bool) -> None:
        action = record.get("action")
        if action == "task_output":
            for line in record["output"].split("\n"):
                self.show(Text(plain(f"{subject} |"), "dim"), line)
        elif action == "alert_sent":
            if record["channel"] != TOPIC:
                self.show(badge("alert"), subject, f"- sent to the channel {record['channel']}")
            elif self._is_topic_heard:
                self.show(badge("alert"), subject, "- sent to the stack's topic")
        elif action == "object_unmatched":
            self.show(badge("ignored"), record["object"], "- no watcher matches it")
        elif action == "run_started":
            self.show(badge("started"), subject)
        elif action in ("task_finished", "run_finished") or has_failed:
            self.show(badge(record["state"]), subject, record.get("error") and f"- {record['error']}")

    def _count(self, action: object) -> None:
        counts = self._counts
        counts[str(action)] += 1
        active = counts["run_started"] - counts["run_finished"]
        self._status.update(
            f"Runs: {active} active, {counts['run_finished']} finished. Tries: {counts['task_finished']}."
        )


def _subject(record: dict[str, Any]) -> str:
    name = ".".join(filter(None, (record.get("dag_id"), record.get("task_id"))))
    if record.get("map_index", -1) >= 0:
        name += f"[{record['map_index']}]"
    if record.get("watcher"):
        name = f"watcher {record['watcher']}"
    if record.get("callback"):
        name += f" {record['callback']} callback"
    run = record.get("partition_key") or record.get("run_id") or record.get("event_id")
    retry = f" try {record['try_number']}" if record.get("try_number", 1) > 1 else ""
    return f"{name} [{run}]{retry}".strip() if run else name


class TaskTestProgress(Progress):
    """The one task of `tasks test` shows its own output, and the command itself reports how it ended."""

    def __call__(self, record: dict[str, Any]) -> None:
        if record.get("action") != "task_finished":
            super().__call__(record)
