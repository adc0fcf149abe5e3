"""Whatever a producer or S3 sends, and whatever pattern a DAG gives, is read or refused with its cause.

Each input starts out valid and is then damaged in one place, so that it gets past the first check.
"""

import json
from copy import deepcopy
from datetime import UTC, timedelta
from io import BytesIO
from urllib.parse import quote_plus

from hypothesis import example, given, settings
from hypothesis import strategies as st

from stillair import S3Watcher, limits
from stillair.errors import DefinitionError, LimitError
from stillair.events.assets import AssetEvent, SerializedAsset
from stillair.events.bodies import EXPECTED_EVENT, BadEventError, EventBody, read_json
from stillair.events.s3_notifications import LISTING_FIELD, open_envelope, read_notification
from stillair.operations.events.sending import read_events

few = settings(max_examples=30)
ASSET = SerializedAsset(name="raw", uri="raw")
TIME = "2026-03-01T05:00:00.250Z"
REMOVED = object()
AWKWARD = [
    *(REMOVED, None, True, -1, 2**63, 1.5, float("nan"), [], [[]], {}, {"\ud800": 1}, {"a": "\udfff"}),
    *("", " ", "\0", "\ud800", "%ff%", "é" * 600, "x" * 5000, "2026-02-30"),
    *(
        "0001-01-01T00:00:00+05:00",
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59Z",
        "9999-12-31T23:59:59-05:00",
    ),
]
NAMES = st.text('a0 "\\/\0\r\n\x85\u2028é😀', min_size=1, max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=3,
)
EVENT = {"asset": "raw", "partition_key": "k", "partition_date": TIME, "extra": {"rows": [1]}, "id": "e"}
EVENTS = st.fixed_dictionaries(
    {"asset": NAMES},
    optional={
        "partition_key": NAMES,
        "partition_date": st.datetimes(timezones=st.just(UTC)).map(lambda time: time.isoformat()),
        "extra": st.dictionaries(NAMES, JSON, max_size=2),
        "id": NAMES,
    },
)


def from_s3(key):
    described = {"key": quote_plus(key), "size": 1, "eTag": "e", "versionId": "v", "sequencer": "0A"}
    record = {"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "eventTime": TIME}
    s3 = {"bucket": {"name": "lake"}, "object": described}
    return {"Records": [record | {"s3": s3, LISTING_FIELD: {"earlier": TIME}}]}


def from_eventbridge(key):
    described = {"key": key, "size": 1, "etag": "e", "version-id": "v", "sequencer": "a"}
    detail = {"bucket": {"name": "lake"}, "object": described}
    return {"source": "aws.s3", "detail-type": "Object Created", "time": TIME, "detail": detail}


def from_sns(message):
    return {"Type": "Notification", "TopicArn": "t", "MessageId": "m", "Message": json.dumps(message)}


def paths_in(value):
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from ((step, *rest) for rest in [(), *paths_in(child)])


def damaged(message, value):
    """Each copy of the message that has the value in one place, with the path to that place."""
    for path in paths_in(message):
        copy = parent = deepcopy(message)
        for step in path[:-1]:
            parent = parent[step]
        if value is REMOVED:
            del parent[path[-1]]
        else:
            parent[path[-1]] = value
        yield path, copy


def with_each_awkward_value(test):
    for value in AWKWARD:
        test = example(value)(test)
    return few(given(JSON)(test))


def receive(text):
    """As the scheduler reads a message: an event's body, S3's notification, or the refusal's text."""
    try:
        fields, _ = open_envelope(read_json(text))
        found = read_notification(fields, "m") or EventBody.from_fields(fields)
    except BadEventError as error:
        assert str(error) == limits.shorten(str(error)), "The refusal cannot be stored as it is."
        return str(error)
    if isinstance(found, EventBody):
        assert EventBody.from_fields(read_json(found.to_body())) == found
    for upload in getattr(found, "uploads", ()):
        event = AssetEvent(id=upload.event_id("raw", None), asset=ASSET, timestamp=TIME, extra=upload.extra)
        assert json.loads(event.to_json())["extra"]["key"] == upload.key
        # The scheduler compares these times with some slack.
        for time in filter(None, (upload.time, *(upload.listing or {}).values())):
            assert time - timedelta(days=1) < time + timedelta(days=1)
    return found


@few
@given(EVENTS, st.booleans())
def test_an_event_arrives_as_it_was_sent_bare_from_sns_or_in_a_file(event, is_ascii):
    text = json.dumps(event, ensure_ascii=is_ascii)
    body = receive(text)
    (line,) = read_events(BytesIO(text.encode()), "file", "default")

    assert body.model_dump(exclude_unset=True, exclude={"partition_date"}).items() <= event.items()
    assert (body.partition_date and body.partition_date.isoformat()) == event.get("partition_date")
    assert receive(json.dumps(from_sns(event))) == body
    assert receive(line.body) == body.model_copy(update={"id": event.get("id", "default-1")})


@with_each_awkward_value
def test_a_damaged_event_is_read_or_its_wrong_field_is_named(value):
    for path, event in damaged(EVENT, value):
        if isinstance(found := receive(json.dumps(event)), str):
            assert path[0] in found.removesuffix(EXPECTED_EVENT)


@few
@given(st.integers(0, len(json.dumps(EVENT))), st.integers(0, 3), st.text('{}[]",:\\u0e-\n\0é', max_size=3))
def test_damaged_json_is_read_or_refused_with_what_was_expected(at, dropped, added):
    text = json.dumps(EVENT)
    found = receive(text[:at] + added + text[at + dropped :])
    assert isinstance(found, EventBody) or found.endswith(EXPECTED_EVENT)


@few
@given(st.text("ab/ +%2=&é\n😀", min_size=1))
def test_an_object_is_the_same_from_s3_sns_and_eventbridge(key):
    messages = from_s3(key), from_sns(from_s3(key)), from_eventbridge(key)
    uploads = [upload for each in messages for upload in receive(json.dumps(each)).uploads]
    assert [(each.key, each.id) for each in uploads] == [(key, uploads[0].id)] * 3


@with_each_awkward_value
def test_a_damaged_notification_is_read_or_its_wrong_field_is_named(value):
    for whole in from_s3("a"), from_eventbridge("a"), from_sns(EVENT):
        for path, message in damaged(whole, value):
            found = receive(json.dumps(message))
            # What is no longer S3's is refused as an event.
            if isinstance(found, str) and not found.endswith(EXPECTED_EVENT):
                assert str(path[-1]) in found or "Record 1 is not from S3" in found


PIECES = ["a", "=", ".", "/", "/", "*", "/**/", "{x}", "{y}", "{z:2}", "{{", "}}"]
SLIPS = ["{", "}", "**", "{}", "{0}", "{x!r}", "{x:0}", "{x:{y}}", "{x/y}", "{é}", "\\", "(", "\n", "\ud800"]
PATTERNS = st.lists(st.sampled_from(PIECES * 4 + SLIPS), min_size=1, max_size=6).map("".join)
TEMPLATES = st.sampled_from([None, "{x}", "{x}", "{x:03}-{y}", "{z}", "{x:3}", "{x", "{x}\ud800", "{x}" * 60])


@settings(max_examples=150)
@given(PATTERNS, TEMPLATES, st.text("ab=./{\n", max_size=8))
def test_any_pattern_is_refused_or_explains_every_key(pattern, template, filling):
    try:
        watcher = S3Watcher(f"s3://lake/{pattern}", partition_key=template).to_serialized("raw")
    except (DefinitionError, LimitError) as error:
        assert "pattern" in str(error) or "partition_key" in str(error)
        return
    for key in filling, pattern.replace("*", "{x}").format(x=filling, y="y", z="zz"):
        assert watcher.watches(key) == (watcher.key_pattern.match(key) is not None)
        if not watcher.watches(key):
            assert watcher.key_pattern.difference(key)[1]
            continue
        try:
            assert (watcher.partition_key_of(key) is None) == (template is None)
        except LimitError as error:
            assert "partition key" in str(error)


@few
@given(st.lists(st.text("ab.*+{}\\\n é", min_size=1, max_size=4), min_size=3, max_size=3), st.integers(0, 2))
def test_a_key_that_is_written_by_a_pattern_gives_its_fields_back(values, folders):
    x, y, z = values
    pattern = f"s3://lake/{{{{raw}}}}/x={{x}}/**/{{y:{len(y)}}}{{z}}.csv"
    watcher = S3Watcher(pattern, partition_key="{z}|{y:04}|{x}").to_serialized("raw")
    key = f"{{raw}}/x={x}/{'deeper/' * folders}{y}{z}.csv"
    assert watcher.watches(key) and watcher.partition_key_of(key) == f"{z}|{y:0>4}|{x}"
