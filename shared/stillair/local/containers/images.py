"""What Fargate does around an image: fetch its secrets, ship its output, and say how it ended."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from stillair import names
from stillair.errors import StillairError
from stillair.launcher import Task
from stillair.local.account.lending import TaskAccount
from stillair.local.containers.docker import Docker, NotStartedError
from stillair.local.corrections import LOCK, Logbook
from stillair.local.costs.ledger import Ledger
from stillair.local.session import LocalSession
from stillair.secrets.masking import MASK
from stillair.worker.containers.output import EVENT_BYTES
from stillair.worker.containers.services import OUTPUT_LAG

OUT_OF_MEMORY = "OutOfMemoryError: Container killed due to memory usage"


class Images:
    def __init__(
        self, session: LocalSession, logbook: Logbook, now: Callable[[], float], ledger: Ledger | None
    ) -> None:
        self._session, self._logbook, self._now, self._ledger = session, logbook, now, ledger
        self._running: dict[str, Docker] = {}
        self._is_closed = False
        # The stack sets this if its tasks reach an account.
        self.account: TaskAccount | None = None

    def prepare(self, arn: str, definition: dict[str, Any]) -> None:
        """From here on the task can be stopped. Call it under the hub's lock."""
        self._running[arn] = Docker(f"stillair-{arn.rpartition('/')[2]}", definition)
        if self._is_closed:
            self.close()

    def stop(self, arn: str) -> None:
        if docker := self._running.get(arn):
            docker.stop()

    def close(self) -> None:
        with LOCK:
            self._is_closed = True
            for docker in self._running.values():
                docker.stop(at_once=True)

    def run(self, task: Task, definition: dict[str, Any]) -> Task:
        """Returns what the task's description gains when it stops."""
        arn, (container,), began = task["taskArn"], definition["containerDefinitions"], self._now()
        group = container["logConfiguration"]["options"]["awslogs-group"]
        ship = partial(self._ship, group, names.log_stream_of(arn))
        try:
            state = self._running[arn].run(*self._secrets(container), partial(self._start, task), ship)
        except NotStartedError as error:
            return {"stopCode": "TaskFailedToStart", "stoppedReason": str(error), "containers": [{}]}
        finally:
            with LOCK:
                del self._running[arn]
        if self._ledger:
            self._ledger.note_image(definition, self._now() - began)
        reason = {"reason": OUT_OF_MEMORY} if state.get("OOMKilled") else {}
        return {
            "stopCode": "EssentialContainerExited",
            "stoppedReason": "Essential container in task exited",
            "containers": [{"exitCode": state["ExitCode"], **reason}],
            # Here the output is whole at once, so nobody need wait for it.
            "executionStoppedAt": self._now() - OUTPUT_LAG.total_seconds(),
        }

    def _start(self, task: Task) -> None:
        with LOCK:
            task |= {"lastStatus": "RUNNING", "startedAt": self._now()}

    def _secrets(self, container: dict[str, Any]) -> tuple[dict[str, str], dict[str, str] | None]:
        with LOCK:  # Making a client is not thread-safe.
            client = self._session.client("secretsmanager")
        read: dict[str, dict[str, str]] = {}

        def secret(arn: str) -> dict[str, str]:
            try:
                if arn not in read:
                    read[arn] = json.loads(client.get_secret_value(SecretId=arn)["SecretString"])
            except Exception as error:
                raise NotStartedError(
                    f"ResourceInitializationError: unable to pull secrets: {error}"
                ) from None
            return read[arn]

        variables = {each["name"]: each["value"] for each in container.get("environment", [])}
        for each in container.get("secrets", []):
            arn, key, _, _ = each["valueFrom"].rsplit(":", 3)
            variables[each["name"]] = secret(arn)[key]
        try:
            variables = self.account.for_container(variables) if self.account else variables
        except StillairError as error:
            raise NotStartedError(str(error)) from None
        login = container.get("repositoryCredentials")
        return variables, secret(login["credentialsParameter"]) if login else None

    def _ship(self, group: str, stream: str, line: bytes) -> None:
        for secret in self.account.lent if self.account else ():
            line = line.replace(secret.encode(), MASK.encode())
        for event in as_events(line):
            self._logbook.keep(group, stream, event)
            if self._ledger:
                self._ledger.note_log(f"{event}\n")


def as_events(line: bytes) -> Iterator[str]:
    """As awslogs does, this cuts a long line between characters, and drops an empty one."""
    rest = line.decode(errors="replace").encode()
    while rest:
        event = rest[:EVENT_BYTES].decode(errors="ignore")
        rest = rest[len(event.encode()) :]
        yield event
