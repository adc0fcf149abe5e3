"""What `stillair.toml` may say. `make docs` writes the reference from each setting's docstring."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from stillair import limits, names
from stillair.deploy.console_settings import ConsoleSettings
from stillair.deploy.monitoring_settings import Alerting
from stillair.deploy.queue_settings import Placing, Queue, QueueName
from stillair.deploy.security_settings import Security, Senders
from stillair.deploy.tables import DagSettings, Fault, Table, Text, WrongSettingError, like
from stillair.engine import long_queues
from stillair.engine.long_queues import LongQueue, LongQueues
from stillair.folders.queue_routes import Route
from stillair.secrets.readable import Readable

# Lambda takes 4 KB of variables, which must hold Stillair's own too.
VARIABLES_BYTES = 3 * 1024
RESERVED_VARIABLE = re.compile(
    r"(STILLAIR|LAMBDA|AWS_LAMBDA)_|AWS_(DEFAULT_REGION|REGION|PROFILE|ACCESS_KEY|SECRET_ACCESS|SESSION_TOKEN|EXECUTION_ENV)|PYTHON(PATH|HOME)$"
)


Name = Annotated[
    str, like(r"[A-Za-z][A-Za-z0-9-]{0,35}", "use up to 36 letters, digits and -, from a letter")
]
SecretsPrefix = Annotated[
    str,
    like(
        r"(?!(?i:aws|ssm))(?=.{1,100}$)[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+){0,7}",
        "use letters, digits and _ . - with / between parts, and do not start with aws or ssm",
    ),
]


class Environment(Alerting):
    stack: Name | None = None
    """The stack's name, by default `NAME-ENVIRONMENT`. It has up to 36 characters, and differs for each
    environment."""
    region: Annotated[str, like(r"[a-z]{2,4}(-[a-z]+)+-\d", "give a region such as eu-west-1")] | None = None
    """The AWS region. By default it is the one that `sam deploy --guided` has saved, or the profile's."""
    secrets_prefix: SecretsPrefix | None = None
    """Where the stack's variables and connections are kept, by default under its name. MWAA's usual prefix
    is `airflow`."""
    variables: dict[Annotated[str, like(r"[A-Za-z]\w+", "use two or more letters, digits and _")], Text] = {}
    """The tasks' environment variables, 3 KB in all. Commands load DAG files with them too. They show in
    the template, so keep secrets out."""
    queues: dict[str, Placing] = {}
    """The environment's own values for a queue, of the settings that are marked †."""
    senders: Senders | None = None
    """It replaces the project's whole `[senders]`."""
    security: Security = Security()
    """Each setting here replaces the project's, and tags are added to the project's."""
    console: ConsoleSettings | None = None
    """It replaces the project's whole `[console]`."""

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        for name in filter(RESERVED_VARIABLE.match, self.variables):
            raise WrongSettingError(
                "Lambda or Stillair sets this variable. Choose another name", "variables", name
            )
        return self


class RouteTable(Table):
    queue: str
    """The queue to which the matching tasks go."""
    dag: str | None = None
    """A pattern for the DAG's id."""
    task: str | None = None
    """A pattern for the task's id."""
    tag: str | None = None
    """A pattern for one of the DAG's tags."""
    operator: str | None = None
    """A pattern for the operator's name, as `tasks list` shows it."""
    timeout_over: int | None = Field(None, ge=0)
    """It matches a task whose `execution_timeout` is more than this many seconds."""


def _size_on_lambda(variables: object) -> int:
    """Lambda measures a function's variables as JSON, in which each quote takes two bytes."""
    return len(json.dumps(variables, ensure_ascii=False, separators=(",", ":")).encode())


@dataclass(frozen=True)
class Stage:
    """One environment, with all that it takes from the project filled in."""

    name: str
    stack: str
    region: str | None
    secrets_prefix: str
    variables: dict[str, str]
    queues: dict[str, Queue]
    senders: Senders
    routes: list[Route]
    architecture: str
    dags: DagSettings
    alerting: Alerting
    console: ConsoleSettings
    security: Security

    @property
    def long_queues(self) -> LongQueues:
        pairs = ((name, each.long_tasks_of) for name, each in self.queues.items())
        return {of: LongQueue(name, of, self.queues[of].seconds) for name, of in pairs if of}

    @property
    def long_queues_line(self) -> str:
        return long_queues.to_line(self.long_queues.values())

    @property
    def long_queues_variable(self) -> dict[str, str]:
        return {"STILLAIR_LONG_QUEUES": self.long_queues_line} if self.long_queues else {}

    @property
    def routes_for_api(self) -> str | None:
        """The routes as JSON, or None if there are none, or more than the API's variables have room for."""
        written = TypeAdapter(list[Route]).dump_json(self.routes, exclude_none=True).decode()
        return written if self.routes and _size_on_lambda(written) <= limits.API_ROUTES_BYTES else None


class Settings(Alerting):
    name: Name
    """The project's name, with which its stacks' names begin."""
    architecture: Literal["arm64", "x86_64"] = "arm64"
    """The processor of every function and container. `x86_64` costs a quarter more."""
    environments: dict[Name, Environment] = Field(min_length=1, max_length=20)
    """Each environment is one stack. Commands use the first unless they are given `--env`."""
    queues: dict[QueueName, Queue] = Field({}, max_length=30)
    """A queue is a set of workers with the same libraries, size and rights. There is always a `default`
    queue. It also runs your own mappers and timetables, so it must be able to load their DAG files."""
    routes: list[RouteTable] = []
    """A task with no `queue`, or with `default`, goes to the queue of the first route whose conditions it
    all meets. `*` and `?` are wildcards. Routes apply when DAGs are published, so publish again after a
    change. A document that is sent to the API gets the routes that were last deployed."""
    senders: Senders = Senders()
    """These may send to the events queue, besides roles with the `ProducerPolicy`. Together they must fit
    the 8 KB and 10 conditions of an SQS policy, which leave room for the buckets of two to four accounts."""
    security: Security = Security()
    """These meet an account's rules for roles, keys and tags."""
    dags: DagSettings = DagSettings()
    """These say how the DAG folder is read. They are published with the DAGs, and paths are from the
    project's folder."""
    console: ConsoleSettings = ConsoleSettings()
    """With sign-in, the stack hosts the console and the API at an address of its own."""

    @property
    def stages(self) -> dict[str, Stage]:
        return {name: self._stage(name, each) for name, each in self.environments.items()}

    @model_validator(mode="after")
    def _check_as_a_whole(self) -> Self:
        self.queues = {names.DEFAULT_TASK_QUEUE: Queue(), **self.queues}
        if "default" in self.environments and len(self.environments) > 1:
            fix = "SAM keeps this name for the first environment. Choose another"
            raise WrongSettingError(fix, "environments", "default")
        for place, fix in chain(
            self._faults_of_routes(),
            self._faults_of_long_queues(),
            self._faults_of_stages(),
            self._faults_of_sharing(),
            self._faults_of_domains(),
        ):
            raise WrongSettingError(fix, *place)
        return self

    def _faults_of_routes(self) -> Iterator[Fault]:
        for number, route in enumerate(self.routes):
            if route.queue not in self.queues:
                yield ("routes", number, "queue"), self._no_queue(route.queue)
            if route.model_fields_set == {"queue"}:
                yield ("routes", number), "say which tasks: by dag, task, tag, operator or timeout_over"

    def _faults_of_long_queues(self) -> Iterator[Fault]:
        taken: dict[str, str] = {}
        for name, queue in self.queues.items():
            if (of := queue.long_tasks_of) is None:
                continue
            here = "queues", name, "long_tasks_of"
            if "runs_on" in queue.model_fields_set and queue.runs_on != "fargate":
                yield ("queues", name, "runs_on"), "long tasks run on Fargate. Remove it, or long_tasks_of"
            if of not in self.queues:
                yield here, self._no_queue(of)
            elif self.queues[of].runs_on == "fargate" or self.queues[of].long_tasks_of:
                fix = f"Name a Lambda queue, or delete [queues.{name}]"
                yield here, f"the queue {of} runs on Fargate itself. {fix}"
            if taken.setdefault(of, name) != name:
                yield here, f"the queue {taken[of]} takes the long tasks of {of} already. Keep one of the two"
        if any(len(each.long_queues_line) > long_queues.LINE_CHARACTERS for each in self.stages.values()):
            yield here, "there are too many queues for long tasks. Have fewer, or give them shorter names"

    def _faults_of_stages(self) -> Iterator[Fault]:
        stacks: set[str] = set()
        for name, stage in self.stages.items():
            here = "environments", name
            if stage.stack in stacks or len(stage.stack) > names.STACK_CHARACTERS:
                fix = "Give a stack name of its own, of up to 36 characters"
                yield (*here, "stack"), f"the stack would be {stage.stack}. {fix}"
            stacks.add(stage.stack)
            if stage.secrets_prefix.lower().startswith(("aws", "ssm")):
                yield here, "give the environment a secrets_prefix that does not start with aws or ssm"
            if _size_on_lambda(stage.variables) > VARIABLES_BYTES:
                fix = f"Lambda has room for {VARIABLES_BYTES:,} bytes. Move some to `stillair variables`"
                yield (*here, "variables"), fix
            yield from self._faults_of_security(stage)
            yield from self._faults_of_queues(stage)
            for place, fix in stage.alerting.faults():
                yield (*here, *place) if place[0] in self.environments[name].model_fields_set else place, fix

    def _faults_of_security(self, stage: Stage) -> Iterator[Fault]:
        here, own = ("environments", stage.name), self.environments[stage.name].security
        if (region := stage.security.region_of_key) and stage.region not in (None, region):
            fix = f"the key is in {region}, and {stage.name} is in {stage.region}. Give it a key there"
            yield (*(here if own.kms_key else ()), "security", "kms_key"), fix
        for fix in stage.security.faults_of_tags():
            yield (*(here if own.tags else ()), "security", "tags"), fix
        # SAM takes a condition for a tag's value, but not for whether a function has the tag.
        for key in own.tags.keys() - self.security.tags.keys():
            if any(key not in each.security.tags for each in self.environments.values()):
                yield (
                    (*here, "security", "tags"),
                    f"give the tag {key} to every environment, or to the project",
                )

    def _faults_of_queues(self, stage: Stage) -> Iterator[Fault]:
        first = next(iter(self.stages.values()))
        for name in self.environments[stage.name].queues:
            if name not in self.queues:
                yield ("environments", stage.name, "queues", name), self._no_queue(name)
        for name, queue in stage.queues.items():
            for setting, fix in queue.faults():
                yield self._place_of(stage.name, name, setting), fix
            # A function waits for an existing role's policy, and one template cannot make that optional.
            if bool(queue.role) != bool(first.queues[name].role):
                yield self._place_of(stage.name, name, "role"), "give role for every environment, or for none"
            if queue.long_tasks_of:
                yield from self._faults_of_pair(stage, name, queue.long_tasks_of)

    def _faults_of_pair(self, stage: Stage, name: str, of: str) -> Iterator[Fault]:
        long, short = stage.queues[name], stage.queues[of]
        if short.has_image and not (long.has_image or self.queues[name].requirements):
            fix = (
                f"the queue {of} has an image, which SAM cannot give to Fargate. Give image_uri for an image "
                f"of this queue's own or, if libraries are enough, requirements. Or delete [queues.{name}]"
            )
            yield ("queues", name, "long_tasks_of"), fix
        if long.seconds <= short.seconds:
            fix = f"a task would gain no time here. Give over the {short.seconds} s of the queue {of}"
            yield self._place_of(stage.name, name, "timeout"), fix

    def _faults_of_sharing(self) -> Iterator[Fault]:
        roles: dict[str, str] = {}
        readable: dict[str, Readable] = {}
        builds: dict[str, object] = {}
        for stage in self.stages.values():
            for name, queue in stage.queues.items():
                build = queue.requirements, queue.base_image, queue.dockerfile
                if queue.role and roles.setdefault(queue.role, stage.name) != stage.name:
                    fix = "one role would reach both stacks' data. Give each environment's queue its own"
                    yield self._place_of(stage.name, name, "role"), fix
                if queue.role and readable.setdefault(queue.role, queue.readable) != queue.readable:
                    fix = (
                        "queues with one role can read the same connections and variables. Give each its own"
                    )
                    yield self._place_of(stage.name, name, "role"), fix
                if queue.image_uri and builds.setdefault(queue.image_uri, build) != build:
                    fix = "another queue's image would overwrite this one. Leave the tag out, or give another"
                    yield self._place_of(stage.name, name, "image_uri"), fix

    def _faults_of_domains(self) -> Iterator[Fault]:
        taken: dict[str, str] = {}
        for name, stage in self.stages.items():
            domain = stage.console.is_hosted and stage.console.domain
            if domain and taken.setdefault(domain, name) != name:
                own = ("environments", name) if self.environments[name].console else ()
                fix = "a domain leads to one stack. Give each its own, under [environments.NAME.console]"
                yield (*own, "console", "domain"), fix

    def _place_of(self, environment: str, queue: str, setting: str) -> tuple[str, ...]:
        own = self.environments[environment].queues.get(queue, Placing())
        within = ("environments", environment) if setting in own.model_fields_set else ()
        return (*within, "queues", queue, setting)

    def _no_queue(self, name: str) -> str:
        return f"there is no [queues.{name}]. Add it, or use one of: {', '.join(self.queues)}"

    def _stage(self, name: str, environment: Environment) -> Stage:
        def own_values(queue_name: str) -> dict[str, Any]:
            own = environment.queues.get(queue_name, Placing())
            return {setting: getattr(own, setting) for setting in own.model_fields_set}

        stack = environment.stack or f"{self.name}-{name}"
        own = {each: queue.model_copy(update=own_values(each)) for each, queue in self.queues.items()}
        own |= {each: queue.like(own[of]) for each, queue in own.items() if (of := queue.long_tasks_of)}
        return Stage(
            name,
            stack,
            environment.region,
            environment.secrets_prefix or stack,
            environment.variables | self.dags.for_workers,
            {each: queue.completed(f"{stack}-{each}") for each, queue in own.items()},
            environment.senders or self.senders,
            [Route(**route.model_dump()) for route in self.routes],
            self.architecture,
            self.dags,
            environment.within(self),
            environment.console or self.console,
            environment.security.within(self.security),
        )
