"""`stillair hitl`."""

import json
from typing import Any

import click

from stillair import exact_json
from stillair.cli.hints import shell_word, stack_words
from stillair.cli.naming import run_to_read
from stillair.cli.options import JSON_OBJECT, instance_arguments, on_stack
from stillair.cli.render.tables import assigned_users, print_requests
from stillair.cli.render.terminal import plain, print_fields, print_table, say
from stillair.cli.results import print_json, print_result, report, wants_json
from stillair.engine.human_input import InputQuestion, User, quoted
from stillair.errors import StillairError
from stillair.local.variables import DUMMY_KEY
from stillair.operations.dags.state import read_head
from stillair.operations.runs import human_input
from stillair.operations.runs.human_input import view_of
from stillair.operations.runs.selecting import find_run
from stillair.operations.why.causes import add_options
from stillair.operations.why.tasks import how_to_answer
from stillair.store.stack import Store


@click.group()
def hitl() -> None:
    """See what tasks ask of people, and answer them."""


def _by_name(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    """Return a dict, in which the audit log can tell a secret by its name."""
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("Give a name and a value, such as rows=10.")
    return dict(pair.split("=", 1) for pair in pairs) or None


@hitl.command("list")
@click.argument("dag_id", required=False)
@on_stack
def list_requests(store: Store, dag_id: str | None) -> None:
    """List the requests that wait for an answer, oldest first: of one DAG, or of all."""
    if dag_id is not None:
        read_head(store, dag_id)
    requests = human_input.waiting_requests(store, dag_id)
    print_result(list(map(view_of, requests)), lambda _: print_requests(requests))


@hitl.command()
@instance_arguments
@click.option(
    "--try",
    "try_number",
    type=click.IntRange(1),
    metavar="N",
    help="Show the request of this try (the latest).",
)
@on_stack
def show(
    store: Store, dag_id: str, run_id: str, task_id: str, map_index: int, try_number: int | None
) -> None:
    """Show a task's request and its answer, given its run's id, partition key or date."""
    run_id = run_to_read(store, dag_id, run_id).facts.run_id
    request = human_input.read_request(store, dag_id, run_id, task_id, map_index, try_number)
    view, question = view_of(request), request.exchange.question
    if wants_json():
        print_json(view)
        return
    print_fields(
        {
            "Subject": view.subject,
            "Options": quoted(view.options) + " (one or more)" * view.multiple,
            "Default": quoted(view.defaults) if view.defaults else None,
            "Assigned to": assigned_users(question),
            "Asked": view.created_at,
            "Times out": view.timeout_at if view.is_open else None,
        }
    )
    if view.body:
        click.echo("\n".join(map(plain, view.body.splitlines())) + "\n")
    if view.params:
        fields: dict[str, Any] = view.params
        rows = [
            (
                name,
                _json(each["value"]) if question.params[name].default else "required",
                _json(view.params_input[name]) if name in view.params_input else None,
                each["description"],
                _json(each["schema"]) if each["schema"] else None,
            )
            for name, each in fields.items()
        ]
        print_table("Params", ("Name", "Default", "Answer", "Description", "Schema"), rows)
    if not view.is_open:
        say(request.why_closed)
    for command in how_to_answer(dag_id, run_id, task_id, map_index, question) if view.is_open else ():
        add_options(command, stack_words())
        say(f"{command.purpose}:", *map(shell_word, command.arguments))


@hitl.command()
@instance_arguments
@click.argument("options", metavar="OPTION...", nargs=-1)
@click.option(
    "--param",
    "-p",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_by_name,
    help="A field of the form: JSON, or else text. Repeatable. The others take their defaults.",
)
@click.option("--params", type=JSON_OBJECT, help="The fields, as a JSON object.")
@click.option("--as", "as_user", metavar="ID", help="Only with `stillair dev`: answer as this user.")
@on_stack
def answer(
    store: Store,
    dag_id: str,
    run_id: str,
    task_id: str,
    options: tuple[str, ...],
    map_index: int,
    param: dict[str, str] | None,
    params: dict[str, Any] | None,
    as_user: str | None,
) -> None:
    """Answer a task's request, given its run's id, partition key or date. The first answer stands.

    A request that has only one option needs no OPTION.
    """
    name = dag_id, find_run(store, dag_id, run_id).facts.run_id, task_id, map_index
    question = human_input.read_request(store, *name).exchange.question
    chosen = options or (question.options if len(question.options) == 1 else [])
    values = (params or {}) | {key: _value(question, key, text) for key, text in (param or {}).items()}
    request = human_input.answer_request(store, name, _user(store, as_user), chosen, values)
    subject = request.exchange.question.subject
    report(view_of(request), f"Task {request.label} has the answer {quoted(chosen)} to {subject!r}.")


def _user(store: Store, as_user: str | None) -> User:
    runtime = store.runtime
    if as_user is None:
        return User.signed_by(runtime.client("sts").get_caller_identity()["Arn"])
    # Only a local stack takes the dummy key, since AWS refuses it.
    if getattr(runtime.session.get_credentials(), "access_key", None) != DUMMY_KEY:
        raise StillairError(
            "--as is only for a local stack. On AWS you answer as whoever you are signed in as."
        )
    return User(id=as_user, name=as_user)


def _value(question: InputQuestion, name: str, text: str) -> Any:
    """`version=1.10` stays text where the param takes text."""
    param = question.params.get(name)
    declared = param.json_schema.get("type") if param else None
    has_text = declared is None and isinstance(question.default_params.get(name), str)
    if has_text or declared == "string" or (isinstance(declared, list) and "string" in declared):
        return text
    try:
        return exact_json.read(text)
    except (ValueError, RecursionError):
        return text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
