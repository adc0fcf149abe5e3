"""The parts of Airflow's core that providers lean on, apart from the base classes."""
