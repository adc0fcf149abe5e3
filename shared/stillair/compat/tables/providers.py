"""Names under `airflow.providers`. The installed provider comes first, and these fill in what it lacks."""

from stillair.compat.tables import airflow3
from stillair.compat.tables.names import Names, absent, names_in, ours

PREFIX = "airflow.providers"
# An installed one of these is passed over.
REPLACED = ("standard",)
# DAG files that import these load without them.
STOOD_IN_FOR = ("common.compat", "docker", "fab")
# These hold several providers, and a provider's name has two parts.
FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft")

_AWS = f"{PREFIX}.amazon.aws"
_TABLE = {
    # Airflow always installs this provider, so DAG files use it with no requirement.
    "common.compat.sdk": airflow3.SDK | airflow3.EXCEPTIONS | ours("sdk.configuration", "conf"),
    "docker.operators.docker": absent("DockerOperator"),
    "docker.operators.docker_swarm": absent("DockerSwarmOperator"),
    # What later versions of the providers dropped, in favour of a class that does the same.
    "amazon.aws.operators.athena": names_in(f"{_AWS}.operators.athena", "AWSAthenaOperator=AthenaOperator"),
    "amazon.aws.operators.ecs": names_in(
        f"{_AWS}.operators.ecs", "ECSOperator=EcsRunTaskOperator EcsOperator=EcsRunTaskOperator"
    ),
    "amazon.aws.operators.glue": names_in(f"{_AWS}.operators.glue", "AwsGlueJobOperator=GlueJobOperator"),
    "amazon.aws.operators.glue_crawler": names_in(
        f"{_AWS}.operators.glue_crawler", "AwsGlueCrawlerOperator=GlueCrawlerOperator"
    ),
    "http.operators.http": names_in(f"{PREFIX}.http.operators.http", "SimpleHttpOperator=HttpOperator"),
    "postgres.operators.postgres": ours("compat.sql_operators", "PostgresOperator"),
    "snowflake.operators.snowflake": ours("compat.sql_operators", "SnowflakeOperator"),
}
MODULES: dict[str, Names] = {f"{PREFIX}.{module}": names for module, names in _TABLE.items()} | {
    f"{PREFIX}.{family}": {} for family in FAMILIES
}


def provider_of(module: str) -> str | None:
    """Such as `amazon` or `common.sql`."""
    parts = module.split(".")[2:] if module.startswith(f"{PREFIX}.") else []
    length = 2 if parts and parts[0] in FAMILIES else 1
    return ".".join(parts[:length]) if len(parts) >= length else None
