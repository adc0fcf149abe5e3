"""Who changed what through the API."""

from datetime import timedelta

from stillair.documents import Instant, JsonObject
from stillair.store.items import Item, Listing, Record, Write
from stillair.store.keys import Key, Kind


def change_key(number: int) -> Key:
    return Key(Kind.CHANGE, "", f"{number:020}")


def changes_group(dag_id: str) -> str:
    return f"CHANGES#{dag_id}"


class Change(Record):
    # Microseconds since 1970, or the next that was free.
    number: int
    at: Instant
    user: str
    operation: str
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    details: JsonObject = {}
    # Of the reply. None if the function did not live to give one.
    status: int | None = None

    @property
    def key(self) -> Key:
        return change_key(self.number)

    @property
    def listing(self) -> Listing | None:
        return Listing(changes_group(self.dag_id), self.key.name) if self.dag_id else None

    def keep_for(self, days: int) -> Write:
        """0 is for ever."""
        write = self.save()
        expiry = [Item.expires_at.set(int((self.at + timedelta(days)).timestamp()))] if days else []
        return Write(write.key, write.condition, [*write.actions, *expiry], record=self)
