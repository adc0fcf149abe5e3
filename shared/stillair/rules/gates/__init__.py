"""The rules for gates: counting their slots, spreading a busy one over shards, and admitting its waiters.

The code uses these words.

- gate, claim, waiter (Airflow's pool, `parallelism`, `max_active_*`): Any limit with slots; the slots that
  a task or run needs of it; a run that waits there.
- spread, shard, fold: A busy gate is spread over several items, its shards, and folded back into one when
  it is quiet.
- grant: The steps of a full, spread gate's front waiters, in one transaction.
"""
