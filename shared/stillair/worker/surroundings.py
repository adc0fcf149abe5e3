"""What a process needs around it before user code runs there."""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stillair.runtime import Runtime
from stillair.sdk.connections import secrets
from stillair.sdk.execution.logs import log_to_output
from stillair.sdk.execution.shortages import is_on_lambda
from stillair.secrets.backends import SecretSource


@dataclass(frozen=True)
class Surroundings:
    """Picklable, so that it can be handed to a child."""

    follow_clock: Callable[[], None]
    # None where there is no stack to ask.
    secret_source: SecretSource | None

    @classmethod
    def of(cls, runtime: Runtime, has_stack: bool = True) -> Self:
        return cls(runtime.prepare_process, SecretSource.of(runtime) if has_stack else None)

    def enter(self, output: int, on_secret: Callable[[str], None]) -> None:
        """All that the process prints or logs then goes to the descriptor `output`, which this takes over."""
        self.follow_clock()
        for descriptor in (1, 2):
            os.dup2(output, descriptor)
        os.close(output)
        sys.stdout, sys.stderr = (
            open(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
            for descriptor in (1, 2)
        )
        log_to_output()
        secrets.install(self.secret_source.backend() if self.secret_source else None, on_secret)
        if is_on_lambda():
            # Only here, since a command has no use for it.
            from stillair.sdk.operators import semaphores

            semaphores.install()


def work_in(folder: Path, dag_folder: Path) -> None:
    """Give the process a working directory, and a place for temporary files, in a new folder."""
    work, tmp = folder / "work", folder / "tmp"
    work.mkdir(parents=True)
    tmp.mkdir()
    (work / dag_folder.name).symlink_to(dag_folder)
    os.chdir(work)
    os.environ["TMPDIR"] = tempfile.tempdir = str(tmp)
    # Lambda has no home folder, and many libraries write to it as they are imported.
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ["HOME"] = str(work)
