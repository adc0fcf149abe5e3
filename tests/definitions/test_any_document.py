"""Any text, and any document that is nearly right, gives DAGs or an error that names its place."""

import copy
import json
import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stillair.yaml_reader.hiding import refuse_masks, without_secrets
from stillair.yaml_reader.layout import dag_nodes, lay_out
from stillair.yaml_reader.nodes import DocumentError
from stillair.yaml_reader.reading import read, text_of
from stillair.yaml_reader.recognising import code_named_in, likeness

TEXT = """\
x-quiet: &quiet {retries: 1, retry_delay: 5 minutes}
default: {start_date: 2026-03-01, default_args: {<<: *quiet, owner: me}}
orders:
  schedule:
    assets: "(a & b) | c"
    timetable: {__type__: CronTriggerTimetable, __args__: ["@daily"], timezone: UTC}
  timezone: Europe/Paris
  description: Orders
  tags: [sales]
  params: {currency: {__type__: Param, default: EUR, type: string}, password: hunter2}
  user_defined_macros: {join: os.path.join}
  on_failure_callback: {callback: json.dumps, indent: 2}
  task_groups: {load: {dependencies: [extract], default_args: {pool: small}}}
  tasks:
    extract: {decorator: stillair.task, python_callable: os.path.basename, p: {__join__: [a, b]}}
    copy:
      operator: stillair.BashOperator
      task_group_name: load
      partial: {env: {A: b}}
      expand: {bash_command: +extract}
      outlets: ["s3://lake/orders", {name: totals, extra: {rows: 1}}]
daily:
  catchup: false
  schedule:
    __type__: PartitionedAssetTimetable
    assets: {__and__: [clicks, rates]}
    default_partition_mapper: {__type__: RollupMapper, upstream_mapper: StartOfDayMapper, window: DayWindow}
    partition_mapper_config: {rates: StartOfDayMapper}
  tasks:
    - {task_id: wait, operator: stillair.TimeDeltaSensor, delta: {hours: 1}}
    - task_id: each
      operator: stillair.BashOperator
      expand_kwargs: [{bash_command: date}]
      dependencies: [wait]
"""
DOCUMENT = json.loads(json.dumps(yaml.safe_load(TEXT), default=str))
# Python's own words for a mistake, which tell the author of a document nothing.
UNCLEAR = re.compile(
    r"(Attribute|Index|Key|Assertion|Recursion|Overflow|Unicode\w+|Validation)Error"
    r"|unhashable|not supported between|not a callable"
)


def paths_in(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


PATHS = list(paths_in(DOCUMENT))
KEYS = sorted(
    {key for path in PATHS for key in path if isinstance(key, str)}
    | {"__or__", "items", "file", "datasets", "tzinfo", "end_date", "inlets", "deadline", "doc_md", "queue"}
    | {"group_name", "parent_group_name", "retry_delay_sec", "doc_md_file_path", "weight_rule", "dag", ""}
)
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    " ",
    "a",
    "é\0",
    "a & (",
    "2 days",
    "0001-01-01",
    "{{ ds }}",
]
NAMES = ["load", "+copy", "+extract['k']", "wait.output", "Asset", "DayWindow", "builtins.list", "os.sep"]
values = st.recursive(
    st.sampled_from(ODD + NAMES),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=3,
)
marks = st.sampled_from(
    [*"\n\t :-?,[]{}#&*!|>'\"%@\\\0\x85\u2028\ufeffé", "<<: ", "---\n", "*quiet", "!!int ", "***"]
)


@st.composite
def changed_documents(draw):
    """One value is replaced, removed, renamed, or given a neighbour."""
    document = holder = copy.deepcopy(DOCUMENT)
    *outer, key = draw(st.sampled_from(PATHS))
    for step in outer:
        holder = holder[step]
    change = draw(st.sampled_from(["replace", "remove", "rename", "add"]))
    if change == "remove":
        del holder[key]
    elif change == "replace" or isinstance(holder, list):
        holder[key] = draw(values)
    else:
        holder[draw(st.sampled_from(KEYS))] = holder.pop(key) if change == "rename" else draw(values)
    return document


@st.composite
def mistyped(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(marks) + text[at + draw(st.integers(0, 3)) :]
    return text


texts = st.lists(marks | st.text(max_size=3)).map("".join) | mistyped(TEXT) | mistyped(json.dumps(DOCUMENT))


@settings(max_examples=100)
@given(st.sampled_from(["d.yaml", "d.json"]), texts.map(str.encode) | st.binary())
def test_any_bytes_are_laid_out_or_refused_at_one_of_their_lines(name, content):
    assert likeness(name, content) == "other" or b"task" in content.replace(b"\0", b"")
    assert all(node.text for node in code_named_in(name, content))
    try:
        document = read(name, content)
        hidden = read(name, without_secrets(name, content).encode())
        assert hidden.as_mapping().keys() == document.as_mapping().keys()
        refuse_masks(document)
        for dag_id, node in dag_nodes(document).items():
            assert lay_out(dag_id, node).dag_id == dag_id
    except DocumentError as error:
        problem = error.node.problem(str(error), name)
        assert 1 <= problem.line <= len(re.split("[\n\x85\u2028\u2029]", text_of(content, "replace")))


def test_the_document_that_is_changed_has_no_fault(load):
    report = load(TEXT).report
    assert (report.errors, report.warnings, len(report.dags)) == ([], [], 2)


@pytest.mark.parametrize(("name", "write"), [("d.yaml", yaml.safe_dump), ("d.json", json.dumps)])
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(document=changed_documents())
def test_each_dag_of_a_changed_document_is_built_or_has_an_error_at_a_key(load, name, write, document):
    loaded = load(write(document).encode(), name)

    for error in loaded.report.errors:
        assert error.line and (error.field or error.dag_id == ""), error
        assert not UNCLEAR.search(error.message), error
    failed = {error.dag_id for error in loaded.report.errors}
    if None in failed:
        # Only what all DAGs share, or a key that is no DAG's id, fails the whole file.
        assert loaded.report.errors[0].field in ("default", "tasks", "task_groups")
    else:
        assert document.keys() & {"orders", "daily"} <= failed | loaded.dags.keys()
