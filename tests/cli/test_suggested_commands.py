"""Each command that a message, the console, a project or the docs suggest exists, with its options."""

import ast
import re
from functools import cache
from pathlib import Path

import click
import pytest

from stillair.cli.main import main
from stillair.release import PACKAGE

ROOT = Path(__file__).parents[2]
# This stands for a value that is put into a text.
VALUE = "X"
# A command starts a line or a quotation, or follows a sign or a word such as "run".
NAMED = re.compile(
    r"(?:^[ \t]*|[`'\"(>$;&|:,] *|(?:[Rr]un|with|in|by|or|and|then|[Tt]ry|[Uu]se|-m) |bin/)stillair[ \t]+"
    r"(?=([a-z-][^`\n]*))",
    re.MULTILINE,
)
# Prose may leave "stillair" out, as in `runs clear --run-id RUN`.
SHORTENED = re.compile(r"`([a-z-]+ [a-z-][^`\n]*)`")
# These only look like commands: an alarm, and a sentence about the package.
LOOKALIKES = ("alerts undelivered", "is left out")
# What follows is another command, a comment, or the rest of a sentence or of the source.
END = re.compile(r"\s[|>#]\s|\s(?:&&|\|\||--)\s|[;<)]|[.,:](?:\s|$)|\s{2}|\\n")
QUOTED = re.compile(r"""(?<=[ =])(?:'[^']*'|"[^"]*")|\$\{[^}]*\}|\$\([^)]*\)""")


@cache
def subcommand(group, name):
    return group.get_command(click.Context(group), name) if name in group.list_commands(None) else None


def fault(text):
    """What the command lacks, or None. The words after its name are arguments, or the rest of a sentence."""
    command = main
    for word in re.split("[\"']", END.split(QUOTED.sub(VALUE, text))[0])[0].split():
        option = re.match(r"\[?(--[a-z][\w-]*|-[a-zA-Z]\b)", word)
        if option and VALUE not in option[1]:
            known = [name for each in command.params for name in (*each.opts, *each.secondary_opts)]
            if option[1] not in (*known, "--help", "-h"):
                return f"no option {option[1]}"
        elif isinstance(command, click.Group):
            # `partitions NAME` is short for `partitions list NAME`.
            if command.name == "partitions" and not subcommand(command, word):
                word = "list"
            if not re.fullmatch("[a-z-]+", word):
                return None
            if not (command := subcommand(command, word)):
                return f"no command {word}"
    return None


def named_in(text):
    text = re.sub(r" *\\\n *", " ", text)
    shortened = (each for each in SHORTENED.findall(text) if subcommand(main, each.split()[0]))
    # `python` and `install` are other programs' words too.
    return [*NAMED.findall(text), *(each for each in shortened if not each.startswith(("python", "install")))]


def text_of(node):
    match node:
        case ast.JoinedStr(parts):
            return "".join(map(text_of, parts))
        case ast.Constant(str(text)):
            return text
    return VALUE


def named_in_python(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.JoinedStr() | ast.Constant(str()):
                yield from named_in(text_of(node))
            case ast.Call(
                ast.Name("hint" | "hint_line") | ast.Attribute(ast.Name("stack"), "command"), [words, *_]
            ):
                yield text_of(words)
            case ast.Call(ast.Name("suggest"), [_, _, words, *_], options):
                flags = (f"--{each.arg.replace('_', '-')}" for each in options if each.arg)
                yield " ".join([text_of(words), *flags])
            case ast.List([ast.Constant("stillair"), *words]):
                yield " ".join(map(text_of, words))


def named_in_javascript(source):
    lists = re.findall(r'\[\s*"stillair",([^\]]*)\]', source)
    listed = (
        " ".join(word or VALUE for word in re.findall(r'"([^"]*)"|[^\s,][^,]*', each)) for each in lists
    )
    return [*named_in(source), *listed]


def named_in_markdown(source):
    """A command in a paragraph may run over a line's end."""
    parts = source.split("```")
    return [each for at, part in enumerate(parts) for each in named_in(part if at % 2 else unwrapped(part))]


def unwrapped(prose):
    return re.sub(r"`[^`]*`", lambda span: " ".join(span[0].split()), prose)


def files(kind):
    in_package = [path for path in PACKAGE.rglob("*") if path.is_file() and "vendor" not in path.parts]
    return {
        "messages": [path for path in in_package if path.suffix == ".py"],
        "console": [path for path in in_package if path.suffix in (".js", ".html")],
        "project": [path for path in in_package if path.suffix in (".j2", ".toml", ".yml", ".yaml", ".txt")],
        "docs": [
            *ROOT.glob("*.md"),
            *ROOT.glob("docs/**/*.md"),
            *ROOT.glob("examples/**/*.md"),
            *PACKAGE.rglob("*.md"),
        ],
    }[kind]


@pytest.mark.parametrize(
    ("kind", "read", "example"),
    [
        pytest.param("messages", named_in_python, "events replay", marks=pytest.mark.long),
        ("console", named_in_javascript, "dags publish"),
        ("project", named_in, "update"),
        ("docs", named_in_markdown, "tasks clear"),
    ],
)
def test_each_suggested_command_exists(kind, read, example):
    named = {(path.name, each) for path in files(kind) for each in read(path.read_text(encoding="utf-8"))}
    named = {(name, each) for name, each in named if not each.startswith(LOOKALIKES)}
    assert any(each.startswith(example) for _, each in named)
    assert sorted((name, each, fault(each)) for name, each in named if fault(each)) == []


@pytest.mark.parametrize(
    ("read", "source"),
    [
        (named_in_javascript, 'html`<${Code} text="stillair publish dags/" />`'),
        (named_in_javascript, "html`<code>stillair runs list ${dag.id} --wrong</code>`"),
        (named_in_javascript, '["stillair", "why", dagId, "--wrong"]'),
        (named_in_python, 'f"It failed. Run: stillair runs clear {dag} --wrong {run}."'),
        (named_in_python, 'suggest("fix", "Clear it", "runs clear", dag, wrong=True)'),
        (named_in_python, 'hint("dags push")'),
        (named_in_markdown, "Then `runs\nwipe DAG` does it."),
        (named_in_markdown, "```sh\nstillair dags trigger d --conf '{\"a\": 1}' \\\n -Z\n```"),
    ],
)
def test_a_wrong_command_is_found_however_it_is_written(read, source):
    assert any(map(fault, read(source)))
