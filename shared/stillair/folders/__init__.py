"""A DAG folder as data: its settings, its bundle, and the report of loading it."""
