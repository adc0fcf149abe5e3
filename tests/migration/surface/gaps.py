"""All of Airflow's listed surface that is missing here, cannot run or differs, by its reason.

A row is a finding's label without `airflow.`, and may hold `*`.
"""

GAPS: dict[str, str] = {}
