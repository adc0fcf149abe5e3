"""The scheduling rules: what is known and the time go in, and a plan comes out. Pure.

The code uses these words, and each package below has more of its own.

- stage: In the code, one environment of `stillair.toml`, which `--env` chooses.
- launcher (Airflow's ECS executor): The function that starts a Fargate container for each job of a queue.
- notifier, outbox: The function that sends alerts; the alerts that wait for one channel.
- heartbeat (Airflow's scheduler heartbeat): The time of the last tick.
- probe: The small job that `doctor` sends through each queue.
- source (Airflow's DAG bundle): What owns a DAG id: a published folder, or one document sent to the API. In
  the rules, a source is also a task that another is mapped over, or a stale upstream partition.
- serialized DAG, `dag_hash`: All that the scheduler knows of a DAG, as JSON, and its digest.
- head (Airflow's `DagModel`): A DAG's one item: its current version, whether it is paused, and its last and
  next scheduled run.
- retired (Airflow's stale DAG): No longer in its source. Its history stays.
- proposal: A definition that the scheduler has yet to accept or refuse.
- own timetable, own mapper (Airflow's custom timetable or mapper): A user's class, which only a worker
  runs.
- wake: A message that asks the scheduler to look at one item.
- agenda, duty: The wakes of one scheduler invocation; what it does for each kind of item.
- due time, check, timer: When the tick wakes an item. A timer is meant to fire on time, and a check only
  repairs.
- rule, plan, executor: A pure decision; its writes and messages, as data; the code that carries those out.
  It is not Airflow's executor.
- job (Airflow's workload): Work for a worker: a task, a callback, a parse, or a question to a user's mapper
  or timetable.
- attempt: One dispatch of a job. A try that is rescheduled or deferred has several.
- lease (Airflow's task heartbeat): A worker's claim on a job, renewed every 15 s. When it runs out, the
  task is a zombie, and its try fails.
- request for input (Airflow's HITL detail): The question that a task has asked a person.
- cause (Airflow's failed dependency): One part of the answer of `stillair why`. On a partition's run, what
  forced it: a refresh, a deadline or a person.
- `Standing`, `FateView`: In the API's schema: a partition's status, and a delivery.
- suspension: The scheduler doing nothing, during a backup's last scans or until a restore is released. A
  hold only keeps tasks from starting.
- survey: The code's name for the status report.
"""
