"""`AssetWatcher`: a trigger whose events are an asset's."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from stillair import limits
from stillair.errors import DefinitionError
from stillair.sdk.authoring.values import as_duration
from stillair.sdk.class_paths import class_at


@dataclass
class AssetWatcher:
    """For an asset's `watchers`. `interval` is the pause between two looks while nothing comes.

    Airflow has no such argument. Its default is the option `triggerer.watcher_interval`, and 0 for Redis's
    pub/sub. As in Airflow, the event's `extra` is `{"from_trigger": true, "payload": ...}`. A time in a
    payload arrives as text, and a tuple as a list.

    Triggers with the same class and arguments are one, and each watched asset gets each event. The arguments
    are not stored or logged. Turns run on the default queue, unless a route has the trigger's class as its
    `operator`, and take no slot of a pool. Unpausing a consumer that does not itself declare the watcher
    starts it within 5 minutes. A trigger that keeps values between turns needs `cryptography` in the
    requirements.

    `stillair run` and the pytest fixture give it turns until one brings no event, 10 at most.
    """

    name: str
    trigger: Any
    _: KW_ONLY
    interval: Any = None

    def __post_init__(self) -> None:
        # Triggers import XComs, which import assets.
        from stillair.sdk.triggers.base import BaseEventTrigger

        if not isinstance(self.name, str):
            raise DefinitionError(f"A watcher's name is text, not a {type(self.name).__name__}.")
        limits.check_id("watcher name", self.name)
        if not isinstance(self.trigger, BaseEventTrigger):
            raise DefinitionError(
                f"The trigger of the watcher {self.name!r} is a {type(self.trigger).__name__}, which does "
                "not inherit BaseEventTrigger. Give one that does, such as MessageQueueTrigger."
            )
        if self.interval is not None:
            self.interval = as_duration("A watcher's interval", self.interval).total_seconds()


def rebuilt(trigger: Any) -> Any:
    """What runs is what `serialize` describes, as in Airflow: for a `MessageQueueTrigger`, its provider's."""
    from stillair.sdk.serializing import xcom

    path, arguments = trigger.serialize()
    # A class in a DAG's own file has no path by which it could be imported.
    is_own = path.rpartition(".")[2] == type(trigger).__name__
    build = type(trigger) if is_own else class_at(path)
    return build(
        **{name: xcom.decode(xcom.encode(f"{path}.{name}", each)) for name, each in arguments.items()}
    )
