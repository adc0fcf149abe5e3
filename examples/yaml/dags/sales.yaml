# Hours of sales roll up into days. Try it: stillair run examples/yaml/dags --from 2026-03-01 --until 2026-03-02
default:
  start_date: 2026-03-01
  tags: [sales]
  default_args:
    retries: 1
    retry_delay: 30 seconds

hourly_sales:
  schedule:
    __type__: CronPartitionTimetable
    cron: "0 * * * *"
    timezone: UTC
  tasks:
    extract:
      operator: airflow.providers.standard.operators.bash.BashOperator
      bash_command: "echo {{ dag_run.partition_key }}"
      outlets: [sales_by_hour]

daily_sales:
  schedule:
    __type__: PartitionedAssetTimetable
    assets: [sales_by_hour]
    default_partition_mapper:
      __type__: RollupMapper
      upstream_mapper: StartOfDayMapper
      window: DayWindow
  params:
    currency: EUR
  task_groups:
    regions:
      tooltip: One total for each region
  tasks:
    total:
      operator: airflow.providers.standard.operators.bash.BashOperator
      task_group_name: regions
      bash_command: "echo $REGION {{ dag_run.partition_key }} {{ params.currency }}"
      expand:
        env: [{REGION: north}, {REGION: south}]
    report:
      operator: airflow.providers.standard.operators.bash.BashOperator
      bash_command: "echo {{ dag_run.partition_date | ds }}"
      dependencies: [regions]
      outlets: [sales_by_day]
