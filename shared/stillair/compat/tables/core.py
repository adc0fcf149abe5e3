"""The names outside `airflow.sdk` and the providers. This folder's `__init__.py` explains a row."""

from stillair.compat.tables.sdk import EXCEPTIONS, OTHER_EXCEPTIONS

ROWS = f"""
airflow stillair AirflowException Asset DAG XComArg
airflow stillair.sdk.configuration conf
airflow stillair.sdk.execution.logs LoggingMixin
airflow[2] stillair Dataset=Asset
api.client.local_client stillair.compat.stand_ins Client
api.common.experimental.trigger_dag stillair.compat.stand_ins trigger_dag
api.common.trigger_dag stillair.compat.stand_ins trigger_dag
api_fastapi.auth.managers.models.resource_details stillair.compat.stand_ins AssetAliasDetails AssetDetails
api_fastapi.auth.managers.models.resource_details stillair.compat.support.airflow2
    DagAccessEntity=Permission
api_fastapi.common.types stillair.sdk.extensions.policies UIAlert
assets stillair Asset AssetAlias AssetAll AssetAny
assets stillair.compat.stand_ins expand_alias_to_assets
assets stillair.compat.support.airflow2 AssetAliasEvent
auth.managers.models.resource_details stillair.compat.stand_ins DatasetDetails&AssetDetails
auth.managers.models.resource_details stillair.compat.support.airflow2 DagAccessEntity=Permission
compat.functools functools cache cached_property
configuration airflow.sdk.configuration *
configuration stillair.compat.settings AIRFLOW_HOME
configuration stillair.sdk.configuration as_dict=conf.as_dict get=conf.get getboolean=conf.getboolean
    getfloat=conf.getfloat getint=conf.getint getsection=conf.getsection has_option=conf.has_option
contrib.hooks.fs_hook[2] stillair.sdk.connections.hooks FSHook
contrib.sensors.bash_sensor[2] stillair BashSensor
contrib.sensors.file_sensor[2] stillair FileSensor
contrib.sensors.python_sensor[2] stillair PythonSensor
contrib.sensors.weekday_sensor[2] stillair DayOfWeekSensor
contrib.utils.weekday[2] stillair WeekDay
dag_processing.dagbag stillair.sdk.loading.dagbag BundleDagBag&DagBag FileLoadStat
datasets[2] stillair Dataset=Asset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny
datasets[2] stillair.sdk.assets.assets BaseDataset=BaseAsset
datasets.metadata[2] stillair Metadata
decorators[2] stillair dag setup task task_group teardown
decorators[2] stillair.sdk.authoring.decorators TaskDecoratorCollection bash_task
    branch_external_python_task branch_task branch_virtualenv_task external_python_task python_task
    sensor_task short_circuit_task virtualenv_task
decorators[2] stillair.sdk.authoring.task_function TaskDecorator=TaskFunction
decorators.base stillair.compat.support.operator_helpers get_unique_task_id
decorators.base stillair.sdk.authoring.task_function DecoratedOperator TaskDecorator=TaskFunction
    task_decorator_factory
decorators.base[2] stillair.sdk.authoring.mapping DecoratedMappedOperator
decorators.base[2] stillair.sdk.authoring.task_function Task=TaskFunction
decorators.bash[2] stillair.sdk.authoring.decorators _BashDecoratedOperator bash_task
decorators.branch_external_python[2] stillair.sdk.authoring.decorators branch_external_python_task
decorators.branch_python[2] stillair.sdk.authoring.decorators _BranchPythonDecoratedOperator branch_task
decorators.branch_virtualenv[2] stillair.sdk.authoring.decorators branch_virtualenv_task
decorators.condition[2] stillair.sdk.authoring.decorators run_if skip_if
decorators.external_python[2] stillair.sdk.authoring.decorators external_python_task
decorators.python[2] stillair.sdk.authoring.decorators _PythonDecoratedOperator python_task
decorators.python_virtualenv[2] stillair.sdk.authoring.decorators virtualenv_task
decorators.sensor[2] stillair.sdk.authoring.decorators DecoratedSensorOperator sensor_task
decorators.setup_teardown[2] stillair setup_task=setup teardown_task=teardown
decorators.setup_teardown[2] stillair.sdk.authoring.setup_teardown ContextWrapper context_wrapper
decorators.short_circuit[2] airflow.providers.standard.decorators.short_circuit *
decorators.task_group[2] stillair task_group
exceptions stillair.compat.support.errors {OTHER_EXCEPTIONS}
exceptions stillair.sdk.exceptions {EXCEPTIONS}
hooks[2] stillair BaseHook
hooks.base[2] stillair BaseHook
hooks.base_hook[2] stillair BaseHook
hooks.filesystem[2] stillair.sdk.connections.hooks FSHook
hooks.package_index[2] stillair.sdk.connections.hooks PackageIndexHook
hooks.subprocess[2] airflow.providers.standard.hooks.subprocess *
io stillair.sdk.connections.filesystems Properties get_fs has_fs
io.path stillair.sdk.connections.object_storage ObjectStoragePath
io.storage stillair.sdk.connections.filesystems ObjectStore attach
io.store stillair.sdk.connections.filesystems ObjectStore attach
io.typedef airflow.sdk.io.typedef *
io.utils.stat stillair.sdk.connections.object_storage stat_result
lineage[2] stillair.compat.support.airflow2 AUTO
lineage.entities[2] stillair.compat.support.airflow2 Column File Table Tag User
lineage.hook stillair.compat.support.operator_helpers get_hook_lineage_collector
listeners stillair.sdk.extensions.markers hookimpl=listener_hookimpl
listeners.listener stillair.sdk.extensions.listeners ListenerManager get_listener_manager
listeners.types stillair.sdk.extensions.listeners AssetEvent
macros[2] airflow.sdk.execution_time.macros *
models stillair Operator=BaseOperator
models stillair.compat.stand_ins DagModel DagTag Log Pool RenderedTaskInstanceFields SlaMiss TaskFail
    TaskReschedule clear_task_instances
models stillair.compat.xcoms XCom
models stillair.sdk.loading.dagbag DagBag
models stillair.sdk.authoring.mapping MappedOperator
models stillair.sdk.models.dag_run DagRun
models stillair.sdk.models.task_instance TaskInstance=StoredInstance
models[2] stillair BaseOperator DAG Param SkipMixin Variable
models[2] stillair.compat.connections Connection
models[2] stillair.sdk.operators.extra_links BaseOperatorLink
models.abstractoperator stillair AbstractOperator=BaseOperator
models.abstractoperator[2] stillair.names DEFAULT_OWNER DEFAULT_QUEUE=DEFAULT_TASK_QUEUE
models.abstractoperator[2] stillair.sdk.authoring.baseoperator DEFAULT_RETRY_DELAY
models.asset stillair.compat.stand_ins expand_alias_to_assets
models.base stillair.compat.support.helpers ID_LEN
models.baseoperator[2] abc BaseOperatorMeta=ABCMeta
models.baseoperator[2] stillair BaseOperator chain chain_linear cross_downstream
models.baseoperator[2] stillair.compat.support.operator_helpers coerce_timedelta
models.baseoperator[2] stillair.sdk.operators.extra_links BaseOperatorLink
models.baseoperatorlink[2] stillair.sdk.operators.extra_links BaseOperatorLink
models.connection stillair.compat.connections CONN_ID_MAX_LEN sanitize_conn_id
models.connection[2] stillair.compat.connections Connection
models.dag stillair.compat.stand_ins DagModel DagTag clear_task_instances get_last_dagrun
models.dag[2] stillair DAG dag
models.dag[2] stillair.compat.support.blocks DagContext
models.dagbag stillair.sdk.loading.dagbag DagBag FileLoadStat
models.dagrun stillair.sdk.models.dag_run DagRun
models.log stillair.compat.stand_ins Log
models.mappedoperator[2] stillair.sdk.authoring.mapping MappedOperator OperatorPartial
models.operator stillair Operator=BaseOperator
models.param[2] stillair.sdk.authoring.params DagParam Param ParamsDict process_params
models.pool stillair.compat.stand_ins Pool
models.renderedtifields stillair.compat.stand_ins RenderedTaskInstanceFields
models.skipmixin[2] airflow.sdk.bases.skipmixin *
models.taskinstance stillair Context
models.taskinstance stillair.compat.stand_ins clear_task_instances
models.taskinstance stillair.sdk.execution.instance TaskInstanceKey
models.taskinstance stillair.sdk.models.task_instance TaskInstance=StoredInstance
models.taskinstance[2] stillair.compat.support.operator_helpers context_get_outlet_events
models.taskinstance[2] stillair.sdk.execution.context set_current_context=as_current
models.taskinstancekey stillair.sdk.execution.instance TaskInstanceKey
models.taskmixin[2] stillair.sdk.authoring.dependencies DAGNode=Node DependencyMixin=Linkable
    TaskMixin=Linkable
models.variable[2] stillair Variable
models.xcom airflow.sdk.bases.xcom *
models.xcom stillair.compat.xcoms MAX_XCOM_SIZE XComModel=XCom
models.xcom_arg[2] airflow.sdk.definitions.xcom_arg *
notifications.basenotifier[2] stillair BaseNotifier
operators[2] airflow.providers.amazon.aws.sensors.s3 S3KeySensor
operators[2] airflow.providers.common.sql.sensors.sql SqlSensor
operators[2] airflow.providers.http.sensors.http HttpSensor
operators[2] airflow.providers.smtp.operators.smtp EmailOperator
operators[2] stillair BaseOperator BashOperator BranchPythonOperator DummyOperator=EmptyOperator
    ExternalTaskSensor LatestOnlyOperator PythonOperator ShortCircuitOperator TriggerDagRunOperator
operators[2] stillair.compat.stand_ins SubDagOperator
operators[2] stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue poke_mode_only
operators[2] stillair.sdk.sensors.clock TimeDeltaSensor TimeSensor
operators.bash[2] stillair BashOperator
operators.bash_operator[2] stillair BashOperator
operators.branch[2] stillair BaseBranchOperator BranchMixIn
operators.branch_operator[2] stillair BaseBranchOperator BranchMixIn
operators.dagrun_operator[2] stillair.sdk.operators.extra_links TriggerDagRunLink
operators.dagrun_operator[2] stillair.sdk.operators.trigger_run DagIsPaused TriggerDagRunOperator
    XCOM_LOGICAL_DATE_ISO XCOM_RUN_ID
operators.datetime[2] airflow.providers.standard.operators.datetime *
operators.dummy[2] stillair DummyOperator&EmptyOperator
operators.dummy_operator[2] stillair DummyOperator&EmptyOperator
operators.email[2] airflow.providers.smtp.operators.smtp EmailOperator
operators.email_operator[2] airflow.providers.smtp.operators.smtp EmailOperator
operators.empty[2] stillair EmptyOperator
operators.generic_transfer[2] airflow.providers.common.sql.operators.generic_transfer GenericTransfer
operators.latest_only[2] stillair LatestOnlyOperator
operators.latest_only_operator[2] stillair LatestOnlyOperator
operators.python[2] stillair BranchPythonOperator PythonOperator ShortCircuitOperator get_current_context
    task
operators.python[2] stillair.sdk.operators.other_pythons BranchExternalPythonOperator
    BranchPythonVirtualenvOperator ExternalPythonOperator PythonVirtualenvOperator is_venv_installed
operators.python_operator[2] stillair BranchPythonOperator PythonOperator ShortCircuitOperator
    get_current_context
operators.python_operator[2] stillair.sdk.operators.other_pythons BranchExternalPythonOperator
    BranchPythonVirtualenvOperator ExternalPythonOperator PythonVirtualenvOperator is_venv_installed
operators.sensors[2] airflow.providers.amazon.aws.sensors.s3 S3KeySensor
operators.sensors[2] airflow.providers.common.sql.sensors.sql SqlSensor
operators.sensors[2] airflow.providers.http.sensors.http HttpSensor
operators.sensors[2] stillair ExternalTaskSensor
operators.sensors[2] stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue poke_mode_only
operators.sensors[2] stillair.sdk.sensors.clock TimeDeltaSensor TimeSensor
operators.smooth[2] stillair.sdk.operators.python SmoothOperator
operators.subdag[2] stillair.compat.stand_ins SubDagOperator
operators.subdag_operator[2] stillair.compat.stand_ins SubDagOperator
operators.trigger_dagrun[2] airflow.providers.standard.operators.trigger_dagrun *
operators.weekday[2] stillair BranchDayOfWeekOperator
partition_mappers.allowed_key stillair.partitions AllowedKeyMapper
partition_mappers.base airflow.sdk.definitions.partition_mappers.base *
partition_mappers.chain stillair.partitions ChainMapper
partition_mappers.fixed_key stillair.partitions FixedKeyMapper
partition_mappers.identity stillair.partitions IdentityMapper
partition_mappers.product stillair.partitions ProductMapper
partition_mappers.temporal airflow.sdk.definitions.partition_mappers.temporal *
partition_mappers.wait_policy airflow.sdk.definitions.partition_mappers.wait_policy *
partition_mappers.window airflow.sdk.definitions.partition_mappers.window *
plugins_manager stillair.sdk.extensions.plugins AirflowPlugin
policies stillair.sdk.extensions.markers hookimpl=policy_hookimpl
providers_manager stillair.sdk.loading.providers ProvidersManager
secrets stillair.sdk.connections.backends BaseSecretsBackend
secrets.base_secrets stillair.sdk.connections.backends BaseSecretsBackend
secrets.cache stillair.sdk.connections.backends SecretCache
secrets.environment_variables stillair.sdk.connections.backends CONN_ENV_PREFIX
    EnvironmentVariablesBackend VAR_ENV_PREFIX
secrets.local_filesystem stillair.sdk.connections.backends LocalFilesystemBackend
    get_connection_parameter_names load_configs_dict load_connections_dict load_variables
secrets.metastore stillair.sdk.connections.backends MetastoreBackend
security.kerberos stillair.compat.support.kerberos get_kerberos_principal renew_from_kt
security.permissions stillair.compat.support.airflow2 ACTION_CAN_CREATE=Permission
    ACTION_CAN_EDIT=Permission RESOURCE_DAG=Permission RESOURCE_DAG_RUN=Permission
security.utils stillair.compat.support.kerberos get_components replace_hostname_pattern
sensors[2] airflow.providers.amazon.aws.sensors.s3 S3KeySensor
sensors[2] airflow.providers.common.sql.sensors.sql SqlSensor
sensors[2] airflow.providers.http.sensors.http HttpSensor
sensors[2] stillair ExternalTaskSensor
sensors[2] stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue poke_mode_only
sensors[2] stillair.sdk.sensors.clock TimeDeltaSensor TimeSensor
sensors.base[2] stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue poke_mode_only
sensors.base_sensor_operator[2] stillair.sdk.sensors.base BaseSensorOperator PokeReturnValue
    poke_mode_only
sensors.bash[2] stillair BashSensor
sensors.date_time[2] stillair.sdk.sensors.clock DateTimeSensor DateTimeSensorAsync
sensors.date_time_sensor[2] stillair.sdk.sensors.clock DateTimeSensor DateTimeSensorAsync
sensors.external_task[2] airflow.providers.standard.sensors.external_task *
sensors.external_task_sensor[2] airflow.providers.standard.sensors.external_task *
sensors.filesystem[2] stillair FileSensor
sensors.python[2] stillair PythonSensor
sensors.time[2] stillair.sdk.sensors.clock TimeSensor TimeSensorAsync
sensors.time_delta[2] airflow.providers.standard.sensors.time_delta *
sensors.time_delta_sensor[2] stillair.sdk.sensors.clock TimeDeltaSensor TimeDeltaSensorAsync WaitSensor
sensors.time_sensor[2] stillair.sdk.sensors.clock TimeSensor TimeSensorAsync
sensors.weekday[2] stillair DayOfWeekSensor
serialization.definitions.assets stillair SerializedAsset=Asset SerializedAssetAlias=AssetAlias
serialization.definitions.mappedoperator stillair.compat.stand_ins SerializedMappedOperator
serialization.serde airflow.sdk.serde *
serialization.serialized_objects stillair.compat.stand_ins SerializedBaseOperator SerializedDAG
settings stillair.compat.connections initialize=initdb
settings stillair.compat.settings AIRFLOW_HOME DAGS_FOLDER PLUGINS_FOLDER TIMEZONE
settings stillair.compat.stand_ins Session engine
settings stillair.compat.support.helpers json
settings stillair.sdk.configuration conf
settings stillair.sdk.extensions.policies dag_policy get_airflow_context_vars pod_mutation_hook
    task_policy
stats stillair.compat.support.stats Stats
task.priority_strategy stillair.sdk.scheduling.weights PriorityWeightStrategy
task.trigger_rule stillair TriggerRule
task.weight_rule stillair WeightRule
timetables.assets airflow.sdk.definitions.timetables.assets *
timetables.base airflow.sdk.definitions.timetables.base *
timetables.datasets[2] stillair.compat.support.airflow2 DatasetOrTimeSchedule
timetables.events stillair EventsTimetable
timetables.interval stillair CronDataIntervalTimetable DeltaDataIntervalTimetable
timetables.simple airflow.sdk.definitions.timetables.simple *
timetables.simple stillair.sdk.assets.schedules DatasetTriggeredTimetable=AssetTriggeredTimetable
timetables.trigger airflow.sdk.definitions.timetables.trigger *
triggers.base stillair.sdk.triggers.base BaseEventTrigger BaseTaskEndEvent BaseTrigger StartTriggerArgs
    TaskFailedEvent TaskSkippedEvent TaskSuccessEvent TriggerEvent
triggers.external_task[2] stillair.sdk.triggers.external DagStateTrigger WorkflowTrigger
triggers.file[2] airflow.providers.standard.triggers.file *
triggers.shared_stream stillair.sdk.triggers.shared_streams AckTimeout AdvanceItem AdvanceOutcome
    SharedStreamProducer reject_shared_stream_event
triggers.temporal[2] stillair.sdk.triggers.standard DateTimeTrigger TimeDeltaTrigger
triggers.testing stillair.sdk.triggers.standard FailureTrigger SuccessTrigger
typing_compat typing Literal ParamSpec Protocol Self TypeGuard TypedDict runtime_checkable
utils.airflow_flask_app stillair.compat.support.airflow2 AirflowApp
utils.context stillair.sdk.connections.connections ConnectionAccessor
utils.context stillair.sdk.connections.variables VariableAccessor=VariableReader
utils.context[2] stillair Context
utils.context[2] stillair.compat.support.errors AirflowContextDeprecationWarning
utils.context[2] stillair.compat.support.operator_helpers context_copy_partial context_get_outlet_events
    context_merge
utils.dag_cycle_tester stillair.sdk.authoring.graph test_cycle&check_cycle
utils.dag_parsing_context stillair.sdk.authoring.scope AirflowParsingContext get_parsing_context
utils.dates[2] stillair.compat.support.dates date_range datetime_to_nano days_ago infer_time_unit
    parse_execution_date round_time scale_time_units
utils.dates[2] stillair.schedules.cron cron_presets=PRESETS
utils.db stillair.compat.connections merge_conn upgradedb&initdb
utils.db stillair.compat.stand_ins NEW_SESSION create_session provide_session
utils.decorators[2] stillair.compat.support.airflow2 apply_defaults
utils.deprecation_tools stillair.compat.support.helpers add_deprecated_classes
utils.edgemodifier[2] stillair EdgeModifier Label
utils.email stillair.compat.email build_mime_message get_email_address_list send_email send_email_smtp
    send_mime_email
utils.file stillair.compat.support.helpers mkdirs
utils.file stillair.sdk.loading.dagbag list_py_file_paths
utils.file tempfile TemporaryDirectory
utils.hashlib_wrapper stillair.compat.support.helpers md5
utils.helpers stillair chain cross_downstream
utils.helpers stillair.compat.support.helpers as_flattened_list as_tuple at_most_one chunks
    convert_camel_to_snake exactly_one is_container merge_dicts partition prune_dict reduce_in_chunks
    validate_key
utils.helpers stillair.compat.support.operator_helpers parse_template_string prevent_duplicates
    render_template render_template_as_native render_template_to_string
utils.json stillair.compat.support.airflow2 WebEncoder&AirflowJsonEncoder
utils.json stillair.sdk.serializing.airflow_format CLASSNAME DATA SCHEMA_ID VERSION serialize
utils.json stillair.sdk.serializing.serde XComDecoder XComEncoder deserialize
utils.log.logging_mixin stillair.sdk.execution.logs LoggingMixin
utils.log.secrets_masker airflow.sdk.execution_time.secrets_masker *
utils.module_loading stillair.compat.support.helpers import_string iter_namespace qualname
utils.net socket getfqdn
utils.net stillair.compat.support.helpers get_host_ip_address get_hostname
utils.operator_helpers stillair.compat.support.operator_helpers AIRFLOW_VAR_NAME_FORMAT_MAPPING
    DEFAULT_FORMAT_PREFIX ENV_VAR_FORMAT_PREFIX KeywordParameters context_to_airflow_vars determine_kwargs
    make_kwargs_callable
utils.platform getpass getuser
utils.process_utils stillair.compat.support.airflow2 execute_in_subprocess
utils.process_utils stillair.compat.support.helpers patch_environ
utils.python_virtualenv[2] airflow.providers.standard.utils.python_virtualenv *
utils.session stillair.compat.stand_ins NEW_SESSION create_session provide_session
utils.state stillair DagRunState TaskInstanceState
utils.state stillair.compat.support.states IntermediateTIState State TerminalTIState
utils.strings stillair.compat.support.helpers get_random_string to_boolean
utils.task_group[2] stillair TaskGroup
utils.task_group[2] stillair.compat.support.blocks TaskGroupContext
utils.task_group[2] stillair.sdk.authoring.groups MappedTaskGroup
utils.template[2] stillair literal
utils.timeout stillair.compat.support.timeouts TimeoutPosix&timeout
utils.timezone[2] airflow.sdk.timezone *
utils.timezone[2] stillair.compat.support.dates local_timezone parse_timezone td_format utc_epoch
utils.trigger_rule[2] stillair TriggerRule
utils.types stillair.sdk.authoring.values ArgNotSet=Unset NOTSET
utils.types stillair.sdk.scheduling.run_arguments DagRunType
utils.weekday[2] stillair WeekDay
utils.weight_rule[2] stillair WeightRule
utils.xcom stillair.compat.xcoms MAX_XCOM_SIZE
utils.xcom stillair.engine.tries XCOM_RETURN_KEY=RETURN_VALUE
utils.yaml yaml FullLoader SafeLoader YAMLError dump load safe_dump safe_load safe_load_all
version stillair.compat.modules version=AIRFLOW_VERSION
www.auth stillair.compat.support.airflow2 has_access_dag&has_access
www.utils stillair.sdk.extensions.policies UIAlert
www.views stillair.compat.support.airflow2 AirflowBaseView
"""
