"""Airflow's commands and options that Stillair lacks. Each is answered with what to type instead."""

from typing import Any

import click

_NO_SERVICE = (
    "Stillair has no such process to start. `stillair dev DAGS` runs everything on this machine, and "
    "a deployed stack runs on Lambda."
)
_CONSOLE = (
    "`stillair dev DAGS` serves the console and the API of a local stack, and `stillair ui` those of a "
    "deployed one."
)
_NO_DATABASE = (
    "Stillair has no database to create or migrate: a deploy makes its DynamoDB tables, and each release "
    "reads what earlier ones stored."
)
_ROLES = "The roles are fixed. `stillair users roles` gives them to people, and IAM policies govern commands."
_DOCTOR = "`stillair doctor` checks the scheduler and the workers, and `stillair workers` watches the queues."
_EXECUTORS = (
    "Stillair has no executors. Each queue in stillair.toml runs on Lambda or Fargate, and "
    "`stillair workers` watches them."
)
_RETENTION = (
    "Old runs and events expire by themselves, after the stack's RunRetentionDays and EventRetentionDays."
)

# A group's name alone stands for each of its commands that is not listed.
COMMANDS = {
    "standalone": "Run `stillair dev DAGS`, which keeps a local stack up, with the console.",
    **dict.fromkeys(("scheduler", "triggerer", "dag-processor"), _NO_SERVICE),
    **dict.fromkeys(("api-server", "webserver"), _CONSOLE),
    **dict.fromkeys(("db", "db-manager", "fab-db"), _NO_DATABASE),
    "db reset": (
        "Give `stillair dev` --fresh to start a local stack over. `stillair remove` deletes a deployed one."
    ),
    "db check": _DOCTOR,
    "db shell": "The data is in DynamoDB, not SQL. Read it with the commands' -o json, or with the REST API.",
    **dict.fromkeys(("db clean", "db drop-archived", "state-store"), _RETENTION),
    "db export-archived": "`stillair backup FILE` copies a stack's data.",
    "jobs": _DOCTOR,
    "info": "`stillair version` prints the version, and `stillair doctor` describes and checks a stack.",
    "cheat-sheet": "`stillair --help` lists the commands.",
    "config": (
        "Airflow's options are under [dags.config] in stillair.toml, or in AIRFLOW__ variables. "
        "`stillair dags check DAGS` reports any that Stillair does not honour."
    ),
    "providers": (
        "Providers are listed in a queue's requirements file, and `stillair install` installs them here. "
        "`stillair dags check DAGS` reports any that a DAG lacks."
    ),
    "plugins": (
        "Plugins come from the folder that `plugins` names under [dags] in stillair.toml, and are published "
        "with the DAGs. `stillair dags check DAGS` loads them."
    ),
    **dict.fromkeys(("celery", "kubernetes", "edge"), _EXECUTORS),
    **dict.fromkeys(("roles", "sync-perm", "users add-role", "users remove-role"), _ROLES),
    "users create": "`stillair users invite EMAIL` invites someone. A local stack needs no user.",
    "users delete": "Run `stillair users remove EMAIL`.",
    "users reset-password": "`stillair users invite EMAIL` sends another first password.",
    "teams": "Stillair has no teams. Give each team a stack, or the role operator:TAG for its own DAGs.",
    "kerberos": "Stillair has no ticket renewer. A task that needs a ticket runs kinit itself.",
    "rotate-fernet-key": "Stillair has no Fernet key: AWS encrypts variables and connections with KMS.",
    "dags backfill": "Run `stillair backfill create --dag-id DAG --from-date DATE --to-date DATE`.",
    "dags clear": (
        "`stillair runs clear DAG` takes --run-id, --partition-key, and -s and -e for partition dates. "
        "`stillair tasks clear DAG` also takes --only-failed and --only-running."
    ),
    "dags list-jobs": _DOCTOR,
    "dags report": "`stillair dags check DAGS` loads each file, and reports its DAGs, tasks and problems.",
    "dags reserialize": (
        "`stillair dags publish DAGS` sends your files to the stack, and `stillair dags reparse` has it load "
        "the published ones again."
    ),
    "dags show-dependencies": "`stillair lineage` draws how DAGs and assets are linked.",
    "tasks failed-deps": "`stillair why DAG RUN TASK` says what a task waits for.",
    "tasks run": "`stillair tasks test` runs a task here, and `stillair tasks clear` has a stack rerun it.",
    "connections create-default-connections": (
        "Stillair has no example connections. Add each that you need with `stillair connections add`."
    ),
}

# Airflow has none of these either, but people try them.
GUESSES = {
    "events list": (
        "`stillair partitions ASSET` shows the keys that have come, `stillair assets details ASSET` the last "
        "event, and `stillair events rejected` the refused ones. The console lists each asset's events."
    ),
}

_SOURCE = (
    "A command on a stack finds a DAG by its id alone, and one that loads files takes their path as DAGS."
)
_DRAWING = "Stillair draws in the terminal. For a picture, give --mermaid, or open the console."
# An option alone stands for each command that lacks it.
OPTIONS = {
    **dict.fromkeys(("-B", "--bundle-name", "-S", "--subdir"), _SOURCE),
    **dict.fromkeys(("-v", "--verbose"), "Leave it out. `stillair tasks logs` prints a task's whole log."),
    "--color": "Leave it out. Output has colour only at a terminal, and never if NO_COLOR is set.",
    "--team-name": "Stillair has no teams, so leave it out.",
    **dict.fromkeys(("dags show -s", "dags show --save", "dags show --imgcat"), _DRAWING),
    **dict.fromkeys(
        ("dags list -l", "dags list --local"), "`stillair dags check DAGS` lists the DAGs in your files."
    ),
    **dict.fromkeys(
        ("tasks list -t", "tasks list --tree"), "`stillair dags show DAG` draws the tasks in order."
    ),
    **dict.fromkeys(("dags trigger -e", "dags trigger --exec-date"), "Give -l or --logical-date."),
    "dags trigger --no-replace-microseconds": "Leave it out, since a date is kept as you give it.",
    "pools set --include-deferred": "Leave it out, since a deferred task always gives its slot back.",
    # `partitions clear` reads as `partitions list clear`.
    **dict.fromkeys(
        ("partitions list -d", "partitions list --dag-id"),
        "Give the DAG's id as NAME. In place of `partitions clear`, run "
        "`stillair runs clear DAG --partition-key KEY`.",
    ),
}


class AnswersForAirflow(click.Group):
    """The group at the top, which sees each subcommand's name and each error."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = next((each for each in (" ".join(args[:2]), args[0]) if each in COMMANDS), None)
        if name and not ctx.resilient_parsing:
            raise _Elsewhere(
                f"`{name}` is Airflow's command, and Stillair has none of that name.", COMMANDS[name]
            )
        if (guess := " ".join(args[:2])) in GUESSES and not ctx.resilient_parsing:
            raise _Elsewhere(f"There is no command `{guess}`.", GUESSES[guess])
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            option, command = error.option_name, " ".join(_words(error.ctx))
            if instead := OPTIONS.get(f"{command} {option}") or OPTIONS.get(option):
                raise _Elsewhere(f"`{command}` does not take Airflow's option {option}.", instead) from None
            raise


class _Elsewhere(click.ClickException):
    exit_code = 2

    def __init__(self, refusal: str, instead: str) -> None:
        super().__init__(f"{refusal} {instead}")


def _words(context: click.Context | None) -> list[str]:
    return [*_words(context.parent), str(context.info_name)] if context and context.parent else []
