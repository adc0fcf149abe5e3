"""That the types which checkers see have the names that are accepted at run time."""

import ast
import inspect
import runpy
from pathlib import Path

import pytest

import stillair
from stillair.sdk.authoring.default_args import named_parameters
from stillair.sdk.execution.context import CONTEXT_KEYS, OLD_KEYS
from stillair.sdk.human_input.operators import ApprovalOperator
from stillair.sdk.typed import context
from tests.editor import keywords

OPERATORS = keywords.public_operators()


@pytest.fixture(scope="module")
def typed_dicts():
    return runpy.run_path(str(keywords.FILE))


def is_accepted(operator, name):
    try:
        operator.partial(**{name: None})
    except TypeError:
        return False
    return True


def test_the_file_is_what_the_constructors_give():
    assert keywords.FILE.read_text(encoding="utf-8") == keywords.text(), "Run python -m tests.editor.keywords"


def test_each_operator_is_typed_with_the_arguments_that_it_accepts_and_no_others(typed_dicts, monkeypatch):
    # Wording thousands of refusals is slow.
    monkeypatch.setattr("stillair.sdk.authoring.arguments.ArgumentTable.unknown", lambda *_: "")
    candidates = {name for each in OPERATORS for name in keywords.all_keywords(each)}
    assert len(OPERATORS) > 30
    for operator in OPERATORS:
        if operator is stillair.PythonSensor:
            # Only checkers see its own constructor.
            annotation, named = inspect.getsource(operator), {}
        else:
            annotation = str(
                inspect.signature(operator.__init__).parameters.get("kwargs", "keywords.ForBaseOperator]")
            )
            named = named_parameters(operator.__init__)
        assert "keywords." in annotation, f"Give the **kwargs of {operator.__name__} a type."
        rest = typed_dicts[annotation.partition("keywords.")[2].partition("]")[0]]
        fixed = ApprovalOperator.FIXED_ARGS if operator is ApprovalOperator else ()

        typed = {*named, *rest.__annotations__, *fixed} - {"self"}
        assert typed == {name for name in candidates if is_accepted(operator, name)}, operator


def test_the_context_is_typed_with_the_keys_that_tasks_and_callbacks_get():
    tree = ast.parse(Path(context.__file__).read_text(encoding="utf-8"))
    typed = {each.target.id for each in ast.walk(tree) if isinstance(each, ast.AnnAssign)}

    assert typed == {*CONTEXT_KEYS, *OLD_KEYS, "exception", "reason"}
    assert stillair.Context(ds="2026-01-01") == {"ds": "2026-01-01"}
