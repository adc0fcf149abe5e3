"""Testing a connection in a worker, for `stillair connections test`."""

from stillair.engine.tries import TryOutcome
from stillair.sdk.connections.connections import connection_called


def outcome_of_trial(conn_id: str) -> TryOutcome:
    """The job succeeds either way. The hook's message is its `error`, where secrets get masked."""
    try:
        works, message = connection_called(conn_id).test_connection()
    except Exception as error:
        works, message = False, str(error)
    return TryOutcome(result="success", answer={"works": bool(works)}, error=None if works else str(message))
