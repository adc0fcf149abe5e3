"""Loading many DAG files, in forks of one process that has done beforehand what each of them would."""

import gc
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, Self

from stillair.errors import StillairError
from stillair.folders.reports import FileReport
from stillair.runtime import Child, Runtime
from stillair.worker.parsing import Parse, as_parsed, parse_each, take_environment
from stillair.worker.processes import ProcessSetup
from stillair.worker.protocol import receive, send

# Preparing costs about as much as it saves for this many files.
FEWEST_FILES = 6
STOP_SECONDS = 5


class Loader:
    """Each file still has a process of its own, and the prepared process never runs users' code."""

    def __init__(
        self,
        runtime: Runtime,
        root: Path,
        has_stack: bool,
        environment: Mapping[str, str],
        fewest_files: int = FEWEST_FILES,
    ) -> None:
        self._runtime, self._fewest_files = runtime, fewest_files
        self._parse = Parse(root, ProcessSetup.of(runtime, has_stack), dict(environment))
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def parse(self, files: Sequence[str], **options: Any) -> list[FileReport]:
        """The options are the fields of `Parse`."""
        parse = replace(self._parse, **options)
        if not files or (self._child is None and len(files) < self._fewest_files):
            return parse_each(self._runtime, parse, files)
        self._child = self._child or self._runtime.start_child(_serve, parse)
        try:
            self._child.pipe.send((options, list(files)))
            reports = {each.file: each for each in (receive(self._child.pipe, FileReport) for _ in files)}
        except (EOFError, OSError):
            self.close()
            raise StillairError("The process that loads the DAG files was ended. Try again.") from None
        return [reports[file] for file in files]

    def close(self) -> None:
        """The next parse, if there is one, prepares afresh."""
        if child := self._child:
            self._child = None
            child.process.terminate()
            child.process.join(STOP_SECONDS)
            child.process.kill()
            child.process.join()
            child.pipe.close()


def _serve(pipe: Connection, first: Parse) -> NoReturn:
    def stop(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    def leave() -> None:
        # A DAG file's own forks come here too.
        if not pipe.closed:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            pipe.close()

    signal.signal(signal.SIGTERM, stop)
    # Ctrl-C is for the command, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError, SystemExit):
        take_environment(first.environment)
        # Imported late, since this is most of the SDK.
        from stillair.operations.publishing.preparing import prepare

        prepare(finds_needs=first.probe is not None, traces=bool(first.traced))
        os.register_at_fork(after_in_child=leave)
        plain, runtime = Parse(first.root, first.setup, first.environment), Runtime()
        while True:
            options, files = pipe.recv()
            # A collection in a fork would copy every page that holds an object.
            gc.freeze()
            with closing(as_parsed(runtime, replace(plain, **options), files)) as reports:
                for report in reports:
                    send(pipe, report)
    os._exit(0)
