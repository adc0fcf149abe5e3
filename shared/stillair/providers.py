"""Airflow's providers, and what they need. `infra/build.py` imports this with no library installed."""

import re
from collections.abc import Mapping

# Stillair stands in for these distributions, at these versions.
AIRFLOWS_OWN = {
    "apache-airflow": "3.3.2",
    "apache-airflow-core": "3.3.2",
    "apache-airflow-task-sdk": "1.3.2",
    "apache-airflow-providers-standard": "1.22.1",
}
# Providers import these and leave it to Airflow to require them.
TAKEN_FOR_GRANTED = (
    "deprecated",
    "methodtools",
    "packaging",
    "python-slugify",
    "structlog",
    "tabulate",
    "tenacity",
)

PREFIX = "apache-airflow-providers-"
# The providers of Airflow 3.3 that DAGs import. The rest are executors, logins and the standard one.
PROVIDERS = frozenset(
    """
    airbyte akeyless alibaba amazon apache-beam apache-cassandra apache-drill apache-druid apache-flink
    apache-hdfs apache-hive apache-iceberg apache-impala apache-kafka apache-kylin apache-livy apache-pig
    apache-pinot apache-spark apache-tinkerpop apprise arangodb asana atlassian-jira clickhousedb cloudant
    cncf-kubernetes cohere common-ai common-compat common-io common-messaging common-sql databricks datadog
    dbt-cloud dingding discord docker elasticsearch exasol facebook ftp git github google grpc hashicorp http
    imap influxdb informatica jdbc jenkins microsoft-azure microsoft-mssql microsoft-psrp microsoft-winrm
    mongo mysql neo4j odbc openai openfaas openlineage opensearch opsgenie oracle pagerduty papermill pgvector
    pinecone postgres presto qdrant redis salesforce samba segment sendgrid sftp singularity slack smtp
    snowflake sqlite ssh tableau telegram teradata trino vertica vespa weaviate yandex ydb zendesk
    """.split()  # noqa: SIM905
)
OTHER_EXTRAS = {
    "aiobotocore": "amazon[aiobotocore]",
    "aws": "amazon",
    "azure": "microsoft-azure",
    "gcp": "google",
    "kubernetes": "cncf-kubernetes",
    "mssql": "microsoft-mssql",
    "pandas": "common-sql[pandas]",
    "polars": "common-sql[polars]",
    "s3": "amazon",
    "s3fs": "amazon[s3fs]",
}
# The oldest versions that are checked, from Airflow 2.10.0's constraints. Without these floors a resolver
# escapes any conflict by a version so old that it declares no ranges for its libraries, or lacks the extra.
_AIRFLOW_2_10 = """
    airbyte=3.8.1 alibaba=2.8.1 amazon=8.27.0 apache-beam=5.7.2 apache-cassandra=3.5.1 apache-drill=2.7.3
    apache-druid=3.10.2 apache-flink=1.4.2 apache-hdfs=4.4.2 apache-hive=8.1.2 apache-iceberg=1.0.0
    apache-impala=1.4.2 apache-kafka=1.5.0 apache-kylin=3.6.2 apache-livy=3.8.1 apache-pig=4.4.1
    apache-pinot=4.4.2 apache-spark=4.9.0 apprise=1.3.2 arangodb=2.5.1 asana=2.5.1 atlassian-jira=2.6.1
    cloudant=3.5.2 cncf-kubernetes=8.3.4 cohere=1.2.1 common-compat=1.1.0 common-io=1.4.0 common-sql=1.15.0
    databricks=6.8.0 datadog=3.6.1 dbt-cloud=3.9.0 dingding=3.5.1 discord=3.7.1 docker=3.12.3
    elasticsearch=5.4.2 exasol=4.5.3 facebook=3.5.2 ftp=3.10.1 github=2.6.2 google=10.21.1 grpc=3.5.2
    hashicorp=3.7.1 http=4.12.0 imap=3.6.1 influxdb=2.6.0 jdbc=4.4.0 jenkins=3.6.1 microsoft-azure=10.3.0
    microsoft-mssql=3.8.0 microsoft-psrp=2.7.1 microsoft-winrm=3.5.1 mongo=4.1.2 mysql=5.6.3 neo4j=3.6.1
    odbc=4.6.3 openai=1.2.2 openfaas=3.5.1 openlineage=1.10.0 opensearch=1.3.0 opsgenie=5.6.1 oracle=3.10.3
    pagerduty=3.7.2 papermill=3.7.2 pgvector=1.2.2 pinecone=2.0.1 postgres=5.11.3 presto=5.5.2 qdrant=1.1.2
    redis=3.7.1 salesforce=5.7.2 samba=4.7.1 segment=3.5.1 sendgrid=3.5.1 sftp=4.10.3 singularity=3.5.1
    slack=8.8.0 smtp=1.7.1 snowflake=5.6.1 sqlite=3.8.2 ssh=3.12.0 tableau=4.5.2 telegram=4.5.2 teradata=2.5.0
    trino=5.7.2 vertica=3.8.2 weaviate=2.0.0 yandex=3.11.2 ydb=1.2.0 zendesk=4.7.1
"""
# Before these versions, of Airflow 2.11, providers call get_pandas_df, which common SQL 3 dropped.
_BEFORE_GET_DF = """
    amazon=9.8 databricks=7.4 google=15.1 jdbc=5.2 microsoft-mssql=4.3 mysql=6.3 odbc=4.10 oracle=4.1
    postgres=6.2 slack=9.1 snowflake=6.3 sqlite=4.1 trino=6.2
"""


def _versions(table: str) -> dict[str, str]:
    return {PREFIX + name: version for name, version in re.findall(r"(\S+)=(\S+)", table)}


OLDEST = _versions(_AIRFLOW_2_10)
# What a package needs and does not declare, with the version from which that is not so. Either Airflow
# brings the library, or the package is older than the release of the library that breaks it.
_UNDECLARED: list[tuple[str, str | None, list[str]]] = [
    (f"{PREFIX}amazon", "9.20", ["sqlalchemy"]),
    (f"{PREFIX}cncf-kubernetes", None, ["dill", "sqlalchemy"]),
    (f"{PREFIX}common-sql", "1.30.3", ["sqlalchemy"]),
    # Its operators import its plugin for Airflow's web pages.
    (f"{PREFIX}databricks", "7.7.5", ["flask-appbuilder>=5"]),
    # From 2.1, postgresql:// means a driver that this provider does not bring.
    (f"{PREFIX}postgres", "6.5.2", ["sqlalchemy<2.1"]),
    (f"{PREFIX}sftp", None, ["asgiref"]),
    (f"{PREFIX}snowflake", None, ["aiohttp"]),
    (f"{PREFIX}ssh", "4.1.3", ["paramiko<4"]),
    ("astronomer-cosmos", None, ["asgiref", "httpx", "psutil", "sqlalchemy"]),
    # For the options of their tables in XComs, and for what a watcher's trigger keeps between turns.
    *((name, None, ["cryptography"]) for name in ("deltalake", "pyiceberg", f"{PREFIX}common-messaging")),
    *((name, mended, [f"{PREFIX}common-sql<3"]) for name, mended in _versions(_BEFORE_GET_DF).items()),
]


def undeclared_by(versions: Mapping[str, str]) -> dict[str, str]:
    """Further requirements of these distributions, each with the one that has it."""
    return {
        need: f"{name} {versions[name]}"
        for name, mended, needs in _UNDECLARED
        if name in versions and (mended is None or is_older(versions[name], mended))
        for need in needs
    }


def is_older(version: str, other: str) -> bool:
    first, second = ([int(part) for part in re.findall(r"\d+", each)] for each in (version, other))
    return first < second


def provider_of_extra(extra: str) -> str | None:
    """The requirement that `apache-airflow[extra]` stands for."""
    name = extra.lower().replace(".", "-").replace("_", "-")
    return PREFIX + OTHER_EXTRAS.get(name, name) if name in PROVIDERS or name in OTHER_EXTRAS else None


def provider_module(module: str) -> tuple[str, str] | None:
    """The provider's own top module and its requirement, for any module inside it."""
    parts = module.split(".")
    for length in (4, 3) if parts[:2] == ["airflow", "providers"] else ():
        if (name := "-".join(parts[2:length])) in PROVIDERS:
            return ".".join(parts[:length]), PREFIX + name
    return None
