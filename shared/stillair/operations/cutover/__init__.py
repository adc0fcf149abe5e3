"""Moving DAGs from a live Airflow. `docs/how-to/migrate.md` says what is promised."""
