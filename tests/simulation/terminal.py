"""The real commands, typed at a simulated stack while its clock stands still."""

import json
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace
from unittest import mock

from click.testing import CliRunner

from tests.simulation.aws.wire import Line
from tests.simulation.releases import CURRENT
from tests.simulation.runtime import SimulatedRuntime

AUTHOR = SimpleNamespace(name="terminal", role="operator")


class Terminal:
    """Its requests meet no fault and draw none of the world's chance, so reading leaves a seed as it is."""

    def __init__(self, world, release=CURRENT, charset="utf-8"):
        self._world, self._release, self._runner = world, release, CliRunner(charset)
        self._random = Random(f"terminal {world.seed}")
        # The operations that the last command sent.
        self.requests = []

    def run(self, *words):
        """Each question gets a yes."""
        module, self.requests = self._release.module, []
        if {"clear", "mark"} & {*words[1:2]}:
            self._world.watch.runs.amendments_asked.update(run.key for run in self._world.ledger.rows("RUN"))
        with self._standing_still():
            runtime = SimulatedRuntime(self._world)
            runtime.sleep = self._wait
            connection = module("operations.stack.connecting").Connection(
                module("store.stack").Store(runtime), False
            )
            # Not `connect_to`: a command's module that is first imported here would keep the mock.
            with mock.patch.object(module("cli.auditing"), "connect_audited", return_value=connection):
                return self._runner.invoke(
                    module("cli.main").main, words, input="y\n", catch_exceptions=False
                )

    def why(self, *words):
        result = self.run("why", "--json", *words)
        assert result.exit_code == 0, (words, result.output)
        return json.loads(result.stdout)

    @contextmanager
    def _standing_still(self):
        self._moving = Line.answer
        with (
            mock.patch.multiple(self._world.weather, is_stormy=False, random=self._random),
            mock.patch.object(Line, "answer", self._answer),
        ):
            yield

    def _answer(self, service, operation, request):
        cloud = self._world.cloud
        self.requests.append(operation)
        cloud.author = AUTHOR
        return getattr(getattr(cloud, service), operation)(request)

    def _wait(self, seconds):
        """The stack goes on while a command waits for it."""
        with mock.patch.object(Line, "answer", self._moving):
            self._world.kernel.run(self._world.kernel.now + seconds)
        # A failure stops the clock, and the command would wait for ever.
        assert self._world.failures == []
