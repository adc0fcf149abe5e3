"""The tables `[queues.NAME]` of `stillair.toml`, and an environment's own values for them."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field

from stillair import limits, names
from stillair.deploy.security_settings import Policy, Role
from stillair.deploy.tables import ARN, File, Table, Text, like
from stillair.engine.containers import FARGATE_SIZES, fargate_size
from stillair.secrets.readable import Readable

# It has the system of a Lambda function, so that the same layers work in it, and boto3, to fetch them.
LAMBDAS_IMAGE = "amazon/aws-lambda-python:3.12"
# A queue for long tasks takes each of these groups of settings from its Lambda queue, or gives its own.
TAKEN_TOGETHER = (
    ("requirements",),
    ("role", "policies", "allow"),
    ("only_connections",),
    ("only_variables",),
    ("subnets", "security_groups"),
)

QueueName = Annotated[str, like(names.TASK_QUEUE_PATTERN, "use 1 to 32 letters, digits, - and _")]
Image = Annotated[str, like(r"[a-z0-9][\w./:@-]*", "give an image's name, such as python:3.12-slim")]
# Without a host the image would be on Docker Hub, where the name may be a stranger's.
Repository = Annotated[
    str,
    like(
        r"[a-z0-9-]+(\.[a-z0-9-]+)+(:\d+)?/[a-z0-9][a-z0-9_./-]*(:[\w.-]+)?",
        "give HOST/NAME, as ECR shows it, with a tag or none",
    ),
]
SecretName = Annotated[
    str, like(r"[\w.-][\w./-]{0,199}\*?", "give a name of letters, digits and _ . / -, which may end in *")
]


class Grant(Table):
    actions: list[
        Annotated[str, like(r"[a-z0-9-]+:[A-Za-z0-9*?]+", "give an action such as s3:GetObject")]
    ] = Field(min_length=1)
    """The IAM actions, such as `s3:GetObject`."""
    resources: list[Annotated[Text, like(rf"\*|{ARN}:\S+", "give an ARN, or *")]] = Field(min_length=1)
    """The ARNs on which they are allowed, or `*`."""


class Placing(Table):
    """What an environment may set for a queue. The rest decides what is built, which all share."""

    memory: int = Field(1024, ge=128, le=122_880)
    """MB for each try. Lambda gives up to 10,240, or 3,008 in a new account. On Fargate it must be one of
    Fargate's sizes."""
    cpu: float | None = None
    """On Fargate, the vCPUs: 0.25, 0.5, 1, 2, 4, 8 or 16, by default about one for each 4 GB. If you give
    only this, `memory` is the least that goes with it."""
    disk: int | None = Field(None, ge=1, le=200)
    """GB of `/tmp`. Lambda has 0.5 by default and gives up to 10. Fargate has 20, and gives 21 or more."""
    timeout: int | None = Field(None, ge=60, le=30 * 86_400)
    """Seconds for each try, of which the last 15 are for reporting. The default is a day on Fargate, and
    on Lambda 1,800, which is its most. If your region still refuses 1,800, give 900."""
    concurrency: int = Field(8, ge=1, le=1_000)
    """Tasks at once. Keep the Lambda queues' sum under the account's quota, which can be 10, or they
    starve the scheduler. Fargate can pass it by a few, since ECS's list of tasks lags; a pool is exact."""
    policies: list[Policy] = Field([], max_length=10)
    """The ARNs of managed policies for the tasks' role."""
    allow: list[Grant] = []
    """Each entry allows the tasks' role some actions on some resources. An environment can give its own
    list."""
    only_connections: list[SecretName] | None = None
    """The only connections that the queue's tasks can read, by default all. A name may end in `*`."""
    only_variables: list[SecretName] | None = None
    """The only variables that the queue's tasks can read and write, by default all. A name may end in `*`."""
    role: Role | None = None
    """The ARN of an existing role to use, a different one for each environment. It must trust
    `lambda.amazonaws.com` or `ecs-tasks.amazonaws.com`. The stack's policies take about 4 KB of its 10 KB
    for inline policies, and under 1 KB more for each other queue on it."""
    container_role: Role | None = None
    """On Fargate, the ARN of an existing role for container tasks. By default they get one with `policies`
    and `allow`. They never get `role`, which can write the stack's tables."""
    subnets: list[Annotated[str, like(r"subnet-[0-9a-f]{8,17}", "give an id such as subnet-0123abcd")]] = (
        Field([], max_length=16)
    )
    """The subnets in which tasks run. They need a route to DynamoDB, SQS, S3, Parameter Store and Secrets
    Manager, and on Fargate also to the image, CloudWatch Logs and, with no `image_uri`, Lambda's API. By
    default Fargate uses a VPC of the stack's own, with public subnets, no way in and no NAT gateway, which
    counts towards the region's quota of 5."""
    security_groups: list[Annotated[str, like(r"sg-[0-9a-f]{8,17}", "give an id such as sg-0123abcd")]] = (
        Field([], max_length=5)
    )
    """The tasks' security groups. Give both these and `subnets`, or neither."""
    public_ip: bool = False
    """On Fargate, set this if your own subnets are public."""
    spot: bool = False
    """On Fargate, use Spot, which is cheaper and can be taken back. Give the tasks retries."""
    image_uri: Repository | None = None
    """On Fargate, the repository of an image of your own, with its host. Unless you give a tag, each stack
    and queue has its own, and a push takes effect at the next try."""


class Queue(Placing):
    runs_on: Literal["lambda", "lambda-image", "fargate"] = "lambda"
    """Where tasks run. Only `lambda-image` needs Docker to be built."""
    requirements: File | None = None
    """A pip file, which must hold all that the tasks' DAG files import. Programs that it installs are on
    `PATH`. Without an image, only wheels are installed. Stillair's own libraries keep their tested
    versions unless this file rules those out."""
    base_image: Image = "python:3.12-slim"
    """The base of the queue's image. A Fargate queue with no `image_uri` runs this image itself, by
    default `amazon/aws-lambda-python:3.12`; another needs Python 3.12, boto3, glibc 2.34 and a writable
    `/opt`. Docker Hub may allow an address 100 pulls in 6 hours, so behind a NAT gateway name a copy in
    ECR or its Public Gallery (`lambda/python:3.12`)."""
    dockerfile: File = "infra/Dockerfile"
    """The Dockerfile of the queue's image, to which you can add system packages."""
    long_tasks_of: QueueName | None = None
    """The Lambda queue whose long tasks and container tasks this one runs, on Fargate and with a longer
    `timeout`. Unless it gives its own, it has that queue's libraries, rights, `only_connections`,
    `only_variables` and network, and at least its memory and CPU. Giving any of `role`, `policies` and
    `allow` replaces all three. An existing `role` that it shares must trust `ecs-tasks.amazonaws.com` too,
    and container tasks then have no rights until you give a `container_role`."""

    @property
    def seconds(self) -> int:
        return self.timeout or (86_400 if self.runs_on == "fargate" else limits.LAMBDA_SECONDS)

    @property
    def readable(self) -> Readable:
        return Readable(connections=self.only_connections, variables=self.only_variables)

    @property
    def has_image(self) -> bool:
        """Whether Docker builds the queue's libraries into an image, in place of layers."""
        return self.runs_on == "lambda-image" or self.image_uri is not None

    @property
    def container_image(self) -> str:
        return self.image_uri or (self.base_image if "base_image" in self.model_fields_set else LAMBDAS_IMAGE)

    @property
    def vcpus(self) -> float:
        """A container's vCPUs: as given, or else about one for each 4 GB."""
        fitting = [cpu for cpu in FARGATE_SIZES if self._fits(cpu)]
        return self.cpu or next((cpu for cpu in fitting if cpu * 4096 >= self.memory), fitting[-1])

    def like(self, short: "Queue") -> Self:
        """A copy that has, where it says nothing itself, what a task has on the queue that it comes from."""
        taken: dict[str, object] = {"runs_on": "fargate"}
        for group in (*TAKEN_TOGETHER, *([("base_image",), ("dockerfile",)] if self.image_uri else [])):
            if self.model_fields_set.isdisjoint(group):
                taken |= {each: getattr(short, each) for each in short.model_fields_set.intersection(group)}
        if self.model_fields_set.isdisjoint(("memory", "cpu")):
            share = min(short.memory / limits.MEMORY_OF_ONE_CPU, max(FARGATE_SIZES))
            taken["cpu"], taken["memory"] = fargate_size(share, short.memory)
        return self.model_copy(update=taken)

    def completed(self, tag: str) -> Self:
        """A copy with the defaults that follow from its other settings."""
        defaults: dict[str, object] = {}
        if self.cpu in FARGATE_SIZES and "memory" not in self.model_fields_set:
            defaults["memory"] = FARGATE_SIZES[self.cpu][0] * 1024
        if self.image_uri and ":" not in self.image_uri.rpartition("/")[2]:
            defaults["image_uri"] = f"{self.image_uri}:{tag}"
        return self.model_copy(update=defaults)

    def faults(self) -> Iterator[tuple[str, str]]:
        """Each wrong setting, and its fix. Call this once an environment's own values are in."""
        if self.role and (self.policies or self.allow):
            yield "role", "an existing role is given its own rights. Remove policies and allow, or role"
        if bool(self.subnets) != bool(self.security_groups):
            given = "subnets" if self.subnets else "security_groups"
            yield given, "give both subnets and security_groups, or neither"
        yield from self._faults_on_fargate() if self.runs_on == "fargate" else self._faults_on_lambda()

    def _faults_on_lambda(self) -> Iterator[tuple[str, str]]:
        only_elsewhere = ["cpu", "public_ip", "spot", "image_uri", "container_role"]
        if self.runs_on == "lambda":
            only_elsewhere += ["base_image", "dockerfile"]
        for setting in (each for each in only_elsewhere if each in self.model_fields_set):
            yield setting, f"this setting has no effect on {self.runs_on}. Remove it, or change runs_on"
        for setting, most in {"memory": 10_240, "disk": 10, "timeout": limits.LAMBDA_SECONDS}.items():
            if (getattr(self, setting) or 0) > most:
                yield setting, f'Lambda gives at most {most}. Lower it, or set runs_on = "fargate"'
        if self.concurrency < 2:
            yield "concurrency", "Lambda needs at least 2. For one task at a time, use a pool"

    def _faults_on_fargate(self) -> Iterator[tuple[str, str]]:
        if self.image_uri is None and "dockerfile" in self.model_fields_set:
            yield "dockerfile", "give image_uri, the repository to which the image is to be pushed"
        if self.container_role and self.container_role == self.role:
            yield "container_role", "the queue's role can write the stack's tables. Give another"
        if self.cpu is not None and self.cpu not in FARGATE_SIZES:
            yield "cpu", f"give one of {', '.join(map(str, FARGATE_SIZES))}"
        elif not any(map(self._fits, [self.cpu] if self.cpu else FARGATE_SIZES)):
            least, most, step = FARGATE_SIZES[self.cpu] if self.cpu else (1, 30, 1)
            sizes = f"a multiple of {step * 1024} from {least * 1024} to {most * 1024}"
            yield "memory", f"Fargate has no such size. Give {sizes}, or set another cpu"
        if self.disk is not None and self.disk <= 20:
            yield "disk", "Fargate gives 20 GB unasked. Remove it, or give 21 to 200"

    def _fits(self, cpu: float) -> bool:
        least, most, step = FARGATE_SIZES[cpu]
        return self.memory in range(least * 1024, most * 1024 + 1, step * 1024)
