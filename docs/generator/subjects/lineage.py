"""What OpenLineage's events call some assets, as the scheduler names them."""

from docs.generator.markdown import code, table
from stillair.events.assets import normalize_uri
from stillair.rules.runs.dataset_names import dataset_name

URIS = (
    "s3://rides/raw",
    "postgres://db/shop/public/totals",
    "bigquery://project/shop/totals",
    "abfss://raw@acme.dfs.core.windows.net/rides",
    "arn:aws:glue:eu-west-1:123456789012:table/shop/totals",
    "pubsub://project/topics/rides",
    "file:///data/rides",
)


def dataset_names() -> str:
    rows = [[code(each) for each in (uri, *(dataset_name(normalize_uri(uri)) or ()))] for uri in URIS]
    return table(["An asset's URI", "Namespace", "Name"], rows)


BLOCKS = {"dataset-names": dataset_names}
