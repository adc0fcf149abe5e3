"""The second half of `make demo`: a missing hour is explained, and a corrected one is healed.

It starts `stillair dev`, and then uses only the commands that you would use on a deployed stack.
"""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

DEMO = Path(__file__).resolve().parent
STILLAIR = [sys.executable, "-m", "stillair"]
PATIENCE_SECONDS = 120


def run(*words: str, given: str | None = None) -> str:
    done = subprocess.run([*STILLAIR, *words], input=given, capture_output=True, text=True, cwd=DEMO)
    if done.returncode:
        raise click.ClickException(f"stillair {shlex.join(words)} failed. {done.stderr or done.stdout}")
    return done.stdout


def show(*words: str) -> None:
    click.secho(f"\n$ stillair {shlex.join(words)}", fg="cyan")
    click.echo(run(*words).rstrip())


def say(text: str) -> None:
    click.secho(f"\n# {text}", bold=True)


def wait_for(count: int, listing: Callable[[], list[Any]]) -> None:
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while len(listed := listing()) != count:
        if time.monotonic() > give_up_at:
            raise click.ClickException(f"There should be {count} of these by now: {listed}")


def ask(*words: str) -> Any:
    return json.loads(run(*words, "--json"))


def wait_for_stale(count: int) -> None:
    wait_for(count, lambda: ask("partitions", "refresh", "--dry-run")["partitions"])


def wait_for_runs(dag_id: str, count: int) -> None:
    wait_for(count, lambda: ask("runs", "list", dag_id, "--state", "success"))


def land(conf: dict[str, Any], count: int) -> None:
    run("dags", "trigger", "land_files", "--conf", json.dumps(conf))
    wait_for_runs("land_files", count)


def tour(script: dict[str, Any]) -> None:
    say("On a stack that stays up, the same files land, and the same events come.")
    land(script["trigger"][0]["conf"], count=1)
    run("events", "send", "--file", "-", given="\n".join(map(json.dumps, script["events"])))
    wait_for_runs("station_report", 3)

    say("Why has 2 March not run?")
    show("partitions", "hourly_rides", "--from", "2026-03-01", "--to", "2026-03-02")
    show("why", "daily_rollup", "2026-03-02")

    say("An hour of 1 March was wrong. Its file is written again, and its event is sent again.")
    land({"hours": {"2026-03-01": [5]}, "revision": "corrected"}, count=2)
    show("events", "send", "hourly_rides", "--key", "2026-03-01T05")
    wait_for_stale(4)

    say("What is now out of date?")
    show("partitions", "refresh", "--dry-run")

    say("A refresh runs just those, in order, each once.")
    show("partitions", "refresh", "--yes")
    wait_for_runs("station_report", 6)
    show("runs", "list", "--limit", "4")
    wait_for_stale(0)
    show("partitions", "daily_rollup", "--from", "2026-03-01", "--to", "2026-03-02")


@click.command()
def main() -> None:
    # The tour starts empty, and leaves any saved state of yours alone.
    with TemporaryDirectory(prefix="stillair-demo-") as folder:
        command = [*STILLAIR, "dev", "dags", "--json", "--quiet"]
        os.environ["XDG_STATE_HOME"] = folder
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=DEMO) as stack:
            try:
                assert stack.stdout
                if not (ready := stack.stdout.readline()):
                    raise click.ClickException("stillair dev did not start.")
                os.environ.update(json.loads(ready)["environment"])
                tour(json.loads((DEMO / "input.json").read_bytes()))
            finally:
                stack.terminate()
    say("To build such a pipeline yourself, follow docs/tutorial.md.")


if __name__ == "__main__":
    main()
