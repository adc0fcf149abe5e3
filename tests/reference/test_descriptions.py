"""All that the reference lists has a description at its code, and the blocks say what the code does."""

import re
from datetime import timedelta

import pytest

from docs.generator import pages
from docs.generator.source import described, description
from docs.generator.subjects import alarms, commands, limits, options, routes, settings, states
from stillair.deploy.tables import Table
from stillair.engine.states import RunState, TaskState
from stillair.folders.options import DagOptions
from stillair.operations.why.causes import Code


class Sample:
    # --- First
    told: int = 1
    """One
    sentence."""
    # A comment is no description.
    untold = 2

    # --- Second
    last: int


def is_sentence(text):
    return re.fullmatch(r"[A-Z`].*\.( †)?", text) is not None


def subclasses(model):
    return {each for child in model.__subclasses__() for each in (child, *subclasses(child))}


def test_a_docstring_belongs_only_to_the_name_above_it():
    assert described(Sample) == [
        ("told", "One sentence.", "First"),
        ("untold", "", "First"),
        ("last", "", "Second"),
    ]


def test_each_setting_and_each_of_airflows_options_is_described():
    models = [DagOptions, *subclasses(Table)]
    fields = [(model, name) for model in models for name in model.model_fields]
    assert [field for field in fields if not is_sentence(description(*field))] == []


def test_each_table_of_the_settings_is_in_the_block():
    shown = [section.model for section in settings.sections()]
    assert [model for model in subclasses(Table) if not any(issubclass(each, model) for each in shown)] == []


def test_each_limit_state_and_cause_is_described():
    entries = [each for section in limits.stated().values() for each in section]
    entries += [each for model in states.ANSWER_PARTS.values() for each in described(model)]
    entries += [
        each
        for kind in (TaskState, RunState, Code)
        for each in described(kind)
        if each.name in kind.__members__
    ]
    assert [each.name for each in entries if not is_sentence(each.text)] == []
    assert limits.ELSEWHERE.keys() <= limits.stated().keys()


def test_each_route_is_described():
    # Without a docstring, Powertools makes up a summary from the method and the path.
    assert [
        path for method, path, each in routes.operations() if each["summary"] in ("", f"{method} {path}")
    ] == []


def test_each_command_and_option_is_described():
    undescribed = [
        (context.command_path, each.name)
        for context in commands.walk()
        for each in (context.command, *commands.visible_options(context))
        if not each.help
    ]
    assert undescribed == []


def test_the_variables_are_the_ones_that_the_code_and_its_help_name():
    library = pages.ROOT / "shared/stillair"
    files = [*library.glob("cli/**/*.py"), *library.glob("deploy/starter/*.yml"), library / "runtime.py"]
    named = set(re.findall(r"STILLAIR_[A-Z_]+", "".join(file.read_text("utf-8") for file in files)))
    assert options.VARIABLES.keys() - named == set()
    assert set(re.findall(r"\$(STILLAIR_[A-Z_]+)", commands.commands())) - options.VARIABLES.keys() == set()


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("XCOM_BYTES", 48 * 2**20, "48 MB"),
        ("REPLY_BYTES", 6_000_000, "6,000,000 bytes"),
        ("MAP_LENGTH", 1_024, "1,024"),
        ("LAMBDA_SECONDS", 1_800, "1,800 s"),
        ("YEARS", range(1900, 3000), "1900 to 2999"),
        ("LONGEST_DURATION", timedelta(days=36_500), "100 years"),
    ],
)
def test_a_limit_is_shown_exactly_and_in_its_unit(name, value, shown):
    assert limits.amount(name, value) == shown


def test_a_setting_has_its_bounds_and_its_default():
    assert "| `concurrency` † | 1 to 1,000 | `8` | Tasks at once." in settings.BLOCKS["settings"]()


def test_a_route_has_its_right_and_its_parameters_by_their_public_names():
    entry = routes.routes().partition("POST /api/stillair/v1/events/replay")[2].partition("\n- ")[0]
    assert (
        "(operator, also by tag)" in entry and "Body: **`dag_id`**, `asset`, `missed`, `from`, `to`" in entry
    )


def test_no_alarm_is_left_with_a_name_for_cloudformation():
    block = alarms.alarms()
    assert "{" not in block and "`queue NAME throttled`" in block
