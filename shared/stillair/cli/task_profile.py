"""`--task-profile`, for the commands that run tasks on this machine."""

from typing import TYPE_CHECKING

import click

from stillair.cli.masking import hide_anywhere

if TYPE_CHECKING:
    from stillair.local.account.lending import TaskAccount


def _open(context: click.Context, _: click.Parameter, profile: str | None) -> "TaskAccount | None":
    if profile is None or context.resilient_parsing:
        return None
    from stillair.local.account.lending import TaskAccount

    account = context.meta[__name__] = TaskAccount(profile).__enter__()
    # A command whose later option is refused never enters its own context.
    context.find_root().call_on_close(account.__exit__)
    hide_anywhere(lambda: account.lent)
    click.secho(f"Tasks reach {account}. The stack itself stays on this machine.", bold=True, err=True)
    return account


# No variable stands for it, since only the user's own word may let tasks out.
task_profile_option = click.option(
    "--task-profile",
    "account",
    metavar="NAME",
    callback=_open,
    help="Send your code's AWS calls to this AWS profile's account, and not to the local mock.",
)


def where_aws_calls_go() -> str:
    context = click.get_current_context(silent=True)
    if context and (account := context.meta.get(__name__)):
        return f"All its calls are real, and those to AWS go to the account {account.identity.account}."
    return "The code's AWS calls go to a local mock (moto); all its other calls are real."
