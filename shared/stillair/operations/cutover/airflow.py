"""The few things that a cutover asks of Airflow 2's or 3's REST API."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from itertools import islice
from typing import Any, TypeVar, cast
from urllib.parse import quote

from pydantic import AliasChoices, BaseModel, Field, ValidationError, create_model

from stillair.engine.states import RunState, RunType
from stillair.errors import StillairError
from stillair.operations.cutover.replies import (
    TheirAsset,
    TheirDag,
    TheirEvent,
    TheirInstance,
    TheirPartition,
    TheirRun,
    TheirXcom,
)
from stillair.operations.cutover.server import ReplyError, Server, UnreachableError

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

# How many entries are asked for at once. A server may give fewer.
PAGE = 100
# A server that never ends a list is given up on after this many entries.
LONGEST_LIST = 100_000
LAST_ASSET_RUN = {"order_by": "-run_after", "run_type": "asset_triggered"}
DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


@dataclass(frozen=True)
class Credentials:
    # Asks for a name and a password. It is called only with no token or session, once Airflow has answered.
    ask: Callable[[], tuple[str, str]]
    token: str | None = field(default=None, repr=False)
    # The value of Airflow 2's `session` cookie.
    session: str | None = field(default=None, repr=False)


class _Queued(BaseModel):
    asset: int | str = Field(validation_alias=AliasChoices("asset_id", "uri"))


class _Queue(BaseModel):
    queued_events: list[_Queued]


class Airflow:
    def __init__(self, server: Server, credentials: Credentials) -> None:
        self._server = server
        if credentials.token:
            server.identify("Authorization", f"Bearer {credentials.token}")
        if credentials.session:
            server.identify("Cookie", f"session={credentials.session.removeprefix('session=')}")
        self._api, self.version = self._find_api()
        self._is_2 = self._api == "api/v1"
        if not (credentials.token or credentials.session):
            self._sign_in(*credentials.ask())

    def dags(self) -> list[TheirDag]:
        """DAGs whose files are gone are included, since they keep their history."""
        query = {"order_by": "dag_id", "only_active" if self._is_2 else "exclude_stale": "false"}
        try:
            return self._whole(TheirDag, "dags", "dags", query, lambda dag: dag.dag_id)
        except ReplyError as error:
            if error.status not in DENIED or not self._is_2:
                raise
            hint = "For a password, Airflow 2 needs basic_auth among its [api] auth_backends."
            raise ReplyError(f"{error} {hint}", error.status) from None

    def details(self, dag: TheirDag) -> TheirDag:
        return self._get(TheirDag, _dag_path(dag.dag_id) + ("" if dag.is_gone else "/details"))

    def set_paused(self, dag_id: str, is_paused: bool) -> None:
        path = f"{self._api}/{_dag_path(dag_id)}"
        reply = self._server.ask(path, {"update_mask": "is_paused"}, "PATCH", {"is_paused": is_paused})
        if _parsed(TheirDag, reply, path).is_paused != is_paused:
            raise ReplyError(f"Airflow did not {'pause' if is_paused else 'unpause'} {dag_id}. Do so there.")

    def recent_runs(self, dag_id: str, count: int, has_timetable: bool) -> list[TheirRun]:
        """Oldest first: the latest, the unfinished, and those that a schedule and `prev_*` go on from."""
        by_date = {"order_by": "-execution_date"}
        if not self._is_2:
            by_date = {"order_by": "-logical_date", "logical_date_gte": "1970-01-01T00:00:00Z"}
        # The unfinished are read first, so that a run which ends meanwhile is in one list or the other.
        found = list(self._runs(dag_id, {"order_by": "id", "state": [RunState.QUEUED, RunState.RUNNING]}))
        found += islice(self._runs(dag_id, by_date | {"state": RunState.SUCCESS}, 1), 1)
        if not self._is_2:
            found += islice(self._runs(dag_id, by_date, count), count)
        needs_more = has_timetable
        for number, run in enumerate(
            self._runs(dag_id, by_date if self._is_2 else {"order_by": "-run_after"}), 1
        ):
            if number <= count or run.moves_schedule or run.run_type == "backfill":
                found.append(run)
            needs_more = needs_more and not run.moves_schedule
            if number >= count and not needs_more:
                break
        if any(run.dag_id != dag_id for run in found):
            raise ReplyError("Airflow answered with another DAG's runs. Check any proxy in front of it.")
        return sorted({run.run_id: run for run in found}.values(), key=lambda run: (run.due, run.run_id))

    def instances(self, run: TheirRun) -> list[TheirInstance]:
        # Airflow 2 cannot be asked for an order.
        path, query = f"{_run_path(run)}/taskInstances", {} if self._is_2 else {"order_by": "id"}
        found = self._whole(TheirInstance, path, "task_instances", query, lambda each: each.name)
        return [each for each in found if each.state != "removed"]

    @property
    def gives_xcoms(self) -> bool:
        """Before 2.10 a value comes only as Python's text for it."""
        return not self._is_2 or self._minor >= 10

    def xcoms(self, run: TheirRun) -> list[TheirXcom]:
        path = f"{_run_path(run)}/taskInstances/~/xcomEntries"
        return self._whole(TheirXcom, path, "xcom_entries", {}, lambda each: (each.name, each.key))

    def value(self, run: TheirRun, xcom: TheirXcom) -> Any:
        path = f"{_run_path(run)}/taskInstances/{_part(xcom.task_id)}/xcomEntries/{_part(xcom.key)}"
        reply = self._server.ask(f"{self._api}/{path}", {"map_index": xcom.map_index, "stringify": "false"})
        return _field("value", object, reply, path)

    def run(self, dag_id: str, run_id: str) -> TheirRun | None:
        return self._find(TheirRun, f"{self._api}/{_dag_path(dag_id)}/dagRuns/{_part(run_id)}")

    def last_asset_run_at(self, dag_id: str) -> datetime | None:
        query = {"order_by": "-execution_date"} if self._is_2 else LAST_ASSET_RUN
        runs = (each for each in self._runs(dag_id, query) if each.facts.run_type is RunType.ASSET_TRIGGERED)
        return next((run.due for run in runs), None)

    def queued_assets(self, dag_id: str) -> list[int | str]:
        """The assets that have events which no run of the DAG has taken: by id or, in Airflow 2, by URI."""
        if self._is_2 and self._minor < 9:
            raise ReplyError("The API of Airflow before 2.9 does not give queued events.")
        path = f"{_dag_path(dag_id)}/{'datasets/queuedEvent' if self._is_2 else 'assets/queuedEvents'}"
        queue = self._find(_Queue, f"{self._api}/{path}")
        return [each.asset for each in queue.queued_events] if queue else []

    def pending_partitions(self, dag_id: str) -> list[TheirPartition]:
        """Only the routes of Airflow's own pages give pending partitions."""
        path, found = f"ui/pending_partitioned_dag_run/{_part(dag_id)}", []
        for key in sorted(self._pending_keys(dag_id)):
            if partition := self._find(TheirPartition, path, {"partition_key": key}):
                found.append(partition)
            elif key in self._pending_keys(dag_id):
                raise ReplyError(f"Airflow lists the partition {key!r}, and /{path} does not give it.")
        return found

    def asset(self, id_or_uri: int | str) -> TheirAsset:
        return self._get(TheirAsset, f"{self._assets}/{_part(str(id_or_uri))}")

    def asset_of(self, event: TheirEvent) -> int | str:
        return str(event.uri) if self._is_2 else event.asset_id

    def events(self, asset_id: int | None = None) -> Iterator[TheirEvent]:
        """Newest first, of one asset or of all. One that comes meanwhile may make another come twice."""
        kind = self._assets.removesuffix("s")
        query = {"order_by": "-timestamp"} | ({} if asset_id is None else {f"{kind}_id": str(asset_id)})
        return self._listed(TheirEvent, f"{self._assets}/events", f"{kind}_events", query, PAGE)

    @property
    def _assets(self) -> str:
        return "datasets" if self._is_2 else "assets"

    @property
    def _minor(self) -> int:
        minor = self.version.partition(".")[2].partition(".")[0]
        return int(minor) if minor.isdecimal() else 0

    def _pending_keys(self, dag_id: str) -> set[str]:
        path, query = "ui/partitioned_dag_runs", {"dag_id": dag_id, "has_created_dag_run_id": "false"}
        listed = _field("partitioned_dag_runs", list[TheirPartition], self._server.ask(path, query), path)
        return {each.partition_key for each in listed}

    def _find(self, kind: type[M], path: str, query: dict[str, Any] | None = None) -> M | None:
        try:
            return _parsed(kind, self._server.ask(path, query), path)
        except ReplyError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def _find_api(self) -> tuple[str, str]:
        errors = []
        for api in ("api/v2", "api/v1"):
            try:
                return api, _field("version", str, self._server.ask(f"{api}/version"), f"{api}/version")
            except ReplyError as error:
                errors.append(error)
        said = next((str(error) for error in errors if error.status != HTTPStatus.NOT_FOUND), "")
        raise UnreachableError(
            f"Found no REST API of Airflow 2 or 3 at {self._server.url}. "
            + (said or "Give its web server's address, with its base path if it has one.")
        )

    def _sign_in(self, name: str, password: str) -> None:
        if self._is_2:
            pair = f"{name}:{password}".encode(errors="surrogateescape")
            self._server.identify("Authorization", f"Basic {b64encode(pair).decode()}")
            return
        try:
            reply = self._server.ask("auth/token", None, "POST", {"username": name, "password": password})
        except ReplyError as error:
            raise StillairError(f"{error} If this Airflow takes no passwords, give a token.") from None
        self._server.identify("Authorization", f"Bearer {_field('access_token', str, reply, 'auth/token')}")

    def _runs(self, dag_id: str, query: dict[str, Any], page: int = PAGE) -> Iterator[TheirRun]:
        return self._listed(TheirRun, f"{_dag_path(dag_id)}/dagRuns", "dag_runs", query, min(page, PAGE))

    def _whole(
        self, kind: type[M], path: str, name: str, query: dict[str, Any], identity: Callable[[M], object]
    ) -> list[M]:
        """If the order shifts between pages, one entry comes twice and another not at all."""
        for _ in range(3):
            found = list(self._listed(kind, path, name, query, PAGE))
            if len(set(map(identity, found))) == len(found):
                return found
        raise ReplyError(f"The list at /{path} changes as it is read. Try again when Airflow is quieter.")

    def _listed(self, kind: type[M], path: str, name: str, query: dict[str, Any], page: int) -> Iterator[M]:
        offset, entries = 0, None
        while True:
            reply = self._server.ask(f"{self._api}/{path}", query | {"limit": page, "offset": offset})
            total, before, entries = _field("total_entries", int, reply, path), entries, reply.get(name)
            is_cut_short = not entries and offset < total
            if not isinstance(entries, list) or is_cut_short or entries == before or offset > LONGEST_LIST:
                raise ReplyError(f"The list at /{path} does not end as it should. Check any proxy.")
            yield from (_parsed(kind, entry, path) for entry in entries)
            offset += len(entries)
            if offset >= total:
                return

    def _get(self, kind: type[M], path: str) -> M:
        return _parsed(kind, self._server.ask(f"{self._api}/{path}"), path)


def _parsed(kind: type[M], reply: object, path: str) -> M:
    try:
        return kind.model_validate(reply)
    except (ValidationError, OverflowError) as error:
        place = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else "date"
        raise ReplyError(
            f"The reply from /{path} is not what Airflow sends{f' (see its {place})' if place else ''}. "
            "Check the URL, and any proxy."
        ) from None


def _field(name: str, kind: type[T], reply: object, path: str) -> T:
    fields: dict[str, Any] = {name: kind}
    return cast(T, getattr(_parsed(create_model("Reply", **fields), reply, path), name))


def _part(text: str) -> str:
    """urllib3 would take a bare `.` or `..` for a step along the path."""
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="", errors="replace")


def _dag_path(dag_id: str) -> str:
    return f"dags/{_part(dag_id)}"


def _run_path(run: TheirRun) -> str:
    return f"{_dag_path(run.dag_id)}/dagRuns/{_part(run.run_id)}"
