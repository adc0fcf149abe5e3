"""The commands, as `stillair --help` lists them. It imports none, so each has its one line here."""

from typing import NamedTuple


class Listed(NamedTuple):
    # In `cli/commands/`, as `module:name`.
    place: str
    summary: str


SECTIONS = {
    "On this machine": {
        "dev": Listed("dev:dev", "Keep a local stack up, with the console."),
        "run": Listed("run:run", "Run DAGs on a local stack until all has settled."),
        "python": Listed("python:python", "Run a script that imports airflow."),
        "install": Listed("deployment.install:install", "Install requirements, without Airflow."),
        "completion": Listed("completion:completion", "Set up tab completion for your shell."),
        "version": Listed("version:version", "Print the version of Stillair."),
    },
    "DAGs and their runs": {
        "dags": Listed("dags:dags", "Check, test, publish, pause and trigger DAGs."),
        "runs": Listed("runs:runs", "Look at, clear and mark runs."),
        "tasks": Listed("tasks:tasks", "Look at, test, replay, clear and mark tasks."),
        "backfill": Listed("backfill:backfill", "Run a DAG for past dates or partitions."),
        "why": Listed("why:why", "Say why something waits or has failed."),
        "hitl": Listed("hitl:hitl", "See what tasks ask of people, and answer."),
        "ui": Listed("ui:ui", "Serve a stack's console and API on this machine."),
    },
    "Assets": {
        "assets": Listed("assets.catalogue:assets", "See the assets that DAGs name."),
        "events": Listed("events:events", "Send asset events, and see what became of them."),
        "partitions": Listed("partitions:partitions", "See which partitions have run, wait or are stale."),
        "watchers": Listed("assets.watchers:watchers", "See the triggers that watch assets."),
        "lineage": Listed("assets.lineage:lineage", "Show how DAGs and assets are linked."),
    },
    "Configuration": {
        "variables": Listed("variables:variables", "Manage variables."),
        "connections": Listed("connections:connections", "Manage connections."),
        "pools": Listed("pools:pools", "Limit how many tasks use something at once."),
        "parallelism": Listed("pools:parallelism", "Limit how many tasks the stack runs at once."),
    },
    "Operating a stack": {
        "doctor": Listed("doctor:doctor", "Check a stack, and say how to fix what is wrong."),
        "workers": Listed("workers:workers", "Watch each queue's waiting and running tasks."),
        "alerts": Listed("alerts:alerts", "See the alerts that were sent, and try the channels."),
        "hold": Listed("pools:hold", "Start no more tasks on the whole stack."),
        "release": Listed("pools:release", "End a hold."),
        "dead-letters": Listed("dead_letters:dead_letters", "See and resend messages that ran out of tries."),
        "audit-log": Listed("audit_log:audit_log", "List who changed what."),
    },
    "Deploying": {
        "init": Listed("deployment.init_and_update:init", "Write a project that SAM can build and deploy."),
        "update": Listed("deployment.init_and_update:update", "Apply a project's settings to its files."),
        "preflight": Listed("deployment.preflight:preflight", "Check an account before a deploy."),
        "verify": Listed("deployment.verify:verify", "Try a deployed stack, and time it."),
        "users": Listed("deployment.users:users", "Invite people to the hosted console."),
        "cutover": Listed("cutover:cutover", "Take DAGs over from a live Airflow."),
        "backup": Listed("deployment.backups:backup", "Copy a stack's data to a file or to S3."),
        "restore": Listed("deployment.backups:restore", "Put a backup into a stack."),
        "remove": Listed("deployment.remove:remove", "Delete a stack and its data."),
    },
}
COMMANDS = {name: listed for section in SECTIONS.values() for name, listed in section.items()}
