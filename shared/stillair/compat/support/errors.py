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


class AirflowWebServerTimeout(AirflowException): ...


class BackfillUnfinished(AirflowException): ...


class ConnectionNotUnique(AirflowException): ...


class DagConcurrencyLimitReached(AirflowException): ...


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


class AirflowInactiveAssetInInletOrOutletException(AirflowFailException): ...


class DagCodeNotFound(AirflowNotFoundException): ...


class AirflowContextDeprecationWarning(RemovedInAirflow3Warning): ...


class DeserializingResultError(ValueError): ...
