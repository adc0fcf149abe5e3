"""Commands and the API run none of a team's code, so they cannot see what its secrets backend has."""

from stillair.records.keys import Kind
from stillair.records.sources import Source
from stillair.store.stack import Store


def note_of_unseen(store: Store) -> str:
    """Empty unless published DAGs have a secrets backend."""
    sources = store.db.records(Source, Kind.SOURCE, "")
    paths = dict.fromkeys(path for source in sources for path in source.secrets_backends)
    if not paths:
        return ""
    return (
        f"Tasks first ask the secrets backend {' and '.join(paths)}, which is neither read nor changed here. "
        "What it has takes the place of the stack's own variables and connections."
    )
