"""What a DAG file is written with: DAGs, tasks, groups, params and mapping."""
