"""Which of our names each of Airflow's modules has."""
