"""Loading a DAG file, and serializing its DAGs."""
