"""The other paths of what DAGs are made of, in Airflow 3 and, as `OLD`, in Airflow 2."""

from stillair.compat.tables.names import Names, names_in, ours, public


def _support(module: str, names: str) -> Names:
    return ours(f"compat.support.{module}", names)


_KINDS = {
    "bash": "bash_task _BashDecoratedOperator",
    "branch_external_python": "branch_external_python_task",
    "branch_python": "branch_task _BranchPythonDecoratedOperator",
    "branch_virtualenv": "branch_virtualenv_task",
    "external_python": "external_python_task",
    "python": "python_task _PythonDecoratedOperator",
    "python_virtualenv": "virtualenv_task",
    "sensor": "sensor_task DecoratedSensorOperator",
    "short_circuit": "short_circuit_task _ShortCircuitDecoratedOperator",
}
_COLLECTION = ours("sdk.authoring.decorators", "TaskDecoratorCollection") | ours(
    "sdk.authoring.task_function", "TaskDecorator=TaskFunction"
)
_CONDITIONS = ours("sdk.authoring.decorators", "run_if skip_if")
_SETUPS = ours("sdk.authoring.setup_teardown", "ContextWrapper context_wrapper") | public(
    "setup_task=setup teardown_task=teardown"
)
_SKIPS = ours("sdk.operators.branching", "XCOM_SKIPMIXIN_FOLLOWED XCOM_SKIPMIXIN_KEY XCOM_SKIPMIXIN_SKIPPED")
_RESULTS = ours("sdk.authoring.xcom_arg", "ConcatXComArg MapXComArg PlainXComArg=XComArg ZipXComArg")
_DECORATED = ours("sdk.authoring.mapping", "DecoratedMappedOperator") | ours(
    "sdk.authoring.task_function", "Task=TaskFunction"
)
_OPERATOR = names_in("abc", "BaseOperatorMeta=ABCMeta") | _support("small_helpers", "coerce_timedelta")
_RENDERING = _support("small_helpers", "render_template render_template_as_native render_template_to_string")
_CURRENT = ours("sdk.execution.context", "set_current_context=as_current") | _support(
    "small_helpers", "context_get_outlet_events"
)
_CACHE = ours("sdk.connections.backends", "SecretCache")
_DEADLINES = ours("sdk.scheduling.deadlines", "BaseDeadlineReference deadline_reference")
_DEFAULTS = ours("names", "DEFAULT_OWNER DEFAULT_QUEUE=DEFAULT_TASK_QUEUE") | ours(
    "sdk.authoring.baseoperator", "DEFAULT_RETRY_DELAY"
)
_TIMEOUT = _support("timeouts", "TimeoutPosix=timeout")
_PARAMS = ours("sdk.authoring.params", "process_params")
_NULL = ours("sdk.assets.schedules", "NullTimetable")
_ERRORS = _support(
    "errors",
    "AirflowClusterPolicyError AirflowDagInconsistent AirflowFileParseException AirflowWebServerTimeout "
    "AirflowInactiveAssetInInletOrOutletException BackfillUnfinished ConnectionNotUnique DagCodeNotFound "
    "DagConcurrencyLimitReached DeserializingResultError InvalidStatsNameException NoAvailablePoolSlot "
    "PodMutationHookException PodReconciliationError SerializationError TaskConcurrencyLimitReached "
    "UnmappableOperator UnmappableXComLengthPushed UnmappableXComTypePushed VariableNotUnique "
    "XComForMappingNotPushed",
)

# Under `airflow.providers.standard` in Airflow 3, and under `airflow` in Airflow 2.
_STANDARD = {
    **{f"decorators.{module}": ours("sdk.authoring.decorators", names) for module, names in _KINDS.items()},
    "hooks.package_index": ours("sdk.connections.hooks", "PackageIndexHook"),
    "hooks.subprocess": ours("sdk.operators.bash", "working_directory"),
    "operators.datetime": ours("sdk.operators.time_branches", "target_times_as_dates"),
    "operators.smooth": ours("sdk.operators.python", "SmoothOperator"),
    "operators.trigger_dagrun": ours("sdk.operators.extra_links", "TriggerDagRunLink")
    | ours("sdk.operators.trigger_run", "XCOM_LOGICAL_DATE_ISO XCOM_RUN_ID"),
    "sensors.external_task": ours("sdk.sensors.external", "XCOM_EXTERNAL_RUN_IDS")
    | ours("sdk.operators.extra_links", "ExternalDagLink ExternalTaskSensorLink=ExternalDagLink"),
    "triggers.external_task": ours("sdk.triggers.external", "DagStateTrigger WorkflowTrigger"),
}

_AIRFLOW_3 = {
    **{f"providers.standard.{module}": names for module, names in _STANDARD.items()},
    "exceptions": _ERRORS,
    "providers.standard.decorators.stub": ours("sdk.authoring.decorators", "stub"),
    "providers.standard.exceptions": ours(
        "sdk.sensors.external", "DuplicateStateError ExternalDagDeletedError"
    ),
    "providers.standard.utils.skipmixin": _SKIPS,
    "providers.standard.version_compat": _support("versions", "get_base_airflow_version_tuple")
    | _support("versions", " ".join(f"AIRFLOW_V_3_{minor}_PLUS" for minor in range(5)))
    | public("BaseOperator"),
    "providers.standard.utils.hitl": _support(
        "input_checks", "params_from_serialized validate_chosen_options validate_params validate_params_input"
    )
    | ours("sdk.human_input.requests", "validate_defaults=check_defaults validate_options=check_offered")
    | ours("sdk.human_input.operators", "raise_for_error_event=raise_for"),
    "sdk": ours("sdk.authoring.decorators", "result") | _CACHE | _DEADLINES,
    "sdk.definitions.deadline": _DEADLINES,
    "sdk.execution_time.cache": _CACHE,
    "secrets.cache": _CACHE,
    "sdk.bases.decorator": _DECORATED | _support("small_helpers", "is_decorated_task"),
    "sdk.bases.operator": _OPERATOR,
    "sdk.bases.operatorlink": ours("sdk.operators.extra_links", "BaseOperatorLink"),
    "sdk.definitions._internal.abstractoperator": _DEFAULTS | public("AbstractOperator=BaseOperator"),
    "sdk.execution_time.timeout": _TIMEOUT,
    "sdk.observability.stats": _support(
        "stats", "decr=Stats.decr gauge=Stats.gauge incr=Stats.incr timer=Stats.timer timing=Stats.timing"
    ),
    "utils.email": ours("compat.email", "send_mime_email"),
    "utils.timeout": _TIMEOUT,
    "sdk.bases.resumablejobmixin": ours("sdk.execution.state_store", "ResumableJobMixin"),
    "sdk.bases.skipmixin": _SKIPS,
    "sdk.bases.timetable": ours("schedules.base", "BaseTimetable=Timetable"),
    "sdk.definitions._internal.contextmanager": _support("blocks", "DagContext TaskGroupContext"),
    "sdk.definitions._internal.mixins": ours("sdk.authoring.dependencies", "DependencyMixin=Linkable"),
    "sdk.definitions._internal.node": ours("sdk.authoring.dependencies", "DAGNode=Node"),
    "sdk.definitions._internal.templater": ours("sdk.templating.templates", "Templater=Templated"),
    "sdk.definitions.asset": ours(
        "sdk.assets.assets", "AssetAccessControl AssetBooleanCondition Dataset Model"
    )
    | ours("sdk.watchers.declaring", "AssetWatcher"),
    "sdk.definitions.asset.access_control": ours("sdk.assets.assets", "AssetAccessControl"),
    "sdk.definitions.callback": public("Callback=AsyncCallback"),
    "sdk.definitions.context": _RENDERING,
    "sdk.definitions.decorators": _COLLECTION | ours("sdk.authoring.decorators", "result"),
    "sdk.definitions.decorators.condition": _CONDITIONS,
    "sdk.definitions.decorators.setup_teardown": _SETUPS,
    "sdk.definitions.mappedoperator": _support("small_helpers", "prevent_duplicates"),
    "sdk.definitions.param": _PARAMS,
    "sdk.definitions.taskgroup": ours("sdk.authoring.groups", "MappedTaskGroup"),
    "sdk.definitions.timetables.simple": _NULL,
    "sdk.definitions.xcom_arg": _RESULTS,
    "sdk.exceptions": _ERRORS,
    "sdk.execution_time.context": _CURRENT,
    "sdk.yaml": names_in("yaml", "dump safe_load"),
    "timetables.simple": _NULL,
    "utils.helpers": _RENDERING
    | _support(
        "small_helpers",
        "as_flattened_list as_tuple at_most_one is_container parse_template_string partition "
        "prevent_duplicates reduce_in_chunks",
    ),
    "utils.file": _support("small_helpers", "mkdirs"),
    "utils.net": _support("small_helpers", "get_host_ip_address") | names_in("socket", "getfqdn"),
    "utils.operator_helpers": _support("small_helpers", "make_kwargs_callable"),
    "utils.state": _support("states", "IntermediateTIState State TerminalTIState"),
    "utils.strings": _support("small_helpers", "get_random_string"),
}

_AIRFLOW_2 = {
    **_STANDARD,
    "datasets": ours("sdk.assets.assets", "BaseDataset=BaseAsset"),
    "decorators": _COLLECTION
    | ours("sdk.authoring.decorators", " ".join(names.split()[0] for names in _KINDS.values())),
    "decorators.base": _DECORATED,
    "decorators.condition": _CONDITIONS,
    "decorators.setup_teardown": _SETUPS,
    "decorators.task_group": public("task_group"),
    "lineage": _support("entities", "AUTO"),
    "lineage.entities": _support("entities", "Column File Table Tag User"),
    "models.abstractoperator": _DEFAULTS,
    "models.baseoperator": _OPERATOR,
    "models.dag": _support("blocks", "DagContext"),
    "models.mappedoperator": ours("sdk.authoring.mapping", "OperatorPartial"),
    "models.param": _PARAMS,
    "models.skipmixin": _SKIPS,
    "models.taskinstance": _CURRENT,
    "models.taskmixin": ours("sdk.authoring.dependencies", "DependencyMixin=Linkable TaskMixin=Linkable")
    | ours("sdk.authoring.dependencies", "DAGNode=Node"),
    "models.xcom_arg": _RESULTS,
    "utils.context": _support("small_helpers", "context_copy_partial context_get_outlet_events")
    | _support("errors", "AirflowContextDeprecationWarning"),
    "utils.dates": _support(
        "dates",
        "date_range datetime_to_nano infer_time_unit parse_execution_date round_time scale_time_units",
    ),
    "utils.python_virtualenv": _support("other_pythons", "prepare_virtualenv write_python_script"),
    "utils.task_group": ours("sdk.authoring.groups", "MappedTaskGroup")
    | _support("blocks", "TaskGroupContext"),
    "utils.timezone": _support("dates", "local_timezone parse_timezone td_format utc_epoch"),
}
MODULES: dict[str, Names] = {f"airflow.{module}": names for module, names in _AIRFLOW_3.items()}
OLD: dict[str, Names] = {f"airflow.{module}": names for module, names in _AIRFLOW_2.items()}
