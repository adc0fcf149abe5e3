"""`stillair dead-letters`."""

import click

from stillair import limits
from stillair.cli.options import confirm, ids_argument, on_stack, yes_option
from stillair.cli.render.terminal import print_table, say
from stillair.cli.results import print_result, report
from stillair.operations.stack import dead_letters as operations
from stillair.operations.stack.dead_letters import DeadLetter, DeadLetters
from stillair.store.stack import Store

queue_option = click.option("--queue", help="Only those of this queue: events, wake, alerts or tasks-NAME.")


@click.group()
def dead_letters() -> None:
    """See the messages that ran out of tries, and send them again."""


@dead_letters.command("list")
@queue_option
@on_stack
def list_dead_letters(store: Store, queue: str | None) -> None:
    """List dead letters, with why each failed."""
    with operations.dead_letters(store, queue) as held:
        letters = _select(held, ())
    if letters:
        print_result(letters, _print_letters)
    else:
        report(letters, "There are no dead letters.")


@dead_letters.command()
@ids_argument
@queue_option
@on_stack
def resend(store: Store, ids: tuple[str, ...], queue: str | None) -> None:
    """Send dead letters to their queues again: those given, or all. Nothing counts twice."""
    with operations.dead_letters(store, queue, ids) as held:
        letters = _select(held, ids)
        held.resend(letters)
    report(letters, f"Sent again: {len(letters)}.")


@dead_letters.command()
@ids_argument
@queue_option
@yes_option
@on_stack
def discard(store: Store, ids: tuple[str, ...], queue: str | None, yes: bool) -> None:
    """Delete dead letters: those given, or all. A discarded event is lost."""
    if not yes:
        # The dead letters go back while the user is asked, since their visibility timeout would run out.
        with operations.dead_letters(store, queue, ids) as held:
            shown = _select(held, ids)
        if not shown:
            report([], "Discarded: 0.")
            return
        _print_letters(shown, stderr=True)
        confirm(f"Discard these {len(shown)} for good?", yes)
        ids = tuple(letter.id for letter in shown)
    with operations.dead_letters(store, queue, ids) as held:
        letters = _select(held, ids)
        held.discard(letters)
    report(letters, f"Discarded: {len(letters)}.")


def _select(held: DeadLetters, ids: tuple[str, ...]) -> list[DeadLetter]:
    if held.is_partial:
        say(f"One command takes {limits.DEAD_LETTERS:,} dead letters, and there may be more.", stderr=True)
    return held.select(ids)


def _print_letters(letters: list[DeadLetter], stderr: bool = False) -> None:
    rows = (
        (each.id, each.queue, each.sent_at, each.reason, limits.shorten(each.body, 200)) for each in letters
    )
    print_table("Dead letters", ("Id", "Queue", "Sent", "Why", "Body"), rows, stderr=stderr)
