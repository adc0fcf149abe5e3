"""Where a DAG folder's state is kept, and the lock by which one `stillair dev` has it."""

import fcntl
import json
import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from stillair.documents import digest
from stillair.errors import ConflictError, StillairError
from stillair.local.state.saved import SET_ASIDE, SNAPSHOT, SavedState

# Nothing whose name starts with a dot is loaded, bundled or taken for a save.
NAME = ".stillair-dev"
NAME_CHARACTERS = 60
# The first `stillair dev` writes its address just after it has taken the lock.
ADDRESS_WAIT_SECONDS, ADDRESS_POLL_SECONDS = 2, 0.05


class StateFolder:
    """Inside its `with` block no other has the same DAGs. The system ends the lock with the process.

    `variant` lists the options whose runs must not be mixed with others'. Each has a state of its own.
    """

    last_port: int
    passed_over: Path | None
    saved: SavedState
    _script: Path

    def __init__(self, dags: Path, project: Path | None = None, variant: Sequence[str] = ()) -> None:
        self._dags, self._project = dags, project
        self._name = _file_name("+".join(variant) or "default")
        self._far = _with_user(dags.resolve())

    def __enter__(self) -> Self:
        near, far = _in_project(self._dags.resolve(), self._project and self._project.resolve()), self._far
        # A project that was read-only once keeps the state that it was given then.
        is_far = near and os.path.isdir(far / self._name) and not os.path.isdir(near)
        home = _make_home([near, far] if near and not is_far else [far])
        # It holds an earlier state, and cannot be used now.
        self.passed_over = near if near and home != near and os.path.exists(near / "lock") else None
        self._lock = os.open(home / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = self._await_holder()
            os.close(self._lock)
            raise ConflictError(
                f"Another `stillair dev` has {self._dags}{holder}. Use that one, or stop it first."
            ) from None
        port = self._read_note().get("port")
        self.last_port = port if isinstance(port, int) else 0
        self.saved = SavedState(home / self._name)
        self._script = home / "reach.sh"
        self._write_note({"port": self.last_port})
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def note_address(self, endpoint: str, port: int) -> None:
        self._write_note({"port": port, "endpoint": endpoint, "pid": os.getpid()})

    def write_script(self, lines: Sequence[str]) -> Path | None:
        """Leave what another shell must run. It stays after a stop, so that no shell falls back on AWS."""
        with suppress(OSError):
            self._script.touch(0o600)
            self._script.write_text("".join(f"{line}\n" for line in lines))
            return self._script
        return None

    def others(self) -> list[Path]:
        """The states that a user may have expected, as after renaming the DAG folder or `stillair init`."""
        top = self.saved.folder.parents[1]
        homes = [self._far, *(top.iterdir() if top.name == NAME else ())]
        found = {file.parent for home in homes for file in home.glob(f"*/{SNAPSHOT}")}
        return sorted(each for each in found - {self.saved.folder} if SET_ASIDE not in each.name)

    def _await_holder(self) -> str:
        for _ in range(int(ADDRESS_WAIT_SECONDS / ADDRESS_POLL_SECONDS)):
            if (note := self._read_note()).keys() >= {"endpoint", "pid"}:
                return f", at {note['endpoint']} (process {note['pid']})"
            time.sleep(ADDRESS_POLL_SECONDS)
        return ", and is starting"

    def _read_note(self) -> dict[str, Any]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(os.pread(self._lock, 4096, 0)))
        return {}

    def _write_note(self, note: dict[str, Any]) -> None:
        # It is only a convenience. A full disk is reported when the state is written.
        with suppress(OSError):
            os.ftruncate(self._lock, os.pwrite(self._lock, json.dumps(note).encode(), 0))


def _in_project(dags: Path, project: Path | None) -> Path | None:
    """Never inside the DAG folder, which people copy whole, as with `aws s3 sync`."""
    if project and project in dags.parents:
        return project / NAME / _file_name(dags.relative_to(project).as_posix())
    return None


def _with_user(dags: Path) -> Path:
    users = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "stillair", "dev")
    return users / _file_name(dags.as_posix())


def _make_home(homes: list[Path]) -> Path:
    for home in homes:
        with suppress(OSError):
            if _make_private(home.parent) and _make_private(home):
                if not (ignoring := home.parent / ".gitignore").exists() or not ignoring.stat().st_size:
                    ignoring.write_text("*\n")
                return home
    tried = " or ".join(str(each.parent) for each in homes)
    raise StillairError(
        f"The state of `stillair dev` cannot be kept in {tried}, since it needs a folder that only you can "
        "read, on a disk with room. Set XDG_STATE_HOME to a folder of your own."
    )


def _make_private(folder: Path) -> bool:
    """False for another user's folder, and on a file system that keeps no permissions."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        return False
    folder.chmod(0o700)
    return not stat.S_IMODE(folder.stat().st_mode) & 0o077


def _file_name(text: str) -> str:
    """Different texts get different names."""
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "-", text).strip("-.")[-NAME_CHARACTERS:]
    return plain if plain == text else f"{plain}-{digest(ascii(text), length=8)}"
