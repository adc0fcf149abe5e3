"""What a client can ask about the stack itself: its health, its version, its API, and who is calling."""

from datetime import datetime
from typing import Any, Literal

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import Field

from stillair.api.app import Api
from stillair.api.openapi import document
from stillair.api.reach import dags_by_tag
from stillair.api.rights import Role
from stillair.api.routing import AIRFLOW, OWN, Routes, ThisCall
from stillair.api.shapes import Reply
from stillair.compat.modules import AIRFLOW_VERSION
from stillair.errors import StillairError
from stillair.operations.stack.health import Ticking, ticking
from stillair.release import library_digest

routes = Routes(AIRFLOW, "Monitor")

Health = Literal["healthy", "unhealthy"]

caller_routes = Routes(OWN, "Caller")

document_routes = Routes("", "OpenAPI")


class BaseInfoResponse(Reply):
    status: Health


class SchedulerInfoResponse(Reply):
    status: Health
    latest_scheduler_heartbeat: str | None


class TriggererInfoResponse(Reply):
    status: str | None = None
    latest_triggerer_heartbeat: str | None = None


class DagProcessorInfoResponse(Reply):
    status: str | None = None
    latest_dag_processor_heartbeat: str | None = None


class HealthInfoResponse(Reply):
    metadatabase: BaseInfoResponse
    scheduler: SchedulerInfoResponse
    triggerer: TriggererInfoResponse
    dag_processor: DagProcessorInfoResponse


class VersionInfo(Reply):
    """`git_version` is a digest of the deployed Stillair."""

    version: str = Field(description="The version of the Airflow whose API this follows.")
    git_version: str = Field(description="stillair:DIGEST, the digest being that of the deployed code.")


class CallerRights(Reply):
    roles: list[Role]
    dag_tags: list[str] = Field(description="The caller may view all, and operate the DAGs with these tags.")
    dag_ids: list[str] = Field(description="The DAGs that have those tags now.")


class Caller(Reply):
    user: str
    stack: str
    now: datetime
    rights: CallerRights | None = Field(description="Null for a caller whom IAM judges.")


@routes.get("/monitor/health")
def get_health(call: ThisCall) -> HealthInfoResponse:
    """Whether DynamoDB answers, and the scheduler has ticked in the last three minutes

    A stack that is younger than that is healthy before its first tick. The status is 200 either way. The
    stack's age comes from its EventBridge schedule's `CreationDate`, which has not been tried on real AWS.

    `triggerer` and `dag_processor` are null, since Stillair has neither.
    """
    database: Health = "healthy"
    try:
        tick = ticking(call.store)
    except (BotoCoreError, ClientError, StillairError):
        call.store.runtime.log.exception("The last tick cannot be read", action="health_unread")
        database, tick = "unhealthy", Ticking(is_healthy=False, last_at=None)
    return HealthInfoResponse(
        metadatabase=BaseInfoResponse(status=database),
        scheduler=SchedulerInfoResponse(
            status="healthy" if tick.is_healthy else "unhealthy",
            latest_scheduler_heartbeat=tick.last_at.isoformat() if tick.last_at else None,
        ),
        triggerer=TriggererInfoResponse(),
        dag_processor=DagProcessorInfoResponse(),
    )


@routes.get("/version")
def get_version(call: ThisCall) -> VersionInfo:
    """The version of Airflow's API that is followed, and which Stillair is deployed"""
    digest = call.store.runtime.cached("library digest", library_digest)
    return VersionInfo(version=AIRFLOW_VERSION, git_version=f"stillair:{digest}")


@caller_routes.get("/me")
def get_caller(call: ThisCall) -> Caller:
    """The caller's name and rights, and the stack's name and time

    `rights` is null for a caller whom IAM judges.
    """
    runtime, rights = call.store.runtime, call.rights
    shown = None
    if rights is not None:
        dag_ids = dags_by_tag(call.store, rights)
        shown = CallerRights(roles=sorted(rights.roles), dag_tags=sorted(rights.dag_tags), dag_ids=dag_ids)
    return Caller(user=call.user, stack=runtime.settings.stack, now=runtime.now(), rights=shown)


@caller_routes.post("/me/operator", status=204, only_reads=True)
def check_operator() -> None:
    """Find out whether the caller may make changes

    This route does nothing. It is refused to all but an operator of the whole stack.
    """


@document_routes.get("/openapi.json")
def get_openapi(call: ThisCall) -> dict[str, Any]:
    """The OpenAPI document"""
    runtime = call.store.runtime
    return runtime.cached("openapi", lambda: document(runtime.cached("api", Api)))
