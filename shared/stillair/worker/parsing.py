"""Loading DAG files, each in a process of its own, so that one that hangs or crashes stops no other."""

import math
import os
import signal
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NoReturn

from stillair import limits
from stillair.engine.partitions.evaluation import Answer, Answers, Question, answer_with_members
from stillair.engine.planning import bounds_of
from stillair.folders.reports import FileReport, Probe, Problem
from stillair.runtime import Child, Runtime
from stillair.schedules import is_own
from stillair.schedules.base import runs_after
from stillair.sdk.connections import secrets
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading.files import LoadedFile, Openings, load_file
from stillair.secrets.masking import Masker
from stillair.worker.processes import ProcessSetup, signal_group, work_in
from stillair.worker.protocol import receive, send

# A process that a file forked can hold the pipe open after the file's own has gone.
WATCH_SECONDS = 0.25
# A cluster policy can give a file at most the time that a try has to load it, or that a worker's lease lasts.
LONGEST_SECONDS, LONGEST_IN_WORKER_SECONDS = 120, 45


def parse_files(
    runtime: Runtime,
    root: Path,
    files: Sequence[str],
    has_stack: bool,
    seconds: float = limits.PARSE_SECONDS,
    environment: Mapping[str, str] | None = None,
    probe: Probe | None = None,
    upcoming: int = 0,
    watched: Collection[str] = (),
    folder: Path | None = None,
) -> list[FileReport]:
    """With a `probe`, a report also says what its file needs. Custom timetables give `upcoming` runs.

    Each report says which of the `watched` files its DAG file opened. A worker gives the `folder` of a try.
    """
    waiting = list(reversed(files))
    running: dict[str, tuple[Child, float, float]] = {}
    reports: dict[str, FileReport] = {}
    setup = ProcessSetup.of(runtime, has_stack)
    arguments = setup, dict(environment or {}), probe, upcoming, seconds, watched, folder
    try:
        while waiting or running:
            while waiting and len(running) < max(2, os.cpu_count() or 1):
                file = waiting.pop()
                running[file] = (
                    runtime.start_child(_parse, root, file, *arguments),
                    runtime.elapsed(),
                    seconds,
                )
            wait([child.pipe for child, *_ in running.values()], WATCH_SECONDS)
            for file, (child, began, allowed) in list(running.items()):
                is_late = runtime.elapsed() >= began + allowed
                if is_late or child.pipe.poll() or child.process.exitcode is not None:
                    reports[file] = _collect(file, child, allowed if is_late else None)
                    if other := reports[file].allowed_seconds:
                        running[file] = child, began, other
                    else:
                        _stop(running.pop(file)[0])
    finally:
        for child, *_ in running.values():
            _stop(child)
    return [reports[file] for file in files]


def ask_mapper(
    runtime: Runtime, root: Path, file: str, dag_id: str, question: Question, environment: Mapping[str, str]
) -> Answer:
    """Run a user's own mapper, with no stack and as much time as a worker gives it."""
    arguments = ProcessSetup.of(runtime, False), dict(environment)
    child = runtime.start_child(_answer, root / file, root, dag_id, question, *arguments)
    failure = "The DAG's file did not load a second time."
    try:
        with suppress(EOFError, OSError):
            if child.pipe.poll(limits.PARSE_SECONDS):
                receive(child.pipe, Answers)
                failure = "The mapper ended the process."
                if child.pipe.poll(limits.MAPPER_SECONDS):
                    return receive(child.pipe, Answers).answers[0]
                failure = f"The mapper took over {limits.MAPPER_SECONDS:g} s."
    finally:
        _stop(child)
    return Answer(refusal=f"The DAG's own mapper gave no answer. {failure}")


def _collect(file: str, child: Child, late_after: float | None) -> FileReport:
    with suppress(EOFError, OSError):
        if child.pipe.poll():
            return receive(child.pipe, FileReport)
    if late_after:
        message = f"took over {late_after:g} s. Move slow work out of the file's top level, into a task."
    else:
        child.process.join(1)
        message = f"ended the process (status {child.process.exitcode}). Remove the exit or the crash."
    return FileReport(file=file, errors=[Problem(file=file, message=f"Loading the file {message}")])


def _stop(child: Child) -> None:
    """Kill the child, and whatever its file has started."""
    assert child.process.pid
    signal_group(child.process.pid, signal.SIGKILL)
    child.process.kill()
    child.process.join()
    child.pipe.close()


def _add_upcoming_runs(loaded: LoadedFile, count: int) -> None:
    report = loaded.report
    for dag in report.dags:
        timetable = loaded.dags[dag.serialized.dag_id].clock_timetable
        try:
            if timetable and is_own(timetable):
                dag.upcoming = runs_after(timetable, None, bounds_of(dag.serialized), count)
        except Exception as error:
            message = f"The DAG's timetable failed. {one_line(error)}"
            report.errors.append(
                Problem(file=report.file, line=dag.line, message=message, dag_id=dag.serialized.dag_id)
            )


def _isolate(setup: ProcessSetup, environment: dict[str, str], seconds: float) -> Masker:
    """Prepare a child process for users' code, and return the masker that learns its secrets."""
    # On the local stack the child has a session of its own already.
    with suppress(PermissionError):
        os.setsid()
    # The zone is a worker's, or `pendulum.today()` would give a DAG the zone of whoever publishes it.
    os.environ["TZ"] = environment.get("TZ", "UTC")
    time.tzset()
    # The child has left the command's group, so it must end by itself if the command is killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(2 * math.ceil(seconds))
    os.environ.update(environment)
    masker = Masker()
    # What a file prints or logs while it loads must reach neither a command's output nor Lambda's log.
    setup.enter(os.open(os.devnull, os.O_WRONLY), masker.add)
    return masker


def _answer(
    pipe: Connection,
    path: Path,
    root: Path,
    dag_id: str,
    question: Question,
    setup: ProcessSetup,
    environment: dict[str, str],
) -> NoReturn:
    """Send an empty `Answers` to say that the file has loaded, and then the mapper's answer."""
    # Imported late, since every command imports this module.
    from stillair.sdk.execution.running import mapper_for

    seconds = limits.PARSE_SECONDS + limits.MAPPER_SECONDS
    masker, pid = _isolate(setup, environment, seconds), os.getpid()
    dag = load_file(path, root).dags.get(dag_id)
    if dag and os.getpid() == pid:
        send(pipe, Answers(answers=[]))
        found = answer_with_members(mapper_for(dag, question.name, question.uri), question)
        if os.getpid() == pid:
            send(pipe, Answers(answers=[found]).masked(masker.mask))
    os._exit(0)


def _parse(
    pipe: Connection,
    root: Path,
    file: str,
    setup: ProcessSetup,
    environment: dict[str, str],
    probe: Probe | None,
    upcoming: int,
    seconds: float,
    watched: Collection[str],
    folder: Path | None,
) -> NoReturn:
    masker, pid = _isolate(setup, environment, seconds), os.getpid()
    if folder:
        work_in(folder, root)

    def allow(asked: float) -> None:
        longest = max(seconds, LONGEST_IN_WORKER_SECONDS if folder else LONGEST_SECONDS)
        allowed = min(asked, longest) if asked > 0 else longest
        signal.alarm(2 * math.ceil(max(allowed, seconds)))
        send(pipe, FileReport(file=file, allowed_seconds=allowed))

    with Openings(root, watched).noted() as opened:
        if probe:
            # Imported late, since publishing has no use for it.
            from stillair.sdk.migration_check.needs import find_needs

            report = find_needs(root / file, root, probe, allow)
        else:
            loaded = load_file(root / file, root, allow=allow)
            report = loaded.report
            if upcoming:
                _add_upcoming_runs(loaded, upcoming)
    report.opened, report.reads_stack = sorted(opened), secrets.installed.was_asked
    report.answers = secrets.digest_of_answers(file)
    for problem in (*report.errors, *report.warnings):
        problem.message = masker.mask(problem.message)
    for need in report.migration.needs if report.migration else ():
        # A name may hold a secret, and a template's name may be a whole command.
        need.name = limits.shorten(masker.mask(need.name), 200)
        need.detail = need.detail and masker.mask(need.detail)
    # A file that forks returns here twice.
    if os.getpid() == pid:
        send(pipe, report)
    os._exit(0)
