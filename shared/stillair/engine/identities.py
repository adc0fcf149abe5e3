"""What stands where Airflow has a row's id. Tasks and the API derive the same ones."""

from uuid import UUID

from stillair.documents import digest
from stillair.engine.tries import RunFacts


def number_for(*names: str) -> int:
    """It never changes, and JavaScript holds it exactly."""
    return int(digest(*names, length=13), 16)


def uuid_for(*names: str) -> UUID:
    return UUID(digest(*names), version=4)


def try_uuid(run: RunFacts, instance: str, try_number: int) -> UUID:
    """As in Airflow, each try has its own, so that it can serve as an idempotency token."""
    return uuid_for(run.dag_id, run.run_id, run.run_after.isoformat(), instance, str(max(try_number, 1)))
