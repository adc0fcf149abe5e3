"""Someone who follows the tutorial, with an editor and two terminals."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.tutorial.page import answers, echoed, first_missing, patched

PATIENCE_SECONDS = 120


def wait_until_shown(shown, read):
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while missing := first_missing(shown, output := read()):
        assert time.monotonic() < give_up_at, f"{missing!r} is not in:\n{output}"
        time.sleep(0.05)


class Terminal:
    """Each block has a bash of its own, which hands its variables and its folder on to the next."""

    def __init__(self, variables, scratch):
        self.variables, self._left = variables, scratch / "variables"

    def start(self, script, **options):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        place = {"env": self.variables, "cwd": self.variables["PWD"], "start_new_session": True}
        return subprocess.Popen(command, stderr=subprocess.STDOUT, encoding="utf-8", **place, **options)

    def run(self, script, typed=(), status=0):
        script = f"trap 'env -0 > \"{self._left}\"' EXIT\n{script}"
        with self.start(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            try:
                output, _ = shell.communicate("".join(typed), PATIENCE_SECONDS)
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGKILL)
        assert shell.returncode == status, f"{script}\n{output}"
        self.variables = dict(each.split("=", 1) for each in self._left.read_text().split("\0") if each)
        return echoed(output, typed)


class Dev:
    """`stillair dev`, as it runs in the first terminal."""

    def __init__(self, terminal, command, log):
        self._log, self._seen = log, 0
        with log.open("w") as output:
            # A test run in the background ignores SIGINT, and would pass that on.
            self._process = terminal.start(
                f"exec env --default-signal=INT {command}", stdin=subprocess.DEVNULL, stdout=output
            )

    def news(self):
        output = self._log.read_text("utf-8", "replace")
        assert self._process.poll() is None, output
        return output[self._seen :]

    def pass_over_output(self):
        self._seen += len(self.news())

    def press_ctrl_c(self):
        os.killpg(self._process.pid, signal.SIGINT)
        assert self._process.wait(PATIENCE_SECONDS) == 0, self._log.read_text("utf-8")

    def kill(self):
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Reader:
    """Does what each kind of block asks.

    `sh` is run, and the `text` after it is its output. `sh fails` exits with 1. `sh repeat` only looks, so it
    is run until the stack has caught up. `text dev` is what the first terminal has shown since the last step.
    `python` is saved under the name in its first line, and `diff` changes the file that was saved last.
    """

    def __init__(self, variables, scratch):
        self.first, self.second = Terminal(variables, scratch), Terminal(variables, scratch)
        self.dev, self._log = None, scratch / "dev.log"
        self._file, self._console = None, None

    def follow(self, blocks):
        left = list(blocks)
        while left:
            block = left.pop(0)
            if block.kind == "text dev":
                wait_until_shown(block.text, self.dev.news)
                continue
            if self.dev:
                self.dev.pass_over_output()
            if block.kind in ("python", "diff"):
                self._save(block)
            elif block.text.startswith("stillair dev "):
                self._start_dev(block.text)
            else:
                self._run(block, left.pop(0).text if left and left[0].kind == "text" else "")

    def _run(self, block, shown):
        assert block.kind in ("sh", "sh fails", "sh repeat"), f"Nothing would check this: {block}"
        terminal, script = self.second if self.dev else self.first, block.text
        if block.kind == "sh repeat":
            wait_until_shown(shown, lambda: terminal.run(script))
        else:
            output = terminal.run(script, answers(shown), status=int(block.kind == "sh fails"))
            assert first_missing(shown, output) is None, output

    def _save(self, block):
        if block.kind == "python":
            name = block.text.splitlines()[0].removeprefix("# ")
            self._file, source = Path(self.first.variables["PWD"], name), block.text
        else:
            source = patched(self._file.read_text("utf-8"), block.text)
        self._file.write_text(source, "utf-8")
        if self.dev and self._file.parent.name == "dags":
            # So that what this save prints is not taken for the next one's.
            wait_until_shown("added …" if block.kind == "python" else "changed …", self.dev.news)

    def _start_dev(self, command):
        if self.dev:
            self.dev.press_ctrl_c()
        self.dev = Dev(self.first, command, self._log)
        wait_until_shown("Then try: …", self.dev.news)
        banner, before = self.dev.news(), self._console
        self._console = re.search(r"Console: (\S+)", banner)[1]
        if before and before != self._console:
            # Another test has taken the port meanwhile.
            wait_until_shown("Port … is in use, …", self.dev.news)
            self.second.run(re.search("source .*", banner)[0])
        with build_opener(ProxyHandler({})).open(self._console) as console:
            assert b"<title>Stillair" in console.read()
