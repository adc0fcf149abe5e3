"""What an `S3Watcher` makes of a key, and the mistakes that it refuses."""

import random
import re
import time

import pytest

from stillair import DAG, Asset, EmptyOperator, S3Watcher
from stillair.errors import StillairError
from stillair.events.s3_patterns import KeyPattern
from stillair.sdk.loading.serializing import serialize_dag

HOURLY = "raw/dt={day}/hour={hour}/_SUCCESS", "{day}T{hour:02}:00:00"


@pytest.mark.parametrize(
    ("pattern", "template", "key", "expected"),
    [
        (*HOURLY, "raw/dt=2026-03-01/hour=05/_SUCCESS", "2026-03-01T05:00:00"),
        (*HOURLY, "raw/dt=2026-03-01/hour=5/_SUCCESS", "2026-03-01T05:00:00"),
        (*HOURLY, "raw/dt=2026-03-01/hour=/_SUCCESS", None),
        (*HOURLY, "raw/dt=2026-03-01/x/hour=05/_SUCCESS", None),
        (*HOURLY, "raw/dt=2026-03-01/hour=05/_SUCCESS.crc", None),
        (*HOURLY, "raw/dt=2026-03-01/hour=05/_SUCCESS\n", None),
        (*HOURLY, "old/raw/dt=2026-03-01/hour=05/_SUCCESS", None),
        ("{y:4}{m:2}{d:2}*.csv", "{y}-{m}-{d}", "20260301_final.csv", "2026-03-01"),
        ("{shop}_{rest}.csv", "{shop}|{rest}", "a_b_c.csv.csv", "a|b_c.csv"),
        ("a.b/(c)+/{{{x}}}", "{{{x}}}", "a.b/(c)+/{1}", "{1}"),
        ("a.b/{x}", "{x}", "a-b/1", None),
        ("in/**/{name}.gz", "{name}", "in/a.gz", "a"),
        ("in/**/{name}.gz", "{name}", "in/x/y/a.gz", "a"),
        ("{top}/**", "{top}", "in/x/y", "in"),
        ("{top}/**", "{top}", "in", None),
        ("{top}/*", "{top}", "in/", None),
        ("eu/*.csv", "europe", "eu/a.csv", "europe"),
    ],
)
def test_a_key_gives_its_partition(pattern, template, key, expected):
    watcher = S3Watcher(f"s3://lake/{pattern}", partition_key=template).to_serialized("raw")
    assert (watcher.partition_key_of(key) if watcher.watches(key) else None) == expected


def test_matching_agrees_with_a_backtracking_expression():
    chance, matched = random.Random(1), 0
    for _ in range(400):
        pattern, expression = "", ""
        for name in "wxyz"[: chance.randint(1, 4)]:
            field, its_expression = chance.choice(
                [("*", ".*?"), (f"{{{name}}}", f"(?P<{name}>.+?)"), (f"{{{name}:2}}", f"(?P<{name}>..)")]
            )
            text = chance.choice(["a", "b", "ab", "aa"])
            pattern, expression = pattern + field + text, expression + its_expression + text
        compiled = KeyPattern(pattern)
        for _ in range(20):
            key = "".join(chance.choices("ab", k=chance.randint(1, 12)))
            expected = re.fullmatch(expression, key)
            assert compiled.match(key) == (expected and expected.groupdict()), (pattern, key)
            matched += bool(expected)
    assert matched > 500


def test_a_pattern_that_would_make_backtracking_endless_is_quick():
    started = time.process_time()
    assert KeyPattern("*a" * 200 + "*b").match("a" * 1024) is None
    assert time.process_time() - started < 1


@pytest.mark.parametrize(
    ("pattern", "template", "fix"),
    [
        ("lake/raw/*", None, "starts with s3://"),
        (re.compile("s3://lake/.*"), None, "starts with s3://"),
        ("s3://lake-{env}/x", "{env}", "one S3Watcher for each"),
        ("s3://lake", None, "End it with *"),
        ("s3://lake/dt={day}/", "{day}", "End it with *"),
        ("s3://lake/" + "é" * 513, None, "within 1,024 bytes"),
        ("s3://lake/{day", "{day}", "no partner"),
        ("s3://lake/{}", "{}", "Write a field as {name}"),
        ("s3://lake/{day}", "{day.__class__}", "Write a field as {name}"),
        ("s3://lake/{day:%Y-%m-%d}", "{day}", "number of characters"),
        ("s3://lake/{day}", "{day:%Y}", "fill with zeros"),
        ("s3://lake/{year}{month}", "{year}", "give a width"),
        ("s3://lake/**.csv", None, "stands alone"),
        ("s3://lake/**/a/**", None, "Keep one"),
        ("s3://lake/{day}/{day}.csv", "{day}", "Write * for one"),
        ("s3://lake/{day}", None, 'Give partition_key="{day}"'),
        ("s3://lake/{day}", "day", "Write one in braces"),
        ("s3://lake/{hour}", "{huor}", "Did you mean 'hour'"),
        ("s3://lake/{day}", lambda day: day, "runs none of your code"),
        ("s3://lake/{day}", "", "empty"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(pattern, template, fix):
    with pytest.raises(StillairError, match=re.escape(fix)):
        S3Watcher(pattern, partition_key=template)


def watched(name):
    return Asset(name, watchers=[S3Watcher(f"s3://lake/{name}/*")])


def test_the_form_has_each_watcher_once_and_outside_the_asset():
    with DAG("d", schedule=(watched("a") | Asset("plain")) & watched("b")) as dag:
        EmptyOperator(task_id="t", inlets=[watched("a"), watched("c")], outlets=[watched("d")])
    form = serialize_dag(dag)

    assert [(each.asset, each.pattern) for each in form.watchers] == [(name, f"{name}/*") for name in "abcd"]
    assert "lake" not in form.assets.to_json() + form.tasks[0].to_json()
    with pytest.raises(StillairError, match="101 watchers; the limit is 100"):
        serialize_dag(DAG("many", schedule=[watched(f"a{number}") for number in range(101)]))
