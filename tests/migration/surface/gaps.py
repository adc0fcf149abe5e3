"""All of Airflow's listed surface that is missing here, cannot run or differs, by its reason.

A row is a finding's label without `airflow.`: `Class.member`, `function(argument)`, `function(argument=)` for
a default, `function(#argument)` for a position, or `Class<Base`. It may hold `*` and `{a,b}`, and start with
`2:` or `3:` for one Airflow. A reason starts with the most that it may cover, so that `*` hides no new gap.
"""

_TABLE = """
25 It loads and has no effect, with a warning.
    *({sla,sla_miss_callback,resources,run_as_user,executor,executor_config,access_control})
    sdk.DAG({disable_bundle_versioning,rerun_with_latest_version}) *.{BaseDeadlineReference,
    deadline_reference} sdk.DeadlineReference.register_custom_reference

22 It loads, and says what to use when it is run.
    *.SubDagOperator *.stub.stub DAG.{clear,create_dagrun,run,set_task_instance_state}
    utils.session.{create,provide}_session *.clear_task_instances models.dag.get_last_dagrun *.{DagModel,
    DagTag} models.{Log,Pool,RenderedTaskInstanceFields,SlaMiss,TaskFail,TaskReschedule}

44 The argument has another name, or is passed on in `**kwargs`.
    *.set_{up,down}stream(other) *.output_processor(result) *.is_async_callable(func)
    *.push_context_managed_*(*) *.parse_execution_date(*) *.object_hook(dct) *.{conn,
    ConnectionAccessor}.get(key) *.add(dataset) *.process_params(dag_run)
    *.source_task_instance.xcom_pull(*)
    models.XCom.{get_one,get_value,set}(*)

431 It reads or changes Airflow's database, or is how Airflow's scheduler uses a model.
    2:context.{ti,task_instance,dag_run}.* 2:context.inlet_events* models.{TaskInstance,DagRun,XCom,
    DagBag}[.<(]* models.{Variable,Connection}{<*,.on_db_load,.rotate_fernet_key} models.{Base,DagPickle,
    DagWarning,DbCallbackRequest,ID_LEN,Trigger,import_all_models} models.{dagbag,dagrun,taskinstance,
    xcom}.* models.BaseOperator.{get_task_instances,clear,run} 2:*({session,include_xcom})
    models.BaseOperator.xcom_push(execution_date) utils.session.find_session_idx DAG.{*_to_db,clear_dags,
    *concurrency_reached,deactivate_*,*_callback,fetch_dagrun,get_is_active,get_next_data_interval,
    get_*task_instances*,pickle*,set_*_state} datasets.expand_alias_to_datasets *.{handle_submit,count_dags,
    TaskStateTrigger,run_ordering,next_run_info_from_dag_model,run_info_from_dag_run}

72 It is how Airflow stores a DAG, or passes things between its own processes.
    *.{get_serialized_fields,serialize_for_task_group,serialized_fields,*serialize_xcom_arg,ser_model}
    *exceptions.*.serialize AirflowException.serialize *.{DagParam,Callback}.*serialize *.{model_config,
    model_post_init,from_asset_event_response,from_api_response} context.*.{build,type}
    *.{deserialization_allowed_class_fields,iter_dag_dependencies,trigger_event_discriminator} sdk.serde.*
    sdk.definitions.asset.{AssetAliasEvent,Asset*UniqueKey} datasets.{DatasetAliasEvent,extract_event_key}
    sdk.definitions.deadline.{*Deadline,DeadlineReferenceType,REFERENCE_TYPE_FIELD}
    *.ExternalTaskMarker.*external_clear*

221 It is a part of Airflow's own scheduler, runner, loader or commands, and ours work in another way.
    *.{expand_start_*,*mapped_ti_count,expand_mapped_task,get_task_map_length,deps,deps_for,
    priority_weight_total} *.{ExecutorSafeguard,ExecutionCallableRunner,ExpandableFactory,combine_hooks,
    wrap_skip,task_group_sig} *.{coerce_resources,db_safe_priority,event_loop,get_merged_defaults,
    parse_retries,*operator.partial,unwrap_*} *.{ensure_xcomarg_return_value,is_mappable_value,
    validate_mapping_kwargs,context_update_for_unmapped} *.{verify_callable,get_callback_path,
    resume_with_input,refresh_bash_command,overwrite_rtif_after_execution} *.{localize_partition_datetime,
    partition_mapper_info,compute_rollup_fingerprint,data_interval_for_events}
    timetables.base.Timetable.{get_partition_mapper,iter_partition_dagrun_infos}
    *.{Fail*InvalidTriggerRule.check,get_previous_dagrun_success,
    lazy_mapping_from_context} sdk.{log,plugins_manager,configuration}.* 2:context.conf.*
    lineage.{PIPELINE_*,*_lineage,get_backend} utils.{file,process_utils,platform,decorators,setup_teardown,
    log.logging_mixin}.* *.remove_task_decorator utils.helpers.* models.dag.* DAG.{validate_*,
    allow_future_exec_dates,is_fixed_time_schedule,next_dagrun_after_date,normalize_schedule,
    iter_invalid_owner_links,last_loaded,get_doc_md} sdk.DAG{.last_loaded,(task_group)}
    *(group_dict) DAG.iter_dagrun_infos_between(align) *Context.active contrib.{task_runner,utils.log}.*
    utils.operator_helpers.KeywordParameters* *.parse_netloc_to_hostname

158 It is the class of an object that Airflow makes, or that class's constructor. The object is compared.
    *.{*MappedOperator,OperatorPartial,ContextWrapper,Context,AssetStateStoreAccessor*}(*)
    *.context.{*Accessor,*Accessors,LazyDatasetEventSelectSequence} *.{AssetDefinition,MultiAssetDefinition}
    sdk.asset.* *.{SecretsMasker,RedactedIO,merge,reset_secrets_masker,get_sensitive_variables_fields}
    io.path.{TrackingFileWrapper,default} 2:context.{conn,var.*}.var *.ConnectionAccessor.var
    2:context.outlet_events*.{raw_key,dataset_alias_events}
    models.abstractoperator.AbstractOperator.task_display_name models.taskmixin.DAGNode.*
    triggers.base.Task*Event.task_instance_state *.TimeoutPosix.*

58 It is an error that only Airflow raises, or a detail of one.
    *exceptions.* *.NotMapped

82 It serves annotations, is one of Airflow's own constants, or is only imported there.
    *.{*Protocol,EdgeInfoType,PartitionMapperInfo,DiscoverableHook,AttributeRemoved,tracer,default_if_none}
    *<*.AssetEventTimeBound *.{CallbackState,JobState,DagRunTriggeredByType,TriggerFailureReason}
    *.{*_EXPECTED_TYPES,DB_SAFE_*,OPERATOR_DEFAULTS,TRIGGER_FAIL_REPR,SQL_ALCHEMY_CONN,*_CONTEXT_KEYS,
    FINISHED_STATES,TAG_MAX_LEN,DEFAULT_*,MAX_RETRY_DELAY,CYCLE_*,RE_SANITIZE_CONN_ID,TRUE_LIKE_VALUES,
    SECRETS_TO_SKIP_*,BLUE} *.State.{adoptable,terminating}_states *.attributes_not_supported_in_airflow_2
    2:context.macros.* contrib.{sensors.bash_sensor,utils.sendgrid}.*

90 It serves what Stillair lacks: sub-DAGs, resources, StatsD, Airflow's pages, hooks' lineage.
    *.{subdag,SkippedStatePropagationOptions} *(include_subdag*) *.operator_resources.* *stats.*
    sdk.lineage.* *.{HIDE_ATTRS_FROM_UI,get_default_view,AirflowJsonProvider,task_group_to_dict,
    *extra_link*,supports_lineage} *.utils.openlineage.* *.TimeoutWindows

12 Providers' own URI rules, a timetable's own run ids and an interval from a variable are not supported.
    *.{normalized_uri,normalize_noop} timetables.*.generate_run_id *.VariableInterval

191 The argument is taken by keyword only, or at its place in the other Airflow.
    *(#*)

16 The default is written in another way, or is the other Airflow's.
    *({ignore_first_depends_on_past,durable,dag_id,group,max_consecutive_failed_dag_runs,default_view,
    orientation,retry_exponential_backoff,timeout,poll_interval,conn_id}=)
    operators.python.task(python_callable)

2 Ours leads to the class where the newest provider has it.
    operators.{email_operator.EmailOperator,s3_file_transform_operator.S3FileTransformOperator}

6 Ours has the methods and not the base, so that classes can be mixed in either Airflow's order.
    *<utils.log.logging_mixin.LoggingMixin sensors.base.BaseSensorOperator<models.SkipMixin

8 It is not there yet.
    sdk.BaseOperator.{default_args,task_concurrency} *.BaseOperatorLink.name *.PackageIndexHook.conn
    *.redact(replacement) *.TaskInstanceKey.reduced
"""

GAPS = {}
for _group in _TABLE.strip().split("\n\n"):
    _heading, _rows = _group.split("\n", 1)
    _most, _reason = _heading.split(" ", 1)
    GAPS[_reason] = int(_most), _rows
