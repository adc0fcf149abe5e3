"""Loading DAG files, each in a process of its own, so that one that hangs or crashes stops no other."""

import math
import os
import signal
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from stillair import limits
from stillair.engine.partitions.evaluation import Answer, Answers, Question, answer_with_members
from stillair.engine.planning import bounds_of
from stillair.folders.reports import FileReport, Probe, Problem, Reads
from stillair.runtime import Child, Runtime
from stillair.schedules import is_own
from stillair.schedules.base import runs_after
from stillair.sdk.connections import secrets
from stillair.sdk.execution.tracebacks import one_line
from stillair.sdk.loading.files import LoadedFile, Openings, load_file
from stillair.secrets.masking import Masker
from stillair.worker.processes import ProcessSetup, signal_group, work_in
from stillair.worker.protocol import receive, send

if TYPE_CHECKING:
    from stillair.worker.tracing import Trace

# A process that a file forked can hold the pipe open after the file's own has gone.
WATCH_SECONDS = 0.25
# A cluster policy can give a file at most the time that a try has to load it, or that a worker's lease lasts.
LONGEST_SECONDS, LONGEST_IN_WORKER_SECONDS = 120, 45


@dataclass(frozen=True)
class Parse:
    """How the files under `root` are to be loaded."""

    root: Path
    setup: ProcessSetup
    environment: Mapping[str, str] = field(default_factory=dict)
    seconds: float = limits.PARSE_SECONDS
    # With a probe, a report also says what its file needs.
    probe: Probe | None = None
    # A custom timetable gives so many runs.
    upcoming: int = 0
    # Each report says which of these files its DAG file opened.
    watched: Collection[str] = ()
    # The report of each of these DAG files has `reads`.
    traced: Collection[str] = ()
    # A worker gives the folder of a try.
    folder: Path | None = None
    # Each child is a fork of a process that has called `prepare_to_parse`.
    is_prepared: bool = False


@dataclass
class _Running:
    child: Child
    began: float
    allowed: float


def parse_files(
    runtime: Runtime, root: Path, files: Sequence[str], has_stack: bool, **options: Any
) -> list[FileReport]:
    """The options are the fields of `Parse`."""
    return parse_each(runtime, Parse(root, ProcessSetup.of(runtime, has_stack), **options), files)


def parse_each(runtime: Runtime, parse: Parse, files: Sequence[str]) -> list[FileReport]:
    waiting, running, reports = list(reversed(files)), dict[str, _Running](), dict[str, FileReport]()
    # The files whose traced load was stopped, with what they had read until then.
    doubted: dict[str, Reads] = {}
    try:
        while waiting or running:
            while waiting and len(running) < max(2, os.cpu_count() or 1):
                file = waiting.pop()
                own = replace(parse, traced=[file] if file in parse.traced and file not in doubted else ())
                child = runtime.start_child(_parse, file, own)
                running[file] = _Running(child, runtime.elapsed(), parse.seconds)
            for file, report, is_late in _ended(runtime, running):
                is_first_try = file in parse.traced and file not in doubted and not is_late
                if is_first_try and (report.reads is None or report.reads.doubt):
                    doubted[file] = report.reads or Reads(doubt="Its load cannot be watched.")
                    waiting.append(file)
                else:
                    report.reads, reports[file] = doubted.get(file, report.reads), report
    finally:
        for each in running.values():
            _stop(each.child)
    return [reports[file] for file in files]


def _ended(runtime: Runtime, running: dict[str, _Running]) -> Iterator[tuple[str, FileReport, bool]]:
    """Wait a little, and take out the files that are done. The last value says that time ran out."""
    ready = wait([each.child.pipe for each in running.values()], WATCH_SECONDS)
    for file, each in list(running.items()):
        is_late = runtime.elapsed() >= each.began + each.allowed
        if is_late or each.child.pipe in ready or each.child.process.exitcode is not None:
            report = _collect(file, each.child, each.allowed if is_late else None)
            if report.allowed_seconds:
                each.allowed = report.allowed_seconds
            else:
                _stop(running.pop(file).child)
                yield file, report, is_late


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


def prepare_to_parse(setup: ProcessSetup, environment: Mapping[str, str]) -> None:
    """Do the part of a child's setup that a fork inherits."""
    # The zone is a worker's, or `pendulum.today()` would give a DAG the zone of whoever publishes it.
    os.environ.update({"TZ": "UTC", **environment})
    time.tzset()
    setup.prepare(_nowhere(), Masker().add)


def _nowhere() -> int:
    """What a file prints or logs while it loads must reach neither a command's output nor Lambda's log."""
    return os.open(os.devnull, os.O_WRONLY)


def _isolate(
    setup: ProcessSetup, environment: Mapping[str, str], seconds: float, is_prepared: bool = False
) -> Masker:
    """Prepare a child process for users' code, and return the masker that learns its secrets."""
    # On the local stack the child has a session of its own already.
    with suppress(PermissionError):
        os.setsid()
    # The child has left the command's group, so it must end by itself if the command is killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(2 * math.ceil(seconds))
    if not is_prepared:
        prepare_to_parse(setup, environment)
    masker = Masker()
    setup.enter_again(_nowhere(), masker.add)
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


def _trace(pipe: Connection, file: str, root: Path, masker: Masker) -> "Trace":
    # Imported late, since only `stillair dev` traces.
    from stillair.worker.tracing import Trace

    def give_up(reads: Reads) -> NoReturn:
        try:
            reads.doubt = masker.mask(reads.doubt or "")
            send(pipe, FileReport(file=file, reads=reads))
        finally:
            os._exit(0)

    return Trace(root, give_up)


def _parse(pipe: Connection, file: str, parse: Parse) -> NoReturn:
    root, seconds = parse.root, parse.seconds
    masker, pid = _isolate(parse.setup, parse.environment, seconds, parse.is_prepared), os.getpid()
    if parse.folder:
        work_in(parse.folder, root)
    trace = _trace(pipe, file, root, masker) if parse.traced else None

    def allow(asked: float) -> None:
        longest = max(seconds, LONGEST_IN_WORKER_SECONDS if parse.folder else LONGEST_SECONDS)
        allowed = min(asked, longest) if asked > 0 else longest
        if trace:
            trace.refuse("has a cluster policy that sets its time to load")
        signal.alarm(2 * math.ceil(max(allowed, seconds)))
        send(pipe, FileReport(file=file, allowed_seconds=allowed))

    with Openings(root, parse.watched).noted() as opened, trace.kept() if trace else nullcontext():
        if parse.probe:
            # Imported late, since publishing has no use for it.
            from stillair.sdk.migration_check.needs import find_needs

            report = find_needs(root / file, root, parse.probe, allow)
        else:
            loaded = load_file(root / file, root, allow=allow)
            report = loaded.report
            if parse.upcoming:
                _add_upcoming_runs(loaded, parse.upcoming)
    report.reads = trace.reads() if trace else None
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
