"""XComs that are not JSON. The tagged ones are as Airflow 3.3.2 stores them."""

from datetime import date
from decimal import Decimal

import pytest

from stillair.operations.cutover.translating import length_of, stored_xcom
from stillair.sdk.serializing.xcom import TYPE_KEY, decode


def tagged(name, data, version=1):
    return {"__classname__": name, "__version__": version, "__data__": data}


@pytest.mark.parametrize(
    "theirs, value, length",
    [
        (tagged("builtins.tuple", [1, tagged("decimal.Decimal", 1.5)]), (1, Decimal("1.5")), 2),
        (tagged("datetime.date", "2026-03-01", 2), date(2026, 3, 1), None),
        ([0] * 2000, [0] * 2000, 2000),
        ({TYPE_KEY: "only data"}, {TYPE_KEY: "only data"}, 1),
        (["(1,2)"], ["(1,2)"], 1),
    ],
)
def test_airflow_3s_values_are_brought_with_their_lengths(theirs, value, length):
    stored = stored_xcom(theirs, is_from_2=False)

    assert (decode(stored), length_of(stored)) == (value, length)


@pytest.mark.parametrize(
    "theirs",
    [
        [tagged("deltalake.table.DeltaTable", {"table_uri": "s3://t", "storage_options": {"a": "gAAAA"}})],
        tagged("unusual_prefix_0a1b_orders.Order", {"number": 1}),
        tagged("datetime.datetime", None),
    ],
)
def test_what_only_airflow_can_read_is_left_out(theirs):
    with pytest.raises(ValueError, match="Airflow"):
        stored_xcom(theirs, is_from_2=False)
