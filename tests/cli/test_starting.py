"""What a command loads as it starts, and what a shell completes."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from stillair.cli.contents import COMMANDS
from stillair.cli.main import main
from tests.harness import stillair, stillair_here

NAMING_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from stillair.cli.main import main
main()
"""
HEAVY = {"moto", "jinja2", "yaml", "aws_lambda_powertools", "stillair.sdk.authoring.dag"}
# Bash calls the function with these variables set.
PRESSING_TAB = """
eval "$(stillair completion bash)"
COMP_WORDS=(stillair "$@"); COMP_CWORD=$#
compopt() { echo "(files)"; }
_stillair_completion stillair; printf '%s\\n' "${COMPREPLY[@]}"
"""


def loaded_by(line, env=None):
    command = [sys.executable, "-c", NAMING_MODULES, *line.split()]
    done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def offered(line, env=None, cwd=None):
    """The line is completed at its end."""
    words = shlex.split(line) + [""] * line.endswith(" ")
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "--norc", "-c", PRESSING_TAB, "bash", *words]
    done = subprocess.run(
        command, env=os.environ | path | (env or {}), cwd=cwd, capture_output=True, text=True, check=True
    )
    assert done.stderr == ""
    return done.stdout.split()


def test_help_loads_no_library_but_click():
    assert loaded_by("--help") & {*HEAVY, "botocore", "pydantic", "rich"} == set()


@pytest.mark.parametrize("line", ["dags list", "runs list", "variables list", "pools list"])
def test_a_simple_command_loads_neither_the_sdk_nor_the_local_stack(lab, line):
    assert loaded_by(line, lab.stack.environment) & HEAVY == set()


def test_help_lists_each_command_whole_under_its_own_name():
    listed = stillair_here("--help").stdout
    for name, each in COMMANDS.items():
        assert main.get_command(click.Context(main), name).name == name
        assert each.summary in listed


def test_a_misspelt_command_is_given_its_nearest():
    refused = stillair_here("dags", "trigegr")
    assert (refused.returncode, "'trigger'" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    "line, expected",
    [
        ("da", ["dags"]),
        ("dags unp", ["unpause"]),
        ("dags trigger d --log", ["--logical-date"]),
        ("dags check ", ["(files)"]),
    ],
)
def test_bash_completes_commands_and_options(line, expected):
    assert offered(line) == expected


def test_bash_completes_a_projects_environments(tmp_path):
    (tmp_path / "stillair.toml").write_text('name = "shop"\n[environments.staging]\n[environments.prod]\n')
    assert offered("runs list --env ", cwd=tmp_path) == ["prod", "staging"]


@pytest.mark.long
def test_bash_completes_ids_from_the_stack(lab):
    lab.publish("""
        for name in ("sales", "salaries", "stock"):
            with DAG(name):
                EmptyOperator(task_id="extract") >> EmptyOperator(task_id="load")
    """)
    run, env = lab.run("sales"), lab.stack.environment

    assert offered("dags pause sal", env) == ["salaries", "sales"]
    assert offered("tasks logs sales ", env) == [run.run_id]
    assert offered(f"tasks logs sales {run.run_id} l", env) == ["load"]
    assert offered("dags pause --stack absent ", env) == []


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_the_other_shells_have_their_scripts(shell):
    assert f"_STILLAIR_COMPLETE={shell}_complete" in stillair("completion", shell).stdout
