"""What is stored and sent: each kind of item, its guarded writes, and how it is looked up. No I/O.

Older code keeps the fields that it does not know on records, on a task's result and on the documents inside
them, for as long as it keeps that document. A run's `progress` begins afresh at a clear, a partition's
`collection` at each run, and `WAITER`, `LATEST`, `FAILURE`, `LATE`, `REVIEW` and heartbeat items are
replaced whole.

Of what release f2b3b9a stored, a bundle with no options keeps the meaning that it was published with,
whatever its `config` says. A serialized DAG lacks `extra_links` and `task_docs`, so a DAG that has any gets
a new version at its next publication. Until then it also lacks `frees_worker`, so its sensors with a long
`execution_timeout` go to a long queue too. `CHANGE` items are listed with the audit log until they expire,
XComs in one line are read whole, and a rescheduled try with no `busy_seconds` is priced at 1 s for each
turn.

A bundle holds the DAG folder and, if there are any, `.stillair/settings.json`, `.stillair/plugins/` and
`.stillair/beside/`. A task's XComs are one JSON object with a line for each key, so that a worker can read
one without parsing the rest. A value that is not JSON is an object with its kind under `__xcom_type__`.
"""
