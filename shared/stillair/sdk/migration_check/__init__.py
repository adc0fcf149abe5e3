"""What a DAG file needs in order to run, for `stillair dags check`."""
