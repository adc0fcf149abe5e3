"""Recording each command that changes a stack in its audit log.

A command's requests are watched, and the entry is stored just before the first that writes. So no command
has to declare anything, and one that only reads, is a dry run or gets no yes leaves no entry.
"""

import io
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import click
from botocore.exceptions import BotoCoreError, ClientError
from botocore.model import OperationModel

from stillair import names
from stillair.cli.failures import explain, is_denied
from stillair.cli.hints import STACK_OPTIONS
from stillair.cli.render.terminal import print_problems
from stillair.errors import StillairError
from stillair.operations.stack.connecting import Connection, connect
from stillair.records.keys import Key, Kind
from stillair.store.audit_log import AuditLog, Change
from stillair.store.stack import Store

# An AWS operation whose name begins with one of these changes nothing. The last two only read dead letters.
READS = (
    "BatchGet",
    "Describe",
    "Filter",
    "Get",
    "Head",
    "List",
    "Query",
    "Scan",
    "Receive",
    "ChangeMessageVis",
)
NOT_RECORDED = (*STACK_OPTIONS, "yes", "wait", "follow")
# Only the SAFE_ARGUMENTS of these commands are recorded, since any other text may be a secret.
COMMANDS_WITH_SECRETS = ("variables", "connections")
SAFE_ARGUMENTS = ("key", "conn_id", "conn_type", "action", "queue", "dag_id", "file_format")


def connect_audited(stack: str, session: boto3.Session) -> Connection:
    context = click.get_current_context()
    recorder = _Recorder(context)
    connection = connect(stack, session, recorder.see)
    recorder.store = connection.store
    context.call_on_close(lambda: recorder.end(_exit_status(sys.exception())))
    context.meta[__name__] = recorder
    return connection


def record_now() -> None:
    """For a command that must leave an entry although it may write nothing, or not through its connection."""
    if recorder := click.get_current_context().meta.get(__name__):
        recorder.begin()


class _Recorder:
    store: Store

    def __init__(self, context: click.Context) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._begun: tuple[AuditLog, Change] | None = None
        self._is_producer = False
        self._written: set[Key] = set()

    def see(self, params: dict[str, Any], model: OperationModel, **_: object) -> None:
        if model.name.startswith(READS) or str(params.get("Key")).startswith(names.AUDIT_LOG_FOLDER):
            return
        sends_event = params.get("QueueUrl") == self.store.runtime.settings.queue_url(names.EVENTS_QUEUE)
        with self._lock:
            if not (self._begun or (sends_event and self._is_producer)):
                self._begin(sends_event)
            if model.service_model.service_name == "dynamodb":
                self._written.update(_keys_written(params))

    def begin(self) -> None:
        with self._lock:
            if not self._begun:
                self._begin(sends_event=False)

    def _begin(self, sends_event: bool) -> None:
        runtime, words = self.store.runtime, _words(self._context)
        try:
            user = runtime.client("sts").get_caller_identity()["Arn"]
            operation = "_".join(["cli", *words]).replace("-", "_")
            change = Change(number=0, at=runtime.now(), user=user, operation=operation)
            change.describe({"command": " ".join(words), **_arguments(self._context)})
            log = AuditLog(self.store)
            log.begin(change)
        except (BotoCoreError, ClientError) as error:
            # The ProducerPolicy is given widely, so it may not add entries. The event records its sender.
            self._is_producer = sends_event and is_denied(error)
            if not self._is_producer:
                raise StillairError(
                    f"Nothing was changed, since the audit log could not be written. {explain(error)}"
                ) from None
        else:
            self._begun = log, change

    def end(self, exit_status: int) -> None:
        """The change has been made, so the command's own outcome stands whatever happens here."""
        if not self._begun:
            return
        log, change = self._begun
        runs = [key for key in self._written if key.kind is Kind.RUN]
        dag_ids = sorted(set(filter(None, map(_dag_of, self._written))))
        change.exit_status = exit_status
        change.describe({"dag_id": dag_ids[0]} if len(dag_ids) == 1 else {"changed_dags": dag_ids or None})
        change.describe({"run_id": runs[0].name} if len(runs) == 1 else {})
        try:
            log.end(change, dag_ids)
        except (BotoCoreError, ClientError) as error:
            print_problems([], [f"The audit log has this command, but not how it ended. {explain(error)}"])


def _words(context: click.Context) -> list[str]:
    return [*_words(context.parent), str(context.info_name)] if context.parent else []


def _arguments(context: click.Context) -> dict[str, Any]:
    has_secrets, arguments = _words(context)[0] in COMMANDS_WITH_SECRETS, {}
    for name, value in context.params.items():
        is_given = context.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT
        if not is_given or name in NOT_RECORDED or value in (None, ()):
            continue
        if isinstance(value, io.IOBase):
            arguments[name] = _storable(getattr(value, "name", "-"))
        elif isinstance(value, bool) or name in SAFE_ARGUMENTS or not has_secrets:
            is_pattern = name == "dag_id" and context.params.get("is_regex")
            arguments["dag_regex" if is_pattern else name] = _storable(value)
    return arguments


def _storable(value: object) -> object:
    """A file's name need not be UTF-8, but the entry must be."""
    if isinstance(value, tuple):
        return list(map(_storable, value))
    return click.format_filename(value) if isinstance(value, str | Path) else value


def _keys_written(request: dict[str, Any]) -> Iterator[Key]:
    for item in request.get("TransactItems", [{"Update": request}] if "Key" in request else []):
        if write := item.get("Update") or item.get("Delete"):
            yield Key.parse(write["Key"]["pk"]["S"], write["Key"]["sk"]["S"])


def _dag_of(key: Key) -> str | None:
    if key.kind is Kind.DAG:
        return key.name
    return key.owner if key.kind in (Kind.RUN, Kind.BACKFILL, Kind.PARTITION) else None


def _exit_status(error: BaseException | None) -> int:
    match error:
        case None:
            return 0
        case SystemExit(code=int(code)):
            return code
        case click.ClickException() | click.exceptions.Exit():
            return error.exit_code
        case click.Abort() | KeyboardInterrupt():
            return 1
    return 2
