"""The base classes of triggers."""

from stillair.compat.tables.names import Names, ours

MODULES: dict[str, Names] = {
    "airflow.triggers.base": ours(
        "sdk.triggers.base",
        "BaseEventTrigger BaseTaskEndEvent BaseTrigger StartTriggerArgs TaskFailedEvent TaskSkippedEvent "
        "TaskSuccessEvent TriggerEvent",
    ),
    "airflow.triggers.shared_stream": ours(
        "sdk.triggers.shared_streams",
        "AckTimeout AdvanceItem AdvanceOutcome SharedStreamProducer reject_shared_stream_event",
    ),
    "airflow.triggers.testing": ours("sdk.triggers.standard", "FailureTrigger SuccessTrigger"),
}
