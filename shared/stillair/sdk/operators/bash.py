"""Running a command: the Bash operator and the subprocess hook."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.connections.hooks import BaseHook
from stillair.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from stillair.sdk.execution import shortages
from stillair.sdk.execution.context import Context, environment_variables

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

# An interrupted command has this long between SIGTERM and SIGKILL.
_GRACE_SECONDS = 2


class BashOperator(BaseOperator):
    """Runs a command or a script file. The result is the last line of the output."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")
    old_arguments = {"skip_exit_code": "skip_on_exit_code", "xcom_push": "do_xcom_push"}

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = str,
        **kwargs: "Unpack[keywords.ForBashOperator]",
    ) -> None:
        super().__init__(**kwargs)  # type: ignore[misc]  # The old names have been replaced by now.
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or []
        )
        self.cwd = cwd
        self.output_processor = output_processor

    @cached_property
    def subprocess_hook(self) -> "SubprocessHook":
        return SubprocessHook()

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        own = {name: str(value) for name, value in (self.env or {}).items()}
        return {**inherited, **own, **environment_variables(context)}

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(
                f"The cwd {self.cwd!r} is not a folder. Create it first, or leave cwd out."
            )
        words = [_bash(), "-c", str(self.bash_command)]
        result = self.subprocess_hook.run_command(
            command=words, env=self.get_env(context), output_encoding=self.output_encoding, cwd=self.cwd
        )
        exit_code, shortage = result.exit_code, self.subprocess_hook.shortage
        if exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with code {exit_code}.")
        if exit_code < 0:
            raise AirflowException(f"The command was ended by signal {-exit_code}.")
        if exit_code:
            raise AirflowException(f"The command exited with code {exit_code}. {shortage}".rstrip())
        return self.output_processor(result.output)


class SubprocessResult(NamedTuple):
    exit_code: int
    # This is only the last line.
    output: str


class SubprocessHook(BaseHook):
    sub_process: "subprocess.Popen[bytes] | None" = None
    # This is the command's last line that reported a shortage, such as a full disk.
    shortage = ""

    def run_command(
        self,
        command: Sequence[str],
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        _refuse_what_lambda_would(command)
        if env is not None and "TMPDIR" in os.environ:
            # TMPDIR is how the worker finds the command's files and processes, to remove them after the try.
            env = {"TMPDIR": os.environ["TMPDIR"]} | env
        with working_directory(cwd) as folder, _process_group() as group:
            process = self.sub_process = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=group,
            )
            assert process.stdout
            line = self.shortage = ""
            try:
                for raw in process.stdout:
                    line = raw.decode(output_encoding, errors="backslashreplace").rstrip()
                    print(line, flush=True)
                    self.shortage = line if shortages.shows_one(line) else self.shortage
                return SubprocessResult(process.wait(), line)
            except BaseException:
                os.killpg(group, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_SECONDS)
                raise
            finally:
                process.stdout.close()

    def send_sigterm(self) -> None:
        if self.sub_process and self.sub_process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(os.getpgid(self.sub_process.pid), signal.SIGTERM)


@contextmanager
def working_directory(cwd: str | None = None) -> Iterator[str]:
    """Gives `cwd`, or else an empty folder that is removed afterwards."""
    with nullcontext(cwd) if cwd else tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield folder


def run_command(
    command: str, folder: str | None, environment: dict[str, str] | None, encoding: str
) -> SubprocessResult:
    return SubprocessHook().run_command([_bash(), "-c", str(command)], environment, encoding, folder)


def _bash() -> str:
    return shutil.which("bash") or "bash"


def _refuse_what_lambda_would(words: Sequence[str]) -> None:
    """Lambda lacks /dev/fd for `<(...)`. A pipeline could go on without that input, and seem to succeed."""
    match words:
        case [bash, "-c", command, *_] if shortages.is_on_lambda() and os.path.basename(bash) == "bash":
            if shortages.substitutes_processes(bash, command):
                raise AirflowFailException(f"The command cannot run. {shortages.NO_FD}")


@contextmanager
def _process_group() -> Iterator[int]:
    """A process group that is killed unless the block ends normally, even if this process is killed first.

    Its leader waits for a line from us, and takes the end of the pipe without one as the order to kill.
    """
    script = "trap '' TERM; read -r _ || kill -s KILL 0"
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
        leader.communicate(b"\n")
