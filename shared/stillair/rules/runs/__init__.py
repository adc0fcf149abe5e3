"""The rules for a run: its creation, and each step of it.

The code uses these words.

- step (Airflow's one scheduling decision for a run): Taking in results and queueing what follows, in one
  transaction.
- kept task: A task that a worker claims in its own step, and runs with no message.
- lane: Ready tasks that the same gates hold up.
- progress: A run's tasks that are in flight, ready or on a timer. Finished ones are not listed.
- position, node (Airflow's task, task instance): A task's number in its DAG; an instance's number in its
  run.
- follower, join, tally (Airflow's downstream task): A task that waits for another; one that waits for
  several; its count of how they ended.
- amendment (Airflow's clear, mark, `dagrun_timeout`, `fail_fast`): A change that is stored on a run, and
  applied once the tasks that it touches have stopped.
- generation, kept, replay, parked: A count of a run's clears; the instances whose states a clear left;
  passing their results on again; those that wait for their task to expand first.
- pending result: A task's result that its downstream tasks have yet to take.
- left out, stranded (Airflow's a task outside its own dates): A task whose dates exclude the run; a task
  that waits for one, and so can never start.
- side job: A job that is no task: a callback, a parse or an evaluation.
- poll: One scheduler takes all the results of a wide run, and its workers send no wakes.
- remains: The task states that an expired run keeps.
- horizon: The time at which `stillair run` stops a DAG's schedule.
- memo (Airflow's `next_kwargs`): What a try keeps while it is rescheduled or deferred.
"""
