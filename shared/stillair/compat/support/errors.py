"""Airflow's exceptions that Stillair never raises. Providers, policies and DAG code raise and catch them."""

from stillair.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowNotFoundException,
    RemovedInAirflow3Warning,
)


class AirflowClusterPolicyError(AirflowException): ...


class AirflowDagInconsistent(AirflowException): ...


class AirflowFileParseException(AirflowException): ...


class AirflowInactiveAssetInInletOrOutletException(AirflowFailException): ...


class AirflowWebServerTimeout(AirflowException): ...


class BackfillUnfinished(AirflowException): ...


class ConnectionNotUnique(AirflowException): ...


class DagCodeNotFound(AirflowNotFoundException): ...


class DagConcurrencyLimitReached(AirflowException): ...


class DeserializingResultError(ValueError): ...


class InvalidStatsNameException(AirflowException): ...


class NoAvailablePoolSlot(AirflowException): ...


class PodMutationHookException(AirflowException): ...


class PodReconciliationError(AirflowException): ...


class SerializationError(AirflowException): ...


class TaskConcurrencyLimitReached(AirflowException): ...


class UnmappableOperator(AirflowException): ...


class UnmappableXComLengthPushed(AirflowException): ...


class UnmappableXComTypePushed(AirflowException): ...


class VariableNotUnique(AirflowException): ...


class XComForMappingNotPushed(AirflowException): ...


class AirflowContextDeprecationWarning(RemovedInAirflow3Warning): ...
