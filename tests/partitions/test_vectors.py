"""The mapper and date cases recorded from Airflow."""

import json
from datetime import UTC, datetime

import pytest

from stillair import partitions
from stillair.partitions import (
    UnmappableKeyError,
    anchor_of,
    decide_date,
    from_serialized,
    members,
    place,
    refusal,
    resolve_partition_date,
    to_serialized,
)
from tests.conformance import vectors


def build(expression):
    return eval(expression, dict(vars(partitions)))


def iso(time):
    return time and time.astimezone(UTC).isoformat()


def mapped_cases():
    return [(case, build(case["mapper"])) for case in vectors("mappers") if "error" not in case]


def failing_cases(stage):
    cases = [case for case in vectors("mappers") if case.get("stage") == stage]
    assert cases
    return cases


def test_mappers_answer_as_airflow_does():
    for case, mapper in mapped_cases():
        answer = mapper.to_downstream(case["key"])
        keys = [answer] if isinstance(answer, str) else sorted(answer)
        assert keys == case["downstream"], case
        assert {key: iso(mapper.to_partition_date(key)) for key in keys} == case["partition_date"], case
        for key, expected in case.get("upstream", {}).items():
            assert sorted(mapper.to_upstream(key)) == expected, case


def test_stored_mappers_place_events_as_airflow_does():
    for case, written in mapped_cases():
        mapper = from_serialized(json.loads(json.dumps(to_serialized(written))))
        assert mapper == written == type(written).deserialize(written.serialize())
        if (mapper.max_downstream_keys or 1_000) < len(case["downstream"]):
            with pytest.raises(UnmappableKeyError, match="max_downstream_keys"):
                place(mapper, case["key"], None)
            continue
        placed = place(mapper, case["key"], None)
        assert {each.key: iso(each.anchor.date) for each in placed} == case["partition_date"], case
        for each in placed if "upstream" in case else []:
            assert sorted(members(mapper, each.key).values()) == case["upstream"][each.key], case
            assert each.size == len(case["upstream"][each.key]), case
            assert (each.needed if each.needed <= each.size else None) == case["needed"][each.key], case


def test_no_mapper_that_fires_is_refused():
    for case, mapper in mapped_cases():
        fires = "upstream" not in case or any(
            case["needed"][key] is not None
            and sum(mapper.to_downstream(member) == key for member in window) >= case["needed"][key]
            for key, window in case["upstream"].items()
        )
        if fires:
            assert refusal(mapper) is None, case


def test_bad_arguments_fail_at_construction():
    for case in failing_cases("construct"):
        with pytest.raises((ValueError, TypeError)):
            build(case["mapper"])


def test_bad_keys_fail_at_mapping():
    for case in failing_cases("map"):
        mapper = build(case["mapper"])
        with pytest.raises(UnmappableKeyError):
            mapper.to_downstream(case["key"])


def test_partition_date_verdicts():
    for case in vectors("partition_date"):
        mappers = [build(expression) for expression in case["mappers"]]
        carried = case["carried"] and datetime.fromisoformat(case["carried"])
        anchors = {f"asset{index}": anchor_of(mapper, case["key"]) for index, mapper in enumerate(mappers)}
        verdict = decide_date(anchors, carried)
        assert (iso(verdict.date), verdict.why) == (case["expected"], case["why"]), case
        assert iso(resolve_partition_date(mappers, case["key"], carried)) == case["expected"], case
