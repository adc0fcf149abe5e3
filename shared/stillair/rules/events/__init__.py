"""The rules for an asset event: where it goes, how it counts there, and when its partition becomes a run.

The code uses these words.

- emission (Airflow's outlet event): An event in a task's result, before it is stored.
- event batch: A task's several events, or a replay's, which all reach a consumer before it is judged.
- route, placement: Where an event goes at one consumer; one of its downstream keys there.
- admit, delivery (Airflow's queued asset event): Count an event in a partition; the record of that, or of
  why not, which makes it count once.
- collection, arrival, member: What a partition has towards its next run; one event in it; one key of a
  rollup's window.
- judge, fire, firing: See whether a partition is complete or late; make its run; the number of that run's
  collection. To judge a task is to apply its trigger rule.
- anchor (Airflow's `to_partition_date`): What one mapper says is a downstream key's `partition_date`.
- epoch: A count of a DAG's changes of mapper or condition, after each of which waiting events are admitted
  again.
- readmission, superseded: Admitting waiting events again in a new epoch; the collections that held them.
- inherited: The earlier collections whose events a refresh takes as well.
- date writer: The one temporal mapper that gives a consumer's keys, and so its periods.
- review, stale dependency: A look at a stale partition; the mark by which a downstream one waits for it.
- period timer: The timer that notices a period for which no event has come.
"""
