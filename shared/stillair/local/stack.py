"""The stack of `template.yaml`, running on this machine."""

import os
from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from stillair import names
from stillair.deploy.stock import stock_project
from stillair.engine.monitoring import Monitoring
from stillair.errors import StillairError
from stillair.local import variables
from stillair.local.clock import Clock
from stillair.local.processes import ForkServer, Log, Record, loading_once
from stillair.local.server import LoopbackServer, Response
from stillair.local.template import (
    BUCKET,
    CONTAINERS_QUEUE,
    FUNCTION,
    LOG_GROUP,
    QUEUE,
    TABLE,
    TASK_DEFINITION,
    Deployment,
    Function,
    Place,
    Template,
)

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage
    from stillair.local.account.lending import TaskAccount
    from stillair.local.corrections.routing import Call
    from stillair.local.costs.ledger import Ledger
    from stillair.local.debugging.origin import Origin
    from stillair.local.fargate import LocalFargate
    from stillair.local.functions import LocalFunction
    from stillair.local.pollers import Pollers
    from stillair.local.state.folders import StateFolder
    from stillair.local.state.keeper import Keeper, Restored
    from stillair.runtime import Runtime, Settings

__all__ = ["LocalStack", "loading_once"]

# Nothing expires, as the clock may jump over years before the results are read.
LOCAL_PARAMETERS = {"PauseNewDags": "false", "RunRetentionDays": "0", "EventRetentionDays": "0"}


class LocalStack:
    """Use it in a `with` block. `docs/internals/local-stack.md` says how it works.

    `workers` bounds the invocations at once for each task queue, and `schedulers` those of the scheduler.
    With `execute=False` tasks succeed without running. With `deliver=False` there are only the resources
    and `runtime`, for calling handlers in this process. `project` is a folder with another template.
    With `monitors=True` it follows the settings' deadlines, and sends their alerts.
    `ledger`, `stage`, `account` and `state` are for the commands, and are not part of the public interface.
    A stack with a `state` remembers, and delivers nothing until `resume`.
    """

    name = "stillair-local"
    runtime: "Runtime"
    # Only a stack with a `state` has the first, and only one that found something saved there the second.
    keeper: "Keeper | None" = None
    restored: "Restored | None" = None
    _fargate: "LocalFargate"

    def __init__(
        self,
        queues: Iterable[str] = (),
        start_at: datetime | None = None,
        port: int = 0,
        workers: int = 8,
        schedulers: int = 1,
        execute: bool = True,
        on_log: Callable[[Record], None] | None = None,
        deliver: bool = True,
        project: Path | None = None,
        ledger: "Ledger | None" = None,
        stage: "Stage | None" = None,
        monitors: bool = False,
        links_to_console: bool = False,
        account: "TaskAccount | None" = None,
        state: "StateFolder | None" = None,
    ) -> None:
        if min(workers, schedulers) < 1:
            raise StillairError(
                "A stack cannot run with no workers or no schedulers. Ask for at least 1 of each."
            )
        self._template = Template(project or stock_project())
        self.routes = stage.routes if stage else []
        self._has_project = stage is not None
        if stage:
            self._template.adopt(stage)
        for queue in queues:
            self._template.add_task_queue(queue)
        self._start_at = start_at
        self._port = port
        # The notifier has several, since one slow receiver must not hold up every channel.
        self._concurrency = {"worker": workers, "scheduler": schedulers, "notifier": 4}
        self._prefix = names.resource(self.name, "")
        self._execute = execute
        self._deliver = deliver
        self._ledger = ledger
        self._monitors = monitors
        self._links_to_console = links_to_console
        self._state = state
        self._until_resumed = ExitStack()
        self.account = account
        self._watch = account.watch(self, on_log) if account else None
        self._log = Log(self._watch or on_log)
        self._pollers: Pollers | None = None
        self._queues: list[str] = []
        self._closing = ExitStack()
        # It is given a queue's name, without the stack's prefix, and a body. True loses that message.
        self.drop_messages: Callable[[str, str], bool] | None = None

    def __enter__(self) -> Self:
        try:
            self._start_fork_server()
            with self._keeping_requests_out():
                self._start_hub()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.keeper:
            # What the stop does to tasks and containers must not be remembered as their failure.
            self._polling.stop()
            self._hub.stop_answering()
        self._closing.close()

    def _bind(self) -> LoopbackServer:
        # The server is private, as whoever reaches it can publish a DAG and run commands as this user.
        if self._state and not self._port:
            with suppress(StillairError):
                return LoopbackServer(self._state.last_port, is_private=True)
        return LoopbackServer(self._port, is_private=True)

    def _start_fork_server(self) -> None:
        self._server = self._bind()
        self._closing.callback(self._server.close)
        self.endpoint = self._server.endpoint
        if self._state:
            self._state.note_address(self.endpoint, self._server.server_address[1])
        self.environment = variables.to_reach(self.endpoint) | {"STILLAIR_STACK": self.name}
        self.clock = Clock.create(self._start_at)
        self._closing.callback(self.clock.remove)
        files = {self._template.entry_point(function)[0] for function in self._template.ids(FUNCTION)}
        # The API is slow to load, and most stacks never serve it.
        entry_points = sorted(str(file) for file in files if file.parent.name != "api")
        confined = variables.confined(os.environ, self.endpoint) | self.environment
        confined |= self.account.environment if self.account else {}
        self._forks = ForkServer(
            confined, self._log, {"clock": str(self.clock.path), "entry_points": entry_points}
        )
        self._closing.callback(self._forks.close)
        if self._deliver:
            self._forks.start()

    def _keeping_requests_out(self) -> AbstractContextManager[object]:
        """Other shells may know the port already. Their requests wait until the saved state is back."""
        if self._state is None:
            return nullcontext()
        from stillair.local.corrections import LOCK

        return LOCK

    def _start_hub(self) -> None:
        # These are imported late, so that moto and boto3 load while the fork server does.
        from stillair.local.containers.images import Images
        from stillair.local.control_plane import ControlPlane
        from stillair.local.fargate import LocalFargate
        from stillair.local.hub import MotoHub
        from stillair.local.pollers import Pollers
        from stillair.local.runtime import HubRuntime
        from stillair.runtime import Settings

        self._hub = hub = self._closing.enter_context(
            MotoHub(self._server, self.clock.timestamp, self._ledger)
        )
        self._closing.callback(self._close_keeper)
        self._closing.callback(self._stop_processes)
        hub.queue_context.loses = self._loses
        self.requests = hub.requests
        self._place = Place(self.name, variables.REGION, hub.account, self.endpoint)
        self._console_url = self.endpoint if self._links_to_console else ""
        self._deployment = Deployment(self._template, self._place, LOCAL_PARAMETERS)
        if self._deliver:
            self._pollers = Pollers(hub.queue_context, self.clock, self._log)
            self.clock.jump = self._watch.paced(self._pollers.jump) if self._watch else self._pollers.jump
            images = Images(hub.session, hub.logbook, self.clock.timestamp, self._ledger)
            images.account = self.account
            self._fargate = LocalFargate(self._pollers, self._place, images)
            self._closing.callback(images.close)
            hub.answer_for_ecs = self._fargate.answer
            self._control_plane = ControlPlane(self._place, self._pollers, hub.queue, self.clock.timestamp)
            hub.answer_for_stack = self._answer
        self._deploy(list(self._template.resources))
        tags = {tag["Key"]: tag["Value"] for tag in self._deployment.properties("EventsQueue")["Tags"]}
        bucket, secrets_prefix = tags[names.BUCKET_TAG], tags[names.SECRETS_PREFIX_TAG]
        url, long_queues = f"{self.endpoint}/{hub.account}/", tags.get(names.LONG_QUEUES_TAG, "")
        settings = Settings(
            self.name, bucket, url, secrets_prefix, long_queues=long_queues, console_url=self._console_url
        )
        self.runtime = HubRuntime(self.clock, hub.session, settings, self._forks, self._log)
        self.runtime.executes_tasks = self._execute
        if self._deliver:
            hub.warm_up()
        if self._state:
            self._remember(self._state, settings)

    def _remember(self, state: "StateFolder", settings: "Settings") -> None:
        from stillair.local.state.keeper import Keeper
        from stillair.local.state.snapshot import StackNames

        self._until_resumed.enter_context(self.paused())
        stack_names = StackNames(self.name, settings.bucket, settings.secrets_prefix, task_queues=[])
        keeper = Keeper(state.saved, self._hub.contents(self.name, settings.bucket), stack_names, self._log)
        self.restored = keeper.open(self.add_queue)
        self.keeper, self._hub.save = keeper, keeper.save
        self._note_queues()

    def _note_queues(self) -> None:
        prefix = names.task_queue("")
        if self.keeper:
            self.keeper.note_queues(
                each.removeprefix(prefix) for each in self._queues if each.startswith(prefix)
            )

    def resume(self) -> None:
        """Start to deliver and to tick, and go on at once with whatever was under way at the last stop."""
        from stillair.local.state.resuming import resume
        from stillair.store.stack import Store

        with self._until_resumed:
            if self.restored:
                resume(Store(self.runtime))
        self._polling.start_ticking(at_once=self.restored is not None)

    def _answer(self, call: "Call") -> Response | None:
        """Any task may start a container, and the first that does so has its queue made."""
        secrets = names.container_secrets(self.name, CONTAINERS_QUEUE).encode()
        if call.target == "CreateSecret" and secrets in call.request.body:
            self.add_queue(CONTAINERS_QUEUE)
        return self._control_plane.answer(call)

    def _close_keeper(self) -> None:
        if self.keeper:
            self.keeper.close()

    def _stop_processes(self) -> None:
        if self._pollers:
            self._pollers.stop()
        self._forks.close()
        if self._pollers:
            self._pollers.join()

    def _deploy(self, logical_ids: list[str]) -> None:
        def of_type(resource_type: str) -> list[str]:
            return [key for key in self._template.ids(resource_type) if key in logical_ids]

        deployment = self._deployment
        for table in of_type(TABLE):
            self._hub.create_table(deployment.properties(table))
        for bucket in of_type(BUCKET):
            self._hub.create_bucket(deployment.look_up(bucket))
        for group in of_type(LOG_GROUP):
            self._hub.logbook.add_group(deployment.look_up(group))
        if self._ledger:
            self._ledger.note_resources(self._template.resources[key] for key in logical_ids)
        # Dead-letter queues come before the queues that name them.
        for queue in sorted(map(deployment.properties, of_type(QUEUE)), key=lambda q: "RedrivePolicy" in q):
            if queue["QueueName"] == names.resource(self.name, names.EVENTS_QUEUE):
                # A project's hosted console would not show this stack's runs.
                others = [tag for tag in queue["Tags"] if tag["Key"] != names.CONSOLE_URL_TAG]
                queue["Tags"] = [*others, {"Key": names.CONSOLE_URL_TAG, "Value": self._console_url}]
            self._hub.create_queue(queue)
            if "RedrivePolicy" in queue:
                self._queues.append(queue["QueueName"].removeprefix(self._prefix))
        containers = {each.name: each for each in map(deployment.container, of_type(TASK_DEFINITION))}
        for function in of_type(FUNCTION) if self._pollers else []:
            self._add_function(deployment.function(function), containers)

    def _add_function(self, definition: Function, containers: dict[str, Function]) -> None:
        if not self._monitors:
            definition.variables.pop("STILLAIR_MONITORING", None)
            if "STILLAIR_MONITORING_DIGEST" in definition.variables:
                definition.variables["STILLAIR_MONITORING_DIGEST"] = Monitoring().digest
        function = self._function(definition)
        if definition.role == "api":
            self._serve_api(function)
            return
        self._control_plane.add(definition)
        self._polling.add(function, self._concurrency.get(definition.role, 1), self._hub.queue)
        if container := containers.get(definition.variables.get("STILLAIR_TASK_DEFINITION", "")):
            self._fargate.definitions[container.name] = self._function(container), function
            families = names.container_families(self.name, definition.variables["STILLAIR_QUEUE"])
            self._fargate.launchers[families] = function

    def _serve_api(self, function: "LocalFunction") -> None:
        from stillair.local.gateway import Gateway
        from stillair.local.site import Site

        self._closing.callback(function.close)
        self._hub.answer_for_site = Site(Gateway(function, self._place, self.clock).answer).answer

    def _function(self, definition: Function) -> "LocalFunction":
        from stillair.local.functions import LocalFunction

        definition.variables[names.CONSOLE_URL_VARIABLE] = self._console_url
        if definition.runs_tasks and not self._has_project:
            definition.variables.setdefault(names.CONTAINERS_QUEUE_VARIABLE, CONTAINERS_QUEUE)
        if definition.runs_tasks and self._ledger:
            self._ledger.workers[definition.variables["STILLAIR_QUEUE"]] = definition
        return LocalFunction(
            definition, self._place, self._forks, self._hub.logbook, self.clock, self._execute, self._ledger
        )

    def start_from(self, origin: "Origin", environment: Container[str]) -> None:
        """Show another local stack's objects and secrets here, but not those that `environment` names."""
        from stillair.local.debugging.origin import Copier

        copier = Copier(origin, self, self._hub.put, environment)
        self._closing.callback(copier.close)
        self._hub.prepare = copier.prepare

    @property
    def missed_in_s3(self) -> str | None:
        """The address of a bucket or an object that users' code has asked for in vain."""
        missed = dict(self._hub.missed)
        missed.pop(self.runtime.settings.bucket, None)
        return next(reversed(missed.values()), None)

    def add_queue(self, name: str) -> None:
        """Add a task queue and its worker, unless the stack has them."""
        from stillair.local.corrections import LOCK

        with LOCK:
            self._deploy(self._template.add_task_queue(name))
            self._note_queues()

    def add_bucket(self, name: str) -> None:
        """Make a bucket, unless there is one, and have it report its new objects to the events queue."""
        if self._watch:
            self._watch.note_bucket(name)
        self._hub.report_uploads(name, names.resource(self.name, names.EVENTS_QUEUE))

    def tick(self) -> None:
        """Invoke the scheduler as the minute schedule does, and wait. Raises if the invocation fails."""
        self._polling.tick()

    def survey(self) -> None:
        """Invoke the scheduler for its status report, which logs what is late, busy or waiting, and wait."""
        self._polling.tick("survey")

    def start_ticking(self) -> None:
        """Tick each minute of the stack's clock, and report status each fifth. A jump gives one of each."""
        self._polling.start_ticking()

    def wait_until_idle(self, timeout: float | None = None) -> bool:
        """Wait until every invocation rests and no message can be delivered. False if the time ran out."""
        return self._polling.wait_until_idle(timeout)

    def wait_until_finished(self) -> None:
        """Wait until the stack is idle and no invocation rests either."""
        self._polling.wait_until_finished()

    def next_message_time(self) -> datetime | None:
        """When the next delayed or invisible message can be delivered, or the next rest ends.

        While the stack is not idle this is the present, so a jump to it never passes over work.
        """
        due = self._polling.next_message_time()
        # Rounded up, so that a jump to it is never just short.
        return None if due is None else datetime.fromtimestamp(due + 1e-6, UTC)

    @property
    def turnover(self) -> int:
        """A count that rises whenever an invocation starts or ends."""
        return self._polling.turnover

    def paused(self) -> AbstractContextManager[None]:
        """No message is delivered inside this block."""
        return self._polling.paused()

    def dead_letters(self) -> dict[str, list[str]]:
        """The bodies that ran out of receives, by the queue they were sent to. Empty if there are none."""
        with self._hub.queue_context.changed:
            dead = {
                name: self._hub.queue(self._prefix + names.dead_letter_queue(name)) for name in self._queues
            }
            return {
                name: [each.body for each in queue.held.values()]
                for name, queue in dead.items()
                if queue.held
            }

    @property
    def _polling(self) -> "Pollers":
        if self._pollers is None:
            raise StillairError(
                "This stack delivers nothing. Use it in a `with` block, without deliver=False."
            )
        return self._pollers

    def _loses(self, queue: str, body: str) -> bool:
        return self.drop_messages is not None and self.drop_messages(queue.removeprefix(self._prefix), body)
