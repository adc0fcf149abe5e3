"""The same DAG file on Airflow and on Stillair, one after the other, timed by its own tasks' stamps."""

import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Protocol

import click

from benchmarks import WORKERS, WORKLOADS, installing, peer
from benchmarks.ours import Stillair, seconds_to_run_one_task
from stillair.cli.render.terminal import print_table
from stillair.local.stack import LocalStack

CHAIN, LEAVES = 30, 200
FIRST_DAY = date(2026, 1, 1)
SETTLING_SECONDS = 5
OURS, DEFAULT, TUNED = "Stillair", "Airflow", "Airflow, tuned"


class System(Protocol):
    def trigger(self, dag_id: str) -> None: ...

    def send(self, asset: str, key: str) -> None: ...

    def stamps(self, dag_id: str, run_number: int, task_ids: Sequence[str]) -> list[float]:
        """What these tasks returned, once the DAG's run with this number, from 0, has succeeded."""


@dataclass
class Readings:
    hop: list[float] = field(default_factory=list)
    fan: list[float] = field(default_factory=list)
    event: list[float] = field(default_factory=list)
    ready: list[float] = field(default_factory=list)

    def take(self, name: str, system: System, run_numbers: Iterable[int]) -> None:
        for number in run_numbers:
            click.echo(f"{name}: round {len(self.hop) + 1}", err=True)
            system.trigger("bench_chain")
            first, last = system.stamps("bench_chain", number, ["step_0", f"step_{CHAIN - 1}"])
            self.hop.append(1000 * (last - first) / (CHAIN - 1))

            system.trigger("bench_fan")
            first, last = system.stamps("bench_fan", number, ["first", "last"])
            self.fan.append(LEAVES / (last - first))

            *hours, final = (f"{FIRST_DAY + timedelta(number)}T{hour:02}:00:00" for hour in range(24))
            for hour in hours:
                system.send("bench_hourly", hour)
            time.sleep(SETTLING_SECONDS)
            sent_at = time.time()
            system.send("bench_hourly", final)
            self.event.append(1000 * (system.stamps("bench_rollup", number, ["stamp"])[0] - sent_at))


def race(rounds: int, postgres: Path | None, with_peer: bool) -> None:
    readings = _of_peer(rounds, postgres) if with_peer else {}
    ours = readings[OURS] = Readings()
    with LocalStack(workers=WORKERS) as stack:
        stack.start_ticking()
        ours.take(OURS, Stillair(stack, WORKLOADS), range(rounds))
    seconds_to_run_one_task()  # Warms the disk.
    ours.ready = [seconds_to_run_one_task() for _ in range(rounds)]
    _print(readings)


def _of_peer(rounds: int, postgres: Path | None) -> dict[str, Readings]:
    programs, readings = installing.airflow_programs(), {DEFAULT: Readings(), TUNED: Readings()}
    with (
        peer.database(postgres or installing.postgres_programs()) as address,
        tempfile.TemporaryDirectory(prefix="stillair-bench-") as home,
    ):
        airflow = peer.Airflow(programs, address, Path(home))
        airflow.migrate()
        with airflow.started(is_tuned=False):
            pass  # Warms the disk, and parses the DAG file.
        for turn, (name, each) in enumerate(readings.items()):
            for number in range(rounds):
                with airflow.started(is_tuned=name == TUNED) as seconds:
                    each.ready.append(seconds)
                    if number == rounds - 1:
                        each.take(name, airflow, range(turn * rounds, (turn + 1) * rounds))
    return readings


def _print(readings: dict[str, Readings]) -> None:
    titles = {
        "hop": "Task to task in bench_chain, ms",
        "fan": "Tasks a second in bench_fan",
        "event": "Completing event to task, ms",
        "ready": "Airflow ready; one task run by Stillair, s",
    }
    peers = [name for name in readings if name != OURS]
    rows = []
    for measure, title in titles.items():
        values = {name: getattr(each, measure) for name, each in readings.items()}
        spreads = [f"{median(each):,.1f} ({min(each):,.1f} to {max(each):,.1f})" for each in values.values()]
        ratios = [median(values[name]) / median(values[OURS]) for name in peers]
        rows.append([title, *spreads, *(f"{1 / each if measure == 'fan' else each:.1f}" for each in ratios)])
    headings = ["Median (least to most)", *readings, *(f"Times faster than {name}" for name in peers)]
    print_table(f"Measured on this machine, with {WORKERS} workers each", headings, rows)
