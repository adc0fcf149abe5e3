"""The names under `airflow.sdk`. This folder's `__init__.py` explains a row."""

# Several of Airflow's modules have all the names of one of these lists.
SDK_NAMES = """AllowedKeyMapper Asset AssetAlias AssetAll AssetAny AssetOrTimeSchedule AsyncCallback
    BaseBranchOperator BaseHook BaseNotifier BaseOperator BaseSensorOperator BranchMixIn ChainMapper
    Connection Context CronDataIntervalTimetable CronPartitionTimetable CronTriggerTimetable DAG DagRunState
    DayWindow DeadlineAlert DeadlineReference DeltaDataIntervalTimetable DeltaTriggerTimetable EdgeModifier
    EventsTimetable ExceptionRetryPolicy FanOutMapper FixedKeyMapper HourWindow IdentityMapper Label Metadata
    MinimumCount MonthWindow MultipleCronTriggerTimetable Param ParamsDict PartitionDeadline PartitionMapper
    PartitionedAssetTimetable PartitionedAtRuntime PokeReturnValue ProductMapper QuarterWindow RetryAction
    RetryDecision RetryPolicy RetryRule RollupMapper SegmentWindow SkipMixin StartOfDayMapper
    StartOfHourMapper StartOfMonthMapper StartOfQuarterMapper StartOfWeekMapper StartOfYearMapper SyncCallback
    TaskGroup TaskInstance TaskInstanceState TriggerRule Variable WaitForAll WeekWindow WeightRule Window
    XComArg YearWindow asset chain chain_linear cross_downstream dag get_current_context literal macros setup
    task task_group teardown"""
EXCEPTIONS = """AirflowBadRequest AirflowClusterPolicySkipDag AirflowClusterPolicyViolation
    AirflowConfigException AirflowDagCycleException AirflowDagDuplicatedIdException AirflowException
    AirflowFailException AirflowNotFoundException AirflowOptionalProviderFeatureException
    AirflowProviderDeprecationWarning AirflowRescheduleException AirflowRuntimeError AirflowSensorTimeout
    AirflowSkipException AirflowTaskTerminated AirflowTaskTimeout AirflowTimetableInvalid DagNotFound
    DagRunAlreadyExists DagRunNotFound DagRunTriggerException DownstreamTasksSkipped DuplicateTaskIdFound
    FailFastDagInvalidTriggerRule FailStopDagInvalidTriggerRule ParamValidationError PoolNotFound
    RemovedInAirflow3Warning RemovedInAirflow4Warning TaskAlreadyInTaskGroup TaskDeferralError
    TaskDeferralTimeout TaskDeferred TaskInstanceNotFound TaskNotFound XComNotFound"""
OTHER_EXCEPTIONS = """AirflowClusterPolicyError AirflowDagInconsistent AirflowFileParseException
    AirflowInactiveAssetInInletOrOutletException AirflowWebServerTimeout BackfillUnfinished
    ConnectionNotUnique DagCodeNotFound DagConcurrencyLimitReached DeserializingResultError
    InvalidStatsNameException NoAvailablePoolSlot PodMutationHookException PodReconciliationError
    SerializationError TaskConcurrencyLimitReached UnmappableOperator UnmappableXComLengthPushed
    UnmappableXComTypePushed VariableNotUnique XComForMappingNotPushed"""

ROWS = f"""
sdk stillair {SDK_NAMES}
sdk stillair.compat.xcoms BaseXCom
sdk stillair.sdk timezone
sdk stillair.sdk.assets.assets AssetAccessControl
sdk stillair.sdk.authoring.decorators result
sdk stillair.sdk.authoring.scope get_parsing_context
sdk stillair.sdk.configuration conf
sdk stillair.sdk.connections.backends SecretCache
sdk stillair.sdk.connections.object_storage ObjectStoragePath
sdk stillair.sdk.execution.state_store NEVER_EXPIRE ResumableJobMixin
sdk stillair.sdk.operators.extra_links BaseOperatorLink
sdk stillair.sdk.operators.python BaseAsyncOperator
sdk stillair.sdk.scheduling.deadlines BaseDeadlineReference deadline_reference
sdk stillair.sdk.triggers.base StartTriggerArgs
sdk stillair.sdk.watchers.declaring AssetWatcher
sdk._shared.configuration.exceptions stillair.sdk.exceptions AirflowConfigException
sdk._shared.listeners stillair.sdk.extensions.markers hookimpl=listener_hookimpl
sdk._shared.module_loading stillair.compat.support.helpers is_valid_dotpath
sdk._shared.secrets_masker stillair.compat.stand_ins _secrets_masker&SecretsMasker
sdk._shared.secrets_masker stillair.compat.support.helpers redact
sdk._shared.secrets_masker stillair.secrets.masking should_hide_value_for_key=is_sensitive
sdk._shared.secrets_masker typing Redactable=Any Redacted=Any
sdk.api.datamodels._generated stillair.sdk.scheduling.run_arguments DagRunType
sdk.bases.branch stillair BaseBranchOperator BranchMixIn
sdk.bases.decorator inspect is_async_callable=iscoroutinefunction
sdk.bases.decorator stillair.compat.support.operator_helpers KeywordParameters determine_kwargs
    get_unique_task_id is_decorated_task
sdk.bases.decorator stillair.sdk.authoring.mapping DecoratedMappedOperator
sdk.bases.decorator stillair.sdk.authoring.task_function DecoratedOperator Task=TaskFunction
    TaskDecorator=TaskFunction task_decorator_factory
sdk.bases.hook stillair BaseHook
sdk.bases.notifier stillair BaseNotifier
sdk.bases.operator abc BaseOperatorMeta=ABCMeta
sdk.bases.operator stillair BaseOperator chain chain_linear cross_downstream
sdk.bases.operator stillair.compat.support.operator_helpers coerce_timedelta
sdk.bases.operator stillair.sdk.operators.python BaseAsyncOperator
sdk.bases.operatorlink stillair.sdk.operators.extra_links BaseOperatorLink
sdk.bases.resumablejobmixin stillair.sdk.execution.state_store ResumableJobMixin
sdk.bases.secrets_backend stillair.sdk.connections.backends BaseSecretsBackend
sdk.bases.sensor stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue poke_mode_only
sdk.bases.skipmixin stillair SkipMixin
sdk.bases.skipmixin stillair.sdk.operators.branching XCOM_SKIPMIXIN_FOLLOWED XCOM_SKIPMIXIN_KEY
    XCOM_SKIPMIXIN_SKIPPED
sdk.bases.timetable stillair.schedules.base BaseTimetable=Timetable
sdk.bases.xcom stillair.compat.xcoms BaseXCom XCom resolve_xcom_backend
sdk.bases.xcom stillair.engine.tries XCOM_RETURN_KEY=RETURN_VALUE
sdk.configuration stillair.sdk.configuration conf
sdk.configuration stillair.sdk.connections.backends clear_secrets_backends_cache get_custom_secret_backend
    initialize_secrets_backends&ensure_secrets_loaded
sdk.definitions._internal.abstractoperator stillair AbstractOperator=BaseOperator
sdk.definitions._internal.abstractoperator stillair.names DEFAULT_OWNER DEFAULT_QUEUE=DEFAULT_TASK_QUEUE
sdk.definitions._internal.abstractoperator stillair.sdk.authoring.baseoperator DEFAULT_RETRY_DELAY
sdk.definitions._internal.contextmanager stillair.compat.support.blocks DagContext TaskGroupContext
sdk.definitions._internal.mixins stillair.sdk.authoring.dependencies DependencyMixin=Linkable
sdk.definitions._internal.node stillair.sdk.authoring.dependencies DAGNode=Node
sdk.definitions._internal.templater stillair.sdk.templating.templates Templater=Templated
sdk.definitions._internal.types stillair.compat.support.operator_helpers SET_DURING_EXECUTION is_arg_set
sdk.definitions._internal.types stillair.sdk.authoring.values ArgNotSet=Unset NOTSET
sdk.definitions.asset stillair.sdk.assets.assets Asset AssetAccessControl AssetAlias AssetAll AssetAny
    AssetBooleanCondition AssetNameRef AssetRef AssetUriRef BaseAsset Dataset Model
sdk.definitions.asset stillair.sdk.watchers.declaring AssetWatcher
sdk.definitions.asset.access_control stillair.sdk.assets.assets AssetAccessControl
sdk.definitions.asset.decorators stillair asset
sdk.definitions.asset.metadata stillair Metadata
sdk.definitions.callback stillair Callback&AsyncCallback SyncCallback
sdk.definitions.connection stillair Connection
sdk.definitions.context stillair Context get_current_context
sdk.definitions.context stillair.compat.support.operator_helpers context_merge render_template
    render_template_as_native render_template_to_string
sdk.definitions.context stillair.sdk.authoring.scope AirflowParsingContext get_parsing_context
sdk.definitions.dag stillair DAG dag
sdk.definitions.deadline stillair AsyncCallback DeadlineAlert DeadlineReference SyncCallback
sdk.definitions.deadline stillair.sdk.scheduling.deadlines BaseDeadlineReference deadline_reference
sdk.definitions.decorators stillair dag setup task task_group teardown
sdk.definitions.decorators stillair.sdk.authoring.decorators TaskDecoratorCollection result
sdk.definitions.decorators stillair.sdk.authoring.task_function TaskDecorator=TaskFunction
sdk.definitions.decorators.condition stillair.sdk.authoring.decorators run_if skip_if
sdk.definitions.decorators.setup_teardown stillair setup_task&setup teardown_task&teardown
sdk.definitions.decorators.setup_teardown stillair.sdk.authoring.setup_teardown ContextWrapper
    context_wrapper
sdk.definitions.decorators.task_group stillair task_group
sdk.definitions.edges stillair EdgeModifier Label
sdk.definitions.mappedoperator stillair.compat.support.operator_helpers prevent_duplicates
sdk.definitions.mappedoperator stillair.sdk.authoring.mapping MappedOperator OperatorPartial
sdk.definitions.param stillair.sdk.authoring.params DagParam Param ParamsDict process_params
sdk.definitions.partition_mappers.allowed_key stillair.partitions AllowedKeyMapper
sdk.definitions.partition_mappers.base stillair.partitions PartitionMapper RollupMapper is_rollup
sdk.definitions.partition_mappers.chain stillair.partitions ChainMapper
sdk.definitions.partition_mappers.fixed_key stillair.partitions FixedKeyMapper
sdk.definitions.partition_mappers.identity stillair.partitions IdentityMapper
sdk.definitions.partition_mappers.product stillair.partitions ProductMapper
sdk.definitions.partition_mappers.temporal stillair.partitions FanOutMapper StartOfDayMapper
    StartOfHourMapper StartOfMonthMapper StartOfQuarterMapper StartOfWeekMapper StartOfYearMapper
    _BaseTemporalMapper=TemporalMapper
sdk.definitions.partition_mappers.wait_policy stillair.partitions MinimumCount PartitionSatisfaction
    WaitForAll WaitPolicy
sdk.definitions.partition_mappers.window stillair.partitions DayWindow HourWindow MonthWindow
    QuarterWindow SegmentWindow WeekWindow Window YearWindow
sdk.definitions.retry_policy stillair ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule
sdk.definitions.taskgroup stillair TaskGroup
sdk.definitions.taskgroup stillair.sdk.authoring.groups MappedTaskGroup
sdk.definitions.template stillair literal
sdk.definitions.timetables.assets stillair.sdk.assets.schedules AssetOrTimeSchedule
    AssetTriggeredTimetable PartitionedAssetTimetable PartitionedAtRuntime
sdk.definitions.timetables.base stillair.schedules.base DagRunInfo DataInterval TimeRestriction Timetable
sdk.definitions.timetables.events stillair EventsTimetable
sdk.definitions.timetables.interval stillair CronDataIntervalTimetable DeltaDataIntervalTimetable
sdk.definitions.timetables.simple stillair.schedules ContinuousTimetable OnceTimetable
sdk.definitions.timetables.simple stillair.sdk.assets.schedules AssetOrTimeSchedule
    AssetTriggeredTimetable NullTimetable PartitionedAssetTimetable PartitionedAtRuntime
sdk.definitions.timetables.trigger stillair CronPartitionTimetable CronTriggerTimetable
    DeltaTriggerTimetable MultipleCronTriggerTimetable
sdk.definitions.variable stillair Variable
sdk.definitions.xcom_arg stillair XComArg
sdk.definitions.xcom_arg stillair.sdk.authoring.xcom_arg ConcatXComArg MapXComArg PlainXComArg=XComArg
    ZipXComArg
sdk.exceptions stillair.compat.support.errors {OTHER_EXCEPTIONS}
sdk.exceptions stillair.sdk.exceptions {EXCEPTIONS}
sdk.exceptions stillair.sdk.human_input.requests TaskAwaitingInput
sdk.execution_time.cache stillair.sdk.connections.backends SecretCache
sdk.execution_time.comms stillair.sdk.execution.xcom_backends XComResult=Stored
sdk.execution_time.context stillair.compat.support.operator_helpers AIRFLOW_VAR_NAME_FORMAT_MAPPING
    DEFAULT_FORMAT_PREFIX ENV_VAR_FORMAT_PREFIX context_get_outlet_events context_to_airflow_vars
sdk.execution_time.context stillair.sdk.assets.state_store AssetStateStoreAccessor=AssetStateStore
    AssetStateStoreAccessors=AssetStateStores
sdk.execution_time.context stillair.sdk.connections.connections ConnectionAccessor
sdk.execution_time.context stillair.sdk.connections.variables VariableAccessor=VariableReader
sdk.execution_time.context stillair.sdk.execution.context set_current_context=as_current
sdk.execution_time.context stillair.sdk.execution.state_store NEVER_EXPIRE
sdk.execution_time.hitl stillair.sdk.human_input.requests HITLUser get_hitl_detail_content_detail
    update_hitl_detail_response upsert_hitl_detail
sdk.execution_time.macros stillair.sdk.templating.macros datetime datetime_diff_for_humans dateutil ds_add
    ds_format ds_format_locale json random time timedelta uuid yaml
sdk.execution_time.secrets_masker stillair mask_secret
sdk.execution_time.secrets_masker stillair.compat.support.helpers redact
sdk.execution_time.secrets_masker stillair.secrets.masking DEFAULT_SENSITIVE_FIELDS
    should_hide_value_for_key=is_sensitive
sdk.execution_time.task_runner stillair RuntimeTaskInstance=TaskInstance
sdk.execution_time.task_runner stillair.sdk.extensions.listeners TaskRunnerMarker
sdk.execution_time.timeout stillair.compat.support.timeouts TimeoutPosix&timeout
sdk.execution_time.xcom stillair.compat.xcoms BaseXCom XCom resolve_xcom_backend
sdk.execution_time.xcom stillair.engine.tries XCOM_RETURN_KEY=RETURN_VALUE
sdk.io stillair.sdk.connections.filesystems ObjectStore Properties attach get_fs has_fs
sdk.io stillair.sdk.connections.object_storage ObjectStoragePath
sdk.io.fs stillair.sdk.connections.filesystems Properties get_fs has_fs
sdk.io.path stillair.sdk.connections.object_storage ObjectStoragePath
sdk.io.stat stillair.sdk.connections.object_storage stat_result
sdk.io.store stillair.sdk.connections.filesystems ObjectStore attach
sdk.io.typedef stillair.sdk.connections.filesystems Properties get_fs has_fs
sdk.lineage stillair.compat.support.operator_helpers get_hook_lineage_collector
sdk.listener stillair.sdk.extensions.listeners ListenerManager get_listener_manager
sdk.listener stillair.sdk.extensions.markers hookimpl=listener_hookimpl
sdk.log stillair mask_secret
sdk.log stillair.compat.support.helpers logger_at_level redact
sdk.log stillair.sdk.connections.secrets amask_secret
sdk.module_loading stillair.compat.support.helpers import_string iter_namespace qualname
sdk.observability.stats stillair.compat.support.stats Stats decr=Stats.decr gauge=Stats.gauge
    incr=Stats.incr timer=Stats.timer timing=Stats.timing
sdk.plugins_manager stillair.sdk.extensions.plugins AirflowPlugin
sdk.providers_manager_runtime stillair.sdk.loading.providers ProvidersManagerTaskRuntime=ProvidersManager
sdk.serde stillair.sdk.serializing.airflow_format CLASSNAME DATA SCHEMA_ID VERSION decode encode serialize
sdk.serde stillair.sdk.serializing.classes allow_class
sdk.serde stillair.sdk.serializing.serde DEFAULT_VERSION deserialize iter_pydantic_models
sdk.timezone stillair.sdk.timezone coerce_datetime convert_to_utc datetime from_timestamp is_localized
    is_naive make_aware make_naive parse utc utcnow
sdk.types stillair RuntimeTaskInstanceProtocol&TaskInstance
sdk.types stillair.sdk.execution.instance DagRunProtocol=DagRun TaskInstanceKey
sdk.yaml yaml dump safe_load
"""
