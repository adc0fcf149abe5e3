"""The stack's health and version."""

from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import Field

from stillair.api.calls import ThisCall
from stillair.api.routing import AIRFLOW, Routes
from stillair.api.shapes import Reply
from stillair.compat.modules import AIRFLOW_VERSION
from stillair.errors import StillairError
from stillair.operations.stack.ticking import Ticking, ticking
from stillair.release import library_digest

routes = Routes(AIRFLOW, "Monitor")

Health = Literal["healthy", "unhealthy"]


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
    version: str = Field(description="Of the Airflow whose API this follows.")
    git_version: str = Field(description="stillair:DIGEST, the digest being that of the deployed code.")


@routes.get("/monitor/health")
def get_health(call: ThisCall) -> HealthInfoResponse:
    """Whether DynamoDB answers, and the scheduler has ticked in the last three minutes

    A stack that is younger than that is healthy before its first tick. The status is 200 either way.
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
