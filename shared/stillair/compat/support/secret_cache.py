"""`SecretCache`, for a team's own backend or tests. `Variable` and `Connection` do not read it."""

from datetime import datetime, timedelta

from stillair.sdk.configuration import conf
from stillair.sdk.timezone import utcnow

Key = tuple[str, str | None, str]


class SecretCache:
    """As in Airflow, it keeps nothing until `init` is called with the option `secrets.use_cache` set."""

    _entries: dict[Key, tuple[str | None, datetime]] | None = None

    class NotPresentException(Exception):
        """The cache has no such entry, or only one that is too old."""

    @classmethod
    def init(cls) -> None:
        if cls._entries is None and conf.getboolean("secrets", "use_cache", False):
            cls._entries = {}

    @classmethod
    def reset(cls) -> None:
        cls._entries = None

    @classmethod
    def get_variable(cls, key: str, team_name: str | None = None) -> str | None:
        return cls._get(("variable", team_name, key))

    @classmethod
    def get_connection_uri(cls, conn_id: str, team_name: str | None = None) -> str | None:
        return cls._get(("connection", team_name, conn_id))

    @classmethod
    def save_variable(cls, key: str, value: str | None, team_name: str | None = None) -> None:
        cls._save(("variable", team_name, key), value)

    @classmethod
    def save_connection_uri(cls, conn_id: str, uri: str | None, team_name: str | None = None) -> None:
        if uri is not None:
            cls._save(("connection", team_name, conn_id), uri)

    @classmethod
    def invalidate_variable(cls, key: str, team_name: str | None = None) -> None:
        (cls._entries or {}).pop(("variable", team_name, key), None)

    @classmethod
    def _get(cls, key: Key) -> str | None:
        entry = (cls._entries or {}).get(key)
        if entry is None or entry[1] < utcnow():
            raise cls.NotPresentException
        return entry[0]

    @classmethod
    def _save(cls, key: Key, value: str | None) -> None:
        if cls._entries is not None:
            seconds = conf.getint("secrets", "cache_ttl_seconds", 900)
            cls._entries[key] = value, utcnow() + timedelta(seconds=seconds)
