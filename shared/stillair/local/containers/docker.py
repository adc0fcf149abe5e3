"""Running one container of a task definition with the user's `docker` or `podman` command."""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stillair.errors import StillairError

PROGRAMS = ("docker", "podman")
NO_PROGRAM = (
    "A container task runs on Docker or Podman here, and neither `docker` nor `podman` is on the PATH. "
    "Install one of them, or pass --no-execute"
)
PLATFORMS = {"X86_64": "linux/amd64", "ARM64": "linux/arm64"}
# In the command's own environment, these would change where it looks or whom it calls. The command may
# also be a shell script, which drops a name that the shell does not allow.
HEEDED = re.compile(
    r"(DOCKER|PODMAN|CONTAINERS?|REGISTRY|STORAGE|XDG|DBUS|SSH|SSL|LD|DYLD|OTEL)_.*|.*_PROXY|GO[A-Z]+"
    r"|PATH|HOME|USER|TMPDIR|ENV|BASH_ENV|PWD|.*[^A-Z0-9_].*",
    re.IGNORECASE,
)
DOCKER_HUB = "https://index.docker.io/v1/"
# As on Fargate, a container has this long between SIGTERM and SIGKILL.
STOP_SECONDS = 30
COMMAND_SECONDS = 2 * STOP_SECONDS


class NotStartedError(StillairError):
    """The container's process never began, or its end was not seen."""


class Docker:
    """One thread calls `run`. Any other may call `stop`, which does not wait."""

    def __init__(self, name: str, definition: dict[str, Any]) -> None:
        self._name, self._definition = name, definition
        self._program = next(filter(None, map(shutil.which, PROGRAMS)), "")
        self._changed = threading.Condition()
        self._is_stopped = self._is_killed = False

    def stop(self, at_once: bool = False) -> None:
        with self._changed:
            self._is_stopped, self._is_killed = True, self._is_killed or at_once
            self._changed.notify_all()

    def run(
        self,
        variables: dict[str, str],
        login: dict[str, str] | None,
        on_start: Callable[[], None],
        on_line: Callable[[bytes], None],
    ) -> dict[str, Any]:
        """Returns the `State` that `inspect` gives. The container is gone by then."""
        if not self._program:
            raise NotStartedError(NO_PROGRAM)
        try:
            self._create(variables, login)
            on_start()
            said = self._attend(on_line)
            state = self._command("inspect", "--format={{json .State}}")
            if state.returncode:
                raise NotStartedError(f"The container's exit code is lost: {state.stderr.strip() or said}")
            found: dict[str, Any] = json.loads(state.stdout)
            if found.get("Error") or found.get("Status") == "created":
                raise NotStartedError(f"CannotStartContainerError: {found.get('Error') or said}")
            if found.get("Status") not in ("exited", "stopped"):
                raise NotStartedError(f"{self._program} lost hold of the container before its end: {said}")
            return found
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise NotStartedError(f"{self._program} could not be run: {error}") from None
        finally:
            self.remove()

    def remove(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._command("rm", "--force", "--volumes")

    def _create(self, variables: dict[str, str], login: dict[str, str] | None) -> None:
        """Values go by the environment or by a pipe, since any user can read a command line."""
        piped = {name: value for name, value in variables.items() if HEEDED.fullmatch(name)}
        for name in (name for name, value in piped.items() if re.search("[\r\n]", value)):
            raise NotStartedError(f"Docker cannot pass on a {name} of several lines. Rename the variable")
        inherited = {name: value for name, value in variables.items() if name not in piped}
        options = [f"--env={name}" for name in inherited] + ["--env-file=/dev/stdin"] * bool(piped)
        (container,) = self._definition["containerDefinitions"]
        with _logged_in(container["image"], login) as settings:
            environment = os.environ | inherited | settings
            with self._started(["create", *options, *self._arguments()], environment, False) as process:
                text = "".join(f"{name}={value}\n" for name, value in piped.items())
                output = process.communicate(text.encode())[0].decode(errors="replace").strip()
        if process.returncode or self._is_stopped:
            # Lines about the pull's progress come first.
            why = " ".join(output.splitlines()[-2:])
            is_pull = re.search("pull|manifest|denied|unauthorized|not found", why, re.IGNORECASE)
            kind = "Pull" if is_pull and "daemon socket" not in why else "Create"
            raise NotStartedError(f"Cannot{kind}ContainerError: {why}")

    def _arguments(self) -> list[str]:
        (container,) = self._definition["containerDefinitions"]
        entrypoint = container.get("entryPoint", [])
        options = {
            "name": self._name,
            "memory": f"{self._definition['memory']}m",
            "platform": PLATFORMS.get(self._definition.get("runtimePlatform", {}).get("cpuArchitecture")),
            "entrypoint": entrypoint[0] if entrypoint else None,
            "workdir": container.get("workingDirectory"),
            "user": container.get("user"),
        }
        return [
            *(f"--{name}={value}" for name, value in options.items() if value is not None),
            *(f"--label={name}={value}" for name, value in container.get("dockerLabels", {}).items()),
            *(["--tty"] if container.get("pseudoTerminal") else []),
            "--",
            container["image"],
            *entrypoint[1:],
            *container.get("command", []),
        ]

    def _attend(self, on_line: Callable[[bytes], None]) -> str:
        """Returns the last line, which is the command's own if it has failed."""
        line = b""
        with self._started(["start", "--attach", self._name], dict(os.environ), True) as process:
            assert process.stdout
            for line in process.stdout:
                on_line(line.removesuffix(b"\n"))
        return line[-1_000:].decode(errors="replace").strip()

    @contextmanager
    def _started(
        self, arguments: list[str], environment: dict[str, str], is_attached: bool
    ) -> Iterator["subprocess.Popen[bytes]"]:
        process = subprocess.Popen(
            [self._program, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL if is_attached else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # Ctrl-C is for the stack, which then removes the container.
            start_new_session=True,
        )
        watch = threading.Thread(target=self._watch, args=(process, is_attached), daemon=True)
        watch.start()
        try:
            with process:
                yield process
        finally:
            with self._changed:
                self._changed.notify_all()
            watch.join()

    def _watch(self, process: "subprocess.Popen[bytes]", is_attached: bool) -> None:
        """The signal is sent again and again, since one that comes before the start is lost."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_stopped or process.returncode is not None)
        has_signalled = False
        for _ in range(STOP_SECONDS if is_attached else 0):
            if process.returncode is not None or self._is_killed:
                break
            with suppress(OSError, subprocess.TimeoutExpired):
                has_signalled = has_signalled or not self._command("kill", "--signal=TERM").returncode
            with self._changed:
                self._changed.wait_for(lambda: self._is_killed or process.returncode is not None, 1)
        if process.returncode is None:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._command("kill")
            process.kill()

    def _command(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [self._program, *arguments, self._name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
            start_new_session=True,
            check=False,
        )


@contextmanager
def _logged_in(image: str, login: dict[str, str] | None) -> Iterator[dict[str, str]]:
    """Variables that give one command the login, and leave the user's own settings as they are."""
    if login is None:
        yield {}
        return
    host, has_path, _ = image.partition("/")
    is_elsewhere = has_path and re.search(r"[.:]|^localhost$", host) and host != "docker.io"
    pair = base64.b64encode(f"{login['username']}:{login['password']}".encode()).decode()
    settings: dict[str, Any] = {"auths": {host if is_elsewhere else DOCKER_HUB: {"auth": pair}}}
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    with tempfile.TemporaryDirectory(prefix="stillair-login-") as folder:
        # The context says where the daemon is, as for Docker Desktop.
        with suppress(OSError, ValueError, KeyError):
            settings["currentContext"] = json.loads((own / "config.json").read_bytes())["currentContext"]
            Path(folder, "contexts").symlink_to(own / "contexts")
        file = Path(folder, "config.json")
        file.write_text(json.dumps(settings))
        yield {"DOCKER_CONFIG": folder, "REGISTRY_AUTH_FILE": str(file)}
