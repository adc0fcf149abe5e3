"""Letting mypy read the providers. They rely on Airflow's `py.typed`, which is not installed here."""

from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from stillair.installing.files import canonical
from stillair.providers import PREFIX


def mark_providers(path: list[str]) -> None:
    """Each marker is added to its provider's list of files, so that it is uninstalled with that."""
    for each in distributions(path=path):
        if not canonical(each.name or "").startswith(PREFIX):
            continue
        files = each.files or []
        records = [Path(file.locate()) for file in files if file.match("*.dist-info/RECORD")]
        for marker in (file.with_name("py.typed") for file in files if file.name == "get_provider_info.py"):
            # Only checkers miss the marker, where the environment is not the user's to change.
            with suppress(OSError):
                if records and marker not in files:
                    Path(str(each.locate_file(marker))).touch()
                    _append(records[0], f"{marker},,")


def _append(record: Path, line: str) -> None:
    """The file is replaced, since it may be a link into an installer's cache."""
    new = record.with_suffix(".new")
    new.write_text(f"{record.read_text(encoding='utf-8').rstrip()}\n{line}\n", encoding="utf-8")
    new.replace(record)
