"""`stillair dags`."""
