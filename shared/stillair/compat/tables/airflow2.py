"""The import paths of Airflow 2 and 1.10. Importing from one is a sign that a file was written for them."""

from stillair.compat.tables.airflow3 import MACROS, STANDARD, TIMEZONE
from stillair.compat.tables.names import Names, absent, names_in, ours, public

_CHAINS = "BaseOperator chain chain_linear cross_downstream"
_EMPTY = public("EmptyOperator DummyOperator=EmptyOperator")
_EMAIL = names_in("airflow.providers.smtp.operators.smtp", "EmailOperator")
_SENSOR = ours("sdk.sensors.base", "BaseSensorOperator PokeReturnValue poke_mode_only")
_CONNECTION = ours("compat.connections", "Connection")
_LINK = ours("sdk.extra_links", "BaseOperatorLink")

_AIRFLOW_2 = {
    **{module: names for module, names in STANDARD.items() if module.startswith(("operators", "sensors"))},
    "datasets": public("Dataset=Asset DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny"),
    "datasets.metadata": public("Metadata"),
    "decorators": public("dag setup task task_group teardown"),
    "hooks.base": public("BaseHook"),
    "hooks.filesystem": STANDARD["hooks.filesystem"],
    "hooks.subprocess": STANDARD["hooks.subprocess"],
    "macros": MACROS,
    "models": public("BaseOperator DAG Param SkipMixin Variable") | _LINK | _CONNECTION,
    "models.baseoperator": public(_CHAINS) | _LINK,
    "models.baseoperatorlink": _LINK,
    "models.connection": _CONNECTION,
    "models.dag": public("DAG dag"),
    "models.mappedoperator": ours("sdk.mapping", "MappedOperator"),
    "models.param": ours("sdk.params", "DagParam Param ParamsDict"),
    "models.skipmixin": public("SkipMixin"),
    "models.variable": public("Variable"),
    "models.xcom_arg": public("XComArg"),
    "notifications.basenotifier": public("BaseNotifier"),
    "operators.email": _EMAIL,
    "operators.generic_transfer": names_in(
        "airflow.providers.common.sql.operators.generic_transfer", "GenericTransfer"
    ),
    "operators.python": STANDARD["operators.python"] | public("task"),
    "operators.subdag": absent("SubDagOperator"),
    "sensors.base": _SENSOR,
    "sensors.time_sensor": STANDARD["sensors.time"],
    "timetables.datasets": ours("compat.helpers", "DatasetOrTimeSchedule"),
    "triggers.file": STANDARD["triggers.file"],
    "triggers.temporal": STANDARD["triggers.temporal"],
    "utils.context": public("Context") | ours("compat.helpers", "context_merge"),
    "utils.dates": ours("compat.helpers", "days_ago") | ours("schedules.cron", "cron_presets=PRESETS"),
    "utils.decorators": ours("compat.helpers", "apply_defaults"),
    "utils.edgemodifier": public("EdgeModifier Label"),
    "utils.task_group": public("TaskGroup"),
    "utils.template": public("literal"),
    "utils.timezone": TIMEZONE,
    "utils.trigger_rule": public("TriggerRule"),
    "utils.weekday": public("WeekDay"),
    "utils.weight_rule": public("WeightRule"),
}

_OLD_SENSORS = (
    _SENSOR
    | public("ExternalTaskSensor")
    | ours("sdk.sensors.clock", "TimeDeltaSensor TimeSensor")
    | names_in("airflow.providers.amazon.aws.sensors.s3", "S3KeySensor")
    | names_in("airflow.providers.common.sql.sensors.sql", "SqlSensor")
    | names_in("airflow.providers.http.sensors.http", "HttpSensor")
)

_AIRFLOW_1 = {
    "hooks": public("BaseHook"),
    "operators": public(
        "BaseOperator BashOperator BranchPythonOperator DummyOperator=EmptyOperator LatestOnlyOperator "
        "PythonOperator ShortCircuitOperator TriggerDagRunOperator"
    )
    | _EMAIL
    | _OLD_SENSORS
    | absent("SubDagOperator"),
    "operators.sensors": _OLD_SENSORS,
    "sensors": _OLD_SENSORS,
    "contrib.hooks.fs_hook": STANDARD["hooks.filesystem"],
    "contrib.sensors.bash_sensor": STANDARD["sensors.bash"],
    "contrib.sensors.file_sensor": STANDARD["sensors.filesystem"],
    "contrib.sensors.python_sensor": STANDARD["sensors.python"],
    "contrib.sensors.weekday_sensor": STANDARD["sensors.weekday"],
    "hooks.base_hook": public("BaseHook"),
    "operators.bash_operator": STANDARD["operators.bash"],
    "operators.branch_operator": STANDARD["operators.branch"],
    "operators.dagrun_operator": STANDARD["operators.trigger_dagrun"],
    "operators.dummy": _EMPTY,
    "operators.dummy_operator": _EMPTY,
    "operators.email_operator": _EMAIL,
    "operators.latest_only_operator": STANDARD["operators.latest_only"],
    "operators.python_operator": STANDARD["operators.python"],
    "operators.subdag_operator": absent("SubDagOperator"),
    "sensors.base_sensor_operator": _SENSOR,
    "sensors.date_time_sensor": STANDARD["sensors.date_time"],
    "sensors.external_task_sensor": STANDARD["sensors.external_task"],
    "sensors.time_delta_sensor": STANDARD["sensors.time_delta"],
}

_SQL_CHECKS = (
    "SQLCheckOperator SQLIntervalCheckOperator SQLThresholdCheckOperator SQLValueCheckOperator "
    "CheckOperator=SQLCheckOperator IntervalCheckOperator=SQLIntervalCheckOperator "
    "ThresholdCheckOperator=SQLThresholdCheckOperator ValueCheckOperator=SQLValueCheckOperator"
)
# Each old module, the provider's module that took its place, and its names.
_IN_PROVIDERS = f"""
    contrib.hooks.aws_athena_hook amazon.aws.hooks.athena AWSAthenaHook=AthenaHook
    contrib.hooks.aws_dynamodb_hook amazon.aws.hooks.dynamodb AwsDynamoDBHook=DynamoDBHook
    contrib.hooks.aws_glue_catalog_hook amazon.aws.hooks.glue_catalog AwsGlueCatalogHook=GlueCatalogHook
    contrib.hooks.aws_hook amazon.aws.hooks.base_aws AwsBaseHook AwsHook=AwsBaseHook
    contrib.hooks.aws_lambda_hook amazon.aws.hooks.lambda_function AwsLambdaHook=LambdaHook
    contrib.hooks.aws_logs_hook amazon.aws.hooks.logs AwsLogsHook
    contrib.hooks.aws_sns_hook amazon.aws.hooks.sns AwsSnsHook=SnsHook
    contrib.hooks.aws_sqs_hook amazon.aws.hooks.sqs SQSHook=SqsHook
    contrib.hooks.emr_hook amazon.aws.hooks.emr EmrHook
    contrib.hooks.ftp_hook ftp.hooks.ftp FTPHook FTPSHook
    contrib.hooks.redshift_hook amazon.aws.hooks.redshift_cluster RedshiftHook
    contrib.hooks.sftp_hook sftp.hooks.sftp SFTPHook
    contrib.hooks.slack_webhook_hook slack.hooks.slack_webhook SlackWebhookHook
    contrib.hooks.snowflake_hook snowflake.hooks.snowflake SnowflakeHook
    contrib.hooks.ssh_hook ssh.hooks.ssh SSHHook
    contrib.operators.aws_athena_operator amazon.aws.operators.athena AWSAthenaOperator=AthenaOperator
    contrib.operators.aws_sqs_publish_operator amazon.aws.operators.sqs SQSPublishOperator=SqsPublishOperator
    contrib.operators.awsbatch_operator amazon.aws.operators.batch AWSBatchOperator=BatchOperator
    contrib.operators.ecs_operator amazon.aws.operators.ecs ECSOperator=EcsRunTaskOperator
    contrib.operators.emr_add_steps_operator amazon.aws.operators.emr EmrAddStepsOperator
    contrib.operators.emr_create_job_flow_operator amazon.aws.operators.emr EmrCreateJobFlowOperator
    contrib.operators.emr_terminate_job_flow_operator amazon.aws.operators.emr EmrTerminateJobFlowOperator
    contrib.operators.s3_copy_object_operator amazon.aws.operators.s3 S3CopyObjectOperator
    contrib.operators.s3_delete_objects_operator amazon.aws.operators.s3 S3DeleteObjectsOperator
    contrib.operators.s3_list_operator amazon.aws.operators.s3 S3ListOperator
    contrib.operators.s3_to_sftp_operator amazon.aws.transfers.s3_to_sftp S3ToSFTPOperator
    contrib.operators.sftp_operator sftp.operators.sftp SFTPOperator
    contrib.operators.sftp_to_s3_operator amazon.aws.transfers.sftp_to_s3 SFTPToS3Operator
    contrib.operators.slack_webhook_operator slack.operators.slack_webhook SlackWebhookOperator
    contrib.operators.snowflake_operator snowflake.operators.snowflake SnowflakeOperator
    contrib.operators.sns_publish_operator amazon.aws.operators.sns SnsPublishOperator
    contrib.operators.ssh_operator ssh.operators.ssh SSHOperator
    contrib.sensors.aws_athena_sensor amazon.aws.sensors.athena AthenaSensor
    contrib.sensors.aws_sqs_sensor amazon.aws.sensors.sqs SQSSensor=SqsSensor
    contrib.sensors.emr_job_flow_sensor amazon.aws.sensors.emr EmrJobFlowSensor
    contrib.sensors.emr_step_sensor amazon.aws.sensors.emr EmrStepSensor
    contrib.sensors.ftp_sensor ftp.sensors.ftp FTPSensor FTPSSensor
    contrib.sensors.sftp_sensor sftp.sensors.sftp SFTPSensor
    hooks.S3_hook amazon.aws.hooks.s3 S3Hook provide_bucket_name
    hooks.dbapi common.sql.hooks.sql DbApiHook
    hooks.dbapi_hook common.sql.hooks.sql DbApiHook
    hooks.http_hook http.hooks.http HttpHook
    hooks.postgres_hook postgres.hooks.postgres PostgresHook
    hooks.slack_hook slack.hooks.slack SlackHook
    operators.check_operator common.sql.operators.sql {_SQL_CHECKS}
    operators.docker_operator docker.operators.docker DockerOperator
    operators.http_operator http.operators.http SimpleHttpOperator
    operators.postgres_operator postgres.operators.postgres PostgresOperator
    operators.redshift_to_s3_operator amazon.aws.transfers.redshift_to_s3 RedshiftToS3Operator
    operators.s3_file_transform_operator amazon.aws.operators.s3 S3FileTransformOperator
    operators.s3_to_redshift_operator amazon.aws.transfers.s3_to_redshift S3ToRedshiftOperator
    operators.slack_operator slack.operators.slack SlackAPIOperator SlackAPIPostOperator
    operators.sql common.sql.operators.sql BaseSQLOperator BranchSQLOperator {_SQL_CHECKS}
    sensors.http_sensor http.sensors.http HttpSensor
    sensors.s3_key_sensor amazon.aws.sensors.s3 S3KeySensor
    sensors.sql common.sql.sensors.sql SqlSensor
    sensors.sql_sensor common.sql.sensors.sql SqlSensor
"""
_ROWS = (row.split(maxsplit=2) for row in _IN_PROVIDERS.strip().splitlines())

MODULES: dict[str, Names] = {
    "airflow": public("Dataset=Asset"),
    **{f"airflow.{module}": names for module, names in (_AIRFLOW_2 | _AIRFLOW_1).items()},
    **{f"airflow.{old}": names_in(f"airflow.providers.{new}", names) for old, new, names in _ROWS},
}
