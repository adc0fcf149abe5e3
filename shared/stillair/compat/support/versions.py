"""The standard provider's `version_compat`, which operators that began as a copy of its own import."""

from stillair.compat.modules import AIRFLOW_VERSION


def get_base_airflow_version_tuple() -> tuple[int, ...]:
    return tuple(map(int, AIRFLOW_VERSION.split(".")))


AIRFLOW_V_3_0_PLUS, AIRFLOW_V_3_1_PLUS, AIRFLOW_V_3_2_PLUS, AIRFLOW_V_3_3_PLUS, AIRFLOW_V_3_4_PLUS = (
    get_base_airflow_version_tuple() >= (3, minor) for minor in range(5)
)
