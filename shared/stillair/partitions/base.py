"""The mapper contract, and the mappers that treat a key as plain text."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from datetime import datetime
from typing import Any, ClassVar

from stillair.errors import DefinitionError, StillairError
from stillair.partitions.parts import Part, at_most

_ALLOWED_KEYS_SHOWN = 20


class UnmappableKeyError(StillairError, ValueError):
    """A mapper cannot turn this key into downstream keys."""


class PartitionMapper(Part, ABC):
    """Turns the partition key of an asset event into the keys of the runs that it feeds.

    A subclass defines `to_downstream`, and need not call `super().__init__()`. It may also define
    `to_partition_date`, which returns a time with a zone, and `carry_partition_date`. Inside a rollup it
    needs `decode_downstream`, `encode_upstream` and `expected_decoded_type`, unless members are plain text.
    One with `is_rollup = True` defines `to_upstream(key)`, and may have a `wait_policy`.

    `max_downstream_keys` counts repeated keys too, and only the outermost mapper's value counts.
    """

    is_rollup: ClassVar[bool] = False
    expected_decoded_type: ClassVar[type] = str
    # Also set here, for subclasses whose __init__ does not call ours.
    max_downstream_keys: int | None = None

    def __init__(self, *, max_downstream_keys: int | None = None) -> None:
        if max_downstream_keys is not None and not (
            isinstance(max_downstream_keys, int) and max_downstream_keys > 0
        ):
            raise DefinitionError(
                f"max_downstream_keys is {max_downstream_keys!r}. Give a whole number from 1 up, or omit it."
            )
        self.max_downstream_keys = max_downstream_keys

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        decodes = cls.decode_downstream is not PartitionMapper.decode_downstream
        encodes = cls.encode_upstream is not PartitionMapper.encode_upstream
        if decodes != encodes:
            missing = "encode_upstream" if decodes else "decode_downstream"
            raise TypeError(
                f"{cls.__name__} needs {missing} too: a rollup decodes its key, then encodes each member."
            )

    @abstractmethod
    def to_downstream(self, key: str) -> str | Iterable[str]:
        """One downstream key or several. Raises on a key that it cannot map."""

    def decode_downstream(self, downstream_key: str) -> Any:
        """The value from which a window lists its members."""
        return downstream_key

    def encode_upstream(self, decoded: Any) -> str:
        """A window's member, written as a producer would write its key."""
        return decoded  # type: ignore[no-any-return]

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        """The instant at which the key's period starts; None when keys are not times."""
        return None

    def carry_partition_date(self, source_partition_date: datetime | None) -> datetime | None:
        """The date that an event hands on to the run that it feeds."""
        return None

    def serialize(self) -> dict[str, Any]:
        return {} if self.max_downstream_keys is None else {"max_downstream_keys": self.max_downstream_keys}


class IdentityMapper(PartitionMapper):
    """Keeps the key. As the outermost mapper, it also carries the producer's `partition_date`."""

    def to_downstream(self, key: str) -> str:
        return key

    def carry_partition_date(self, source_partition_date: datetime | None) -> datetime | None:
        return source_partition_date


class AllowedKeyMapper(PartitionMapper):
    """Keeps a key that is on the list, and rejects any other."""

    def __init__(self, allowed_keys: list[str], *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.allowed_keys = text_list("allowed_keys", allowed_keys)

    def to_downstream(self, key: str) -> str:
        if key in self.allowed_keys:
            return key
        shown = [reprlib.repr(allowed) for allowed in self.allowed_keys[:_ALLOWED_KEYS_SHOWN]]
        hidden = len(self.allowed_keys) - len(shown)
        listing = (", ".join(shown) or "none") + (f" and {hidden:,} more" if hidden else "")
        raise UnmappableKeyError(f"The key {key!r} is not allowed. Allowed keys: {listing}.")

    def serialize(self) -> dict[str, Any]:
        return {"allowed_keys": list(self.allowed_keys), **super().serialize()}


class FixedKeyMapper(PartitionMapper):
    """Sends every key to one downstream key."""

    def __init__(self, downstream_key: str, *, max_downstream_keys: int | None = None) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        if not isinstance(downstream_key, str) or not downstream_key:
            raise DefinitionError(f"FixedKeyMapper was given {downstream_key!r}. Give it non-empty text.")
        self.downstream_key = downstream_key

    def to_downstream(self, key: str) -> str:
        return self.downstream_key

    def serialize(self) -> dict[str, Any]:
        return {"downstream_key": self.downstream_key, **super().serialize()}


def text_list(argument: str, values: Iterable[str]) -> list[str]:
    """A list of keys whose order is the same in every process."""
    if isinstance(values, str):
        raise DefinitionError(f"{argument} is one text. Give a list, such as [{values!r}].")
    listed = list(values)
    for value in listed:
        if not isinstance(value, str):
            raise DefinitionError(f"{argument} holds {value!r}. Partition keys are text, so quote it.")
    return sorted(listed) if isinstance(values, Set) else listed


def downstream_keys(mapper: PartitionMapper, key: str, limit: int) -> list[str]:
    """The mapper's answer as a list, whether it gave one key or several."""
    answer = mapper.to_downstream(key)
    keys = at_most(
        limit,
        answer if isinstance(answer, Iterable) and not isinstance(answer, str | bytes) else [answer],
        "The key maps to more than {limit} downstream keys. Raise max_downstream_keys, or fan out less.",
    )
    return [as_key(mapper, "to_downstream", found) for found in keys]


def one_downstream_key(mapper: PartitionMapper, key: str, role: str) -> str:
    answer = mapper.to_downstream(key)
    if not isinstance(answer, str):
        raise UnmappableKeyError(
            f"{type(mapper).__name__} gave a {type(answer).__name__}, but {role} must give exactly one key."
        )
    return answer


def as_key(mapper: object, method: str, value: object) -> str:
    if not isinstance(value, str):
        raise UnmappableKeyError(
            f"{type(mapper).__name__}.{method} gave {reprlib.repr(value)}. A partition key must be text."
        )
    return value
