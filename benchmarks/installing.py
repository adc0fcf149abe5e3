"""Installing the peer, Apache Airflow and PostgreSQL, in the scratch folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import click

from benchmarks import ROOT, SCRATCH

PINS = ROOT / "requirements" / "airflow.txt"
POSTGRES = "postgresql=15"


def airflow_programs() -> Path:
    return pinned_environment(PINS)


def pinned_environment(pins: Path) -> Path:
    folder = SCRATCH / pins.stem
    installed = folder / pins.name
    if not (installed.exists() and installed.read_bytes() == pins.read_bytes()):
        click.echo(f"Installing {pins.name} in {folder}", err=True)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        # The pins are complete, and some leave out Airflow on purpose.
        subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", folder, pins], check=True)
        shutil.copy(pins, installed)
    return folder / "bin"


def postgres_programs() -> Path:
    folder = SCRATCH / "postgres"
    if not (folder / "bin" / "initdb").exists():
        if not shutil.which("micromamba"):
            raise click.ClickException(
                "PostgreSQL is installed with micromamba, which is not on PATH. Install that, or name a "
                "folder that holds initdb: make bench BENCH='--postgres /usr/lib/postgresql/15/bin'"
            )
        click.echo(f"Installing PostgreSQL in {folder}", err=True)
        subprocess.run(
            ["micromamba", "create", "-yq", "-p", folder, "-c", "conda-forge", POSTGRES], check=True
        )
    return folder / "bin"
