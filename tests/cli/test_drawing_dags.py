"""`stillair dags show`."""

import io
import json
import random

import pytest
from rich.console import Console

from stillair.cli.render.graphs import graph_lines
from stillair.engine.serialized import SerializedDag, SerializedTask
from stillair.operations.dags.drawing import task_flowchart
from tests.harness import stillair_here

DOCUMENT = """
shop:
  task_groups: {load: {dependencies: [start]}}
  tasks:
    start: {operator: stillair.EmptyOperator}
    part_10: {operator: stillair.EmptyOperator, task_group_name: load}
    part_2: {operator: stillair.BashOperator, task_group_name: load, expand: {bash_command: [a, b]}}
    check: {operator: stillair.EmptyOperator, dependencies: [load]}
    end: {operator: stillair.EmptyOperator, dependencies: [check], trigger_rule: all_done}
other:
  tasks: {t: {operator: stillair.EmptyOperator}}
"""


def form_of(upstreams, **more):
    tasks = [
        SerializedTask(task_id=name, operator="Op", upstream=before) for name, before in upstreams.items()
    ]
    return SerializedDag(dag_id="d", tasks=tasks, **more)


def drawn(form, width, encoding="utf-8"):
    screen = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), width=width)
    return [line.plain for line in graph_lines(form, screen)]


def edges_in(lines):
    """Follow the lines as a reader would."""
    lanes, edges = {}, set()
    for line in (line for line in lines if "●" in line):
        name, _, undrawn = line.lstrip("●│─├┤┼┴└┘┐ ").partition(" <- ")
        marks = dict(enumerate(line[: line.index(name)]))
        sources = set(undrawn.split(", ")) - {""}
        for at, mark in marks.items():
            sources |= lanes.get(at, set()) if mark in "●├┼┴└┘" else set()
            lanes[at] = lanes.get(at, set()) if mark in "│├┼┤" else set()
        outlet = next((at for at, mark in marks.items() if mark in "┐┤"), line.index("●"))
        lanes[outlet] |= {name}
        # A task's own column goes on only if the next row shows it.
        following = lines[lines.index(line) + 1 :][:1]
        if marks[outlet] == "●" and following and following[0][outlet : outlet + 1] not in tuple("│├┼┴└┘┤"):
            lanes[outlet] = set()
        edges |= {(source, name) for source in sources}
    return edges


@pytest.mark.parametrize("seed", range(20))
def test_the_lines_say_exactly_the_edges(seed):
    chance, names = random.Random(seed), [f"t{number}" for number in range(40)]
    upstreams = {
        name: chance.sample(names[:at], min(at, chance.randrange(4))) for at, name in enumerate(names)
    }
    wanted = {(before, name) for name, befores in upstreams.items() for before in befores}
    assert edges_in(drawn(form_of(upstreams), 200 if seed % 2 else 50)) == wanted


def test_500_tasks_fit_a_narrow_terminal_without_unicode():
    fan = [f"a_rather_long_name_of_part_{number}" for number in range(498)]
    form = form_of({"start": []} | {name: ["start"] for name in fan} | {"end": fan})
    assert drawn(form, 80)[-2:] == [f"└─●─┤  {fan[-1]}", "●───┘  end"]
    assert len(drawn(form, 80)) == 500
    narrow = drawn(form, 24, "cp1252")
    assert (max(map(len, narrow)), "".join(narrow).isascii()) == (24, True)


def test_markup_and_escapes_stay_text():
    form = form_of({'[red]"<b>\x1b': []}, groups={"end": ['[red]"<b>\x1b']})
    assert drawn(form, 80) == ["   ▾ end", '●    [red]"<b>\\x1b']
    assert 'n0["#91;red#93;#34;#60;b#62;#27;<br>Op"]' in task_flowchart(form)


def test_a_file_is_drawn_with_no_stack(tmp_path):
    file = tmp_path / "dags.yaml"
    file.write_text(DOCUMENT)
    assert stillair_here("dags", "show", file).stdout.split("Graph\n")[-1].splitlines() == [
        "●      start",
        "│      ▾ load",
        "├─●─┐    part_2[]",
        "└─●─┤    part_10",
        "●───┘  check",
        "│",
        "●      end (all_done)",
        "",
    ]
    chart = stillair_here("dags", "show", "shop", tmp_path, "--mermaid").stdout.splitlines()
    assert [line.strip() for line in chart[4:]] == [
        *(
            'subgraph n1g0 ["load"]',
            'n1[["part_2#91;#93;<br>BashOperator"]]',
            'n2["part_10<br>EmptyOperator"]',
        ),
        *("end", "n0 --> n1", "n0 --> n2", "n2 --> n3", "n1 --> n3", "n3 --> n4"),
    ]
    assert json.loads(stillair_here("dags", "show", "other", file, "--json").stdout)["file"] == "dags.yaml"
    several = stillair_here("dags", "show", file, "--json")
    assert (several.returncode, "other, shop" in several.stderr) == (2, True)
    absent = stillair_here("dags", "show", tmp_path / "gone.yaml")
    assert (absent.returncode, "There is no file or folder" in absent.stderr) == (2, True)
