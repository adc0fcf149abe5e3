"""As in Airflow 3.3.2, which checks `date-time` only where rfc3339-validator is installed."""

import pytest

from stillair import Param
from stillair.engine.params import ParamValidationError, check_conf


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("date-time", "2026-03-01T06:00:00.5Z", ["soon", "", "2026-02-30T06:00:00Z", "2026-03-01T06:00:00"]),
        ("date", "2026-03-01", ["2026-02-30", "20260301"]),
        ("time", "06:00:00", ["06:00", "06:00:00+00:00"]),
        ("duration", "P1W", ["90 minutes", "P", "PT1E999999999S"]),
        ("email", "a@b", ["a"]),
        ("idn-hostname", "a.b", ["-a b"]),
        ("regex", "a+", ["(", "a{99999999999999999999}"]),
        ("uuid", "0" * 8 + "-0000" * 4 + "0" * 8, ["x"]),
        ("uri", "not checked", []),
        ("json-pointer", "not checked", []),
    ],
)
def test_a_format_is_checked_at_a_trigger_and_in_the_try(kind, good, bad):
    param = Param(good, type="string", format=kind)
    assert param.resolve() == good
    for text in bad:
        with pytest.raises(ParamValidationError, match="The param 'p' is not valid"):
            check_conf({"p": param.to_serialized("p")}, {"p": text})
        with pytest.raises(ParamValidationError):
            param.resolve(text)


def test_a_scheduled_dags_default_is_checked_as_it_loads(load):
    loaded = load('d = DAG("d", schedule="@daily", params={"at": Param("soon", format="date-time")})')
    (error,) = loaded.report.errors
    assert "'soon' is not a 'date-time'. Write it like 2026-03-01T06:00:00+00:00." in error.message
