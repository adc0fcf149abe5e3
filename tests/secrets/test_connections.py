"""The expected fields and URIs are what Airflow 3.3.2 gave for the same input."""

import json
import os
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillair.compat.connections import Connection as ModelsConnection
from stillair.errors import StillairError
from stillair.sdk.connections.connections import Connection, ConnectionAccessor
from stillair.sdk.connections.hooks import BaseHook
from stillair.sdk.exceptions import AirflowException, AirflowNotFoundException
from stillair.secrets.connection_formats import FIELDS, ConnectionFields
from stillair.secrets.entries import Entry


def fields_of(c):
    return c.conn_type, c.host, c.schema, c.login, c.password, c.port, c.extra


@pytest.mark.parametrize(
    ("uri", "fields", "written"),
    [
        (
            "postgresql://u%40:p%2Fw@Host.X:5/s/t?a=1&b=",
            ("postgres", "host.x", "s/t", "u@", "p/w", 5, '{"a": "1", "b": ""}'),
            "postgres://u%40:p%2Fw@host.x:5/s%2Ft?a=1&b=",
        ),
        ("my-type://", ("my_type", "", "", None, None, None, None), "my-type://"),
        ("aws://@/?r=x", ("aws", "", "", "", None, None, '{"r": "x"}'), "aws:///?r=x"),
        ("http://https://u:p@h:1/x?a=1", ("http", "https://h", "x", "u", "p", 1, '{"a": "1"}'), None),
        (
            "http://https%3A%2F%2Fexample.com%2Fa",
            ("http", "https://example.com/a", "", None, None, None, None),
            "http://https://example.com%2Fa",
        ),
        ("a://h/?__extra__=%7B%22a%22%3A1%7D", ("a", "h", "", None, None, None, '{"a":1}'), None),
        ("a://:p@", ("a", "", "", "", "p", None, None), None),
        ("a://u:@h/", ("a", "h", "", "u", "", None, None), "a://u:@h"),
        ("a://[::1]:5", ("a", "::1", "", None, None, 5, None), "a://%3A%3A1:5"),
        ("a://%2Ftmp%2FSock/db", ("a", "/tmp/Sock", "db", None, None, None, None), None),
        ("a://u:p+q@h//abs/x", ("a", "h", "/abs/x", "u", "p+q", None, None), "a://u:p%2Bq@h/%2Fabs%2Fx"),
    ],
)
def test_uris(uri, fields, written):
    connection = Connection.from_uri(uri, "c")
    assert (fields_of(connection), connection.get_uri()) == (fields, written or uri)


@pytest.mark.parametrize(
    ("fields", "uri"),
    [
        ({"port": 3}, "a://@:3"),
        ({"password": "x", "extra": "{}"}, "a://:x@/?__extra__=%7B%7D"),
        ({"host": "a://h"}, "a://a%3A%2F%2Fh"),
        ({"extra": '{"a":"b c"}'}, "a:///?a=b+c"),
    ],
)
def test_fields_as_a_uri(fields, uri):
    assert Connection(conn_id="c", conn_type="a", **fields).get_uri() == uri


TEXT = st.text(min_size=1, max_size=8)


@given(login=TEXT, password=TEXT, schema=TEXT, extra=st.dictionaries(TEXT, TEXT | st.integers(), min_size=1))
def test_both_forms_keep_every_field(login, password, schema, extra):
    connection = Connection("c", "a_b", None, "https://h", login, password, schema, 1, extra)
    assert Connection("c", uri=connection.get_uri()).to_dict() == connection.to_dict()
    assert Connection.from_json(connection.as_json(), "c").to_dict() == connection.to_dict()


SECRET = "hunter2"
URI_PIECES = st.sampled_from([*":/@?#%[]=& \n\0℀", "://", "%zz", "99999", "h", "__extra__=", SECRET]) | TEXT
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | URI_PIECES,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TEXT, values, max_size=2),
    max_leaves=3,
)
URIS = st.builds(
    lambda start, pieces: start + "".join(pieces),
    st.sampled_from(["", "a://", "a://https://", f"a://u:{SECRET}"]),
    st.lists(URI_PIECES, max_size=8),
)
NAMES = st.sampled_from([*FIELDS, "uri", "user", "pass", "other"])
JSON_TEXTS = st.dictionaries(NAMES, JSON_VALUES | URIS, max_size=4).map(json.dumps)


@given(
    text=URIS | JSON_TEXTS | JSON_TEXTS.map(lambda text: text[:-1]),
    source=st.sampled_from(["the environment", "Secrets Manager"]),
)
def test_any_text_is_a_connection_or_an_error_that_shows_no_secret(text, source):
    try:
        connection = Connection("c", **vars(ConnectionFields.from_entry(Entry("c", text, source, "C"))))
    except StillairError as error:
        assert str(error).startswith(f"The connection at C in {source} is not usable. ")
        assert SECRET not in "".join(traceback.format_exception(error))
    else:
        assert connection.port is None or 0 <= connection.port <= 65535
        assert "//" in connection.get_uri()
        assert not connection.password or connection.password in connection.secrets()


def test_json_from_the_environment_reports_its_secrets(heard):
    extra = {"region": "plain", "keyfile_dict": json.dumps({"private_key": "pem"})}
    given = {"conn_type": "postgresql", "port": "12", "password": "p/w", "extra": extra}
    os.environ["AIRFLOW_CONN_DB"] = json.dumps(given)

    connection = BaseHook.get_connection("db")

    assert (connection.conn_type, connection.port, connection.extra_dejson) == ("postgres", 12, extra)
    assert set(heard) == {"p/w", "p%2Fw", extra["keyfile_dict"], "pem"}
    assert "p/w" not in repr(connection)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a://u:hunter2#x@h", "percent-encoded"),
        ("my_type://u:hunter2@h", "- for _"),
        ("http://u:hunter2@https://h", "not a connection URI"),
        ("hunter2", "not a connection URI"),
        ('{"password": "hunter2"', "not a JSON object"),
        ('{"port": "hunter2"}', "port"),
        ('{"pasword": "hunter2"}', "no field 'pasword'"),
        ('{"uri": "a://u:hunter2@h", "host": "h"}', "both given"),
    ],
)
def test_a_bad_connection_is_named_but_not_quoted(heard, text, cause):
    os.environ["AIRFLOW_CONN_DB"] = text
    with pytest.raises(StillairError, match=f"AIRFLOW_CONN_DB.*{cause}") as raised:
        Connection.get("db")
    assert "hunter2" not in str(raised.value)


def test_the_accessor(heard):
    os.environ.update(AIRFLOW_CONN_DB="a://h", AIRFLOW_CONN_EMPTY="")
    conn = ConnectionAccessor()
    assert (conn.db.host, conn.get("empty"), conn.get("other", {"host": "x"})) == ("h", None, {"host": "x"})
    with pytest.raises(AirflowNotFoundException, match=r"AIRFLOW_CONN_OTHER.*no stack"):
        _ = conn.other


def test_get_hook_makes_the_subclass_for_the_type(heard):
    os.environ.update(AIRFLOW_CONN_MINE="my-own://h", AIRFLOW_CONN_OTHER="unheard-of://h")

    class Hook(BaseHook):
        conn_type = "my_own"
        conn_name_attr = "my_conn_id"

        def __init__(self, my_conn_id, timeout=1):
            self.given = my_conn_id, timeout

    class Special(Hook):
        pass

    hook = BaseHook.get_hook("mine", hook_params={"timeout": 5})
    assert (type(hook), hook.given, hook.log.name) == (
        Hook,
        ("mine", 5),
        f"airflow.task.hooks.{__name__}.Hook",
    )
    with pytest.raises(AirflowException, match="unheard_of"):
        BaseHook.get_hook("other")


def test_the_connection_of_airflows_models_reads_a_uris_values_as_json():
    uri = "http://h?timeout=30&verify=false&zip=007&on=True"
    typed = {"timeout": 30, "verify": False, "zip": "007", "on": "True"}
    assert ModelsConnection("c", uri=uri).extra_dejson == typed
    assert Connection("c", uri=uri).extra_dejson["verify"] == "false"
    written = Connection("c", "http", extra={"text": "30", "number": 30}).get_uri()
    assert ModelsConnection("c", uri=written).extra_dejson == {"text": "30", "number": 30}
    assert isinstance(Connection("c"), ModelsConnection)


def test_the_methods_of_both_airflows(heard):
    connection = Connection("api", "http", login="", extra={"headers": '{"Accept": "text/csv"}', "name": "x"})

    assert connection.get_extra_dejson(nested=True) == {"headers": {"Accept": "text/csv"}, "name": "x"}
    assert list(connection.to_dict(prune_empty=True)) == ["conn_id", "conn_type", "login", "extra"]
    assert len({Connection("a"), Connection("a"), Connection("b")}) == 2
    connection.set_password("a-password")
    connection.set_extra('{"token": "a-token"}')
    assert {"a-password", "a-token"} <= set(heard)
    assert "a-password" not in connection.log_info() + connection.debug_info()
    works, message = Connection("a", "unknown").test_connection()
    assert not works and "No hook is known" in message
