"""Having uv install a project's requirements, Airflow's providers among them, without Airflow.

`infra/build.py` imports this with no library installed.
"""
