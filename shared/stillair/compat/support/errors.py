"""Airflow's exceptions that Stillair never raises. Providers, policies and DAG code raise and catch them."""

from stillair.sdk import exceptions

_NAMES_BY_BASE: dict[type[Exception], str] = {
    exceptions.AirflowException: """AirflowClusterPolicyError AirflowDagInconsistent
        AirflowFileParseException AirflowWebServerTimeout BackfillUnfinished ConnectionNotUnique
        DagConcurrencyLimitReached InvalidStatsNameException NoAvailablePoolSlot
        PodMutationHookException PodReconciliationError SerializationError TaskConcurrencyLimitReached
        UnmappableOperator UnmappableXComLengthPushed UnmappableXComTypePushed VariableNotUnique
        XComForMappingNotPushed""",
    exceptions.AirflowFailException: "AirflowInactiveAssetInInletOrOutletException",
    exceptions.AirflowNotFoundException: "DagCodeNotFound",
    exceptions.RemovedInAirflow3Warning: "AirflowContextDeprecationWarning",
    ValueError: "DeserializingResultError",
}

for _base, _names in _NAMES_BY_BASE.items():
    globals().update({name: type(name, (_base,), {}) for name in _names.split()})
