import io
import re
import subprocess

import pytest
from rich.console import Console

from tests.simulation.specs import Dag, Task
from tests.simulation.terminal import Terminal
from tests.why.support import sitting

AWKWARD_KEYS = [
    "\x1b[2J\x1b]0;title\x07",
    "[bold red]x[/]",
    "it's $(true) `true` *; !a",
    "--help",
    "a\nb\u202ec é",
]


@pytest.fixture(scope="module")
def at():
    both = Dag("both", [Task("t")], inputs=["a", "b"], mapper="identity")
    quarter = Dag("quarter", [Task("add_up", seconds=0)], inputs=["months"], mapper="rollup")
    with sitting(both, quarter, Dag("sales", [Task("load", seconds=0)])) as at:
        at.do("dags trigger sales --run-id monday")
        at.send("months", "2026-01")
        at.send("a", "harbour", *AWKWARD_KEYS)
        yield at


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sale"], "Did you mean 'sales'?"),
        (["sales", "mondy"], "Did you mean 'monday'?"),
        (["sales", "monday", "lod"], "Did you mean 'load'?"),
        (["quarter", "2026Q1"], "Did you mean '2026-Q1'?"),
        (["quarter", "2026-Q1", "add_up"], "has no run for '2026-Q1'. Leave the task out"),
        (["sales", "monday", "load", "--map-index", "0"], "Give no map index"),
        (["sales", "--map-index", "0"], "A map index needs a task"),
        (["sales", "--run", "a", "--partition", "b"], "not both"),
        (["sales", "a", "b", "c"], "at most one"),
        (["sales", ""], "run id"),
        (["sales", "x" * 5000], "run id"),
        (["sales", "9999-12-31"], "has no run or partition"),
        (["quarter", "9999-Q4"], "has no run or partition"),
        (["sales", "\udcff"], "not UTF-8"),
        (["\udcff"], "Use valid Unicode"),
        (["x" * 5000], "DAG"),
        (["sales", "monday", "\udcff"], "not UTF-8"),
        (["\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_what_cannot_be_found_is_refused_with_the_nearest(at, words, message):
    assert message in at.refusal(*words)


def test_where_any_text_is_a_key_the_nearest_is_offered_beside_the_answer(at):
    assert "Did you mean 'harbour'?" in at.why("both", "harbor")


@pytest.mark.parametrize("key", AWKWARD_KEYS)
def test_a_key_prints_as_text_and_a_shell_reads_it_back(at, key):
    text = at.why("both", f"--partition={key}")
    assert text.replace("\n", "").isprintable()
    assert repr(key)[1:-1].replace("\\'", "'") in text.splitlines()[0]

    answer = at.json("both", f"--partition={key}")["causes"][0]
    suggested = [each["arguments"] for cause in (*answer["causes"], answer) for each in cause["commands"]]
    script = "\n".join(
        ["stillair() { printf '%s\\0' stillair \"$@\"; }", *re.findall(r"  (stillair .*)", text)]
    )
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode()
    assert printed.split("\0")[:-1] == [word for each in suggested for word in each]
    assert [each[1:3] for each in suggested] == [
        ["events", "send"],
        ["partitions", "fire"],
        ["partitions", "drop"],
    ]


def test_a_key_that_looks_like_an_option_reaches_the_suggested_command():
    with sitting(Dag("both", [Task("t", seconds=0)], inputs=["a", "b"], mapper="identity")) as at:
        for key, purpose in (("--help", "If the data is there"), ("-y", "Or run it")):
            at.send("a", key)
            at.paste(at.why("both", "--", key), purpose)
            assert at.json("both", "--", key)["state"] == "success"


def test_a_narrow_screen_without_unicode_gets_wrapped_causes_and_whole_commands(at, monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr("stillair.cli.render.why.console", lambda: Console(file=screen, width=40))
    at.why("both", "harbour")
    screen.seek(0)
    assert screen.read().splitlines()[2:8] == [
        "* Partition harbour waits for an event",
        "  of b.",
        "  - No DAG produces b: it comes from",
        "    outside the stack. No event of the",
        "    asset is on record.",
        "    If the data is there, say so:  stillair events send b --partition-key harbour",
    ]


def test_a_key_that_the_outputs_encoding_lacks_is_spelt_out(at):
    at.send("a", "東京")
    result = Terminal(at.world, charset="ascii").run("why", "both", "東京")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "both \\u6771\\u4eac  waiting")
