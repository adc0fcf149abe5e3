"""The tables of `stillair.toml` for alarms, alerts and deadlines. See `docs/how-to/alerts.md`."""

import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from stillair import limits, names
from stillair.deploy.tables import ARN, Fault, Table, WrongSettingError, like
from stillair.engine import monitoring
from stillair.engine.monitoring import (
    TASK_EMAIL,
    TOPIC,
    Channel,
    DeadlineRule,
    LineageEndpoint,
    Monitoring,
    Occasion,
    Service,
)
from stillair.errors import DefinitionError

# Lambda takes 4 KB of variables, with Stillair's others. It measures them as JSON, quotes escaped.
MONITORING_BYTES = 3_400

Email = Annotated[str, like(names.EMAIL_PATTERN, "give an address such as ops@example.com")]
Pattern = Annotated[str, like(r"[^\x00-\x1f\x7f{}]{1,250}", "give a name, in which * and ? are wildcards")]
ConnectionId = Annotated[
    str,
    like(
        r"[A-Za-z0-9_.-]{1,60}",
        "give the id of a connection, and keep the webhook's address, which is a secret, in that",
    ),
]
Topic = Annotated[str, like(rf"{ARN}:sns:[a-z0-9-]+:\d{{12}}:[\w-]+", "give a topic's ARN")]


class Selecting(Table):
    dags: list[Pattern] = []
    """Patterns for the ids of the DAGs that it covers, by default all. `*` and `?` are wildcards."""
    tags: list[Pattern] = []
    """Patterns for those DAGs' tags. If you give `dags` too, a DAG must match one of each."""


class AlertTable(Selecting):
    sns: Topic | None = None
    """The ARN of an SNS topic in the stack's region."""
    email: Annotated[list[Email], Field(min_length=1, max_length=limits.EMAIL_ADDRESSES)] | None = None
    """The addresses to which SES sends the alerts. This needs `email_from`."""
    slack: ConnectionId | None = None
    """The id of a connection whose password is the webhook's address, or the part after `/services/`."""
    dingtalk: ConnectionId | None = None
    """The id of a connection whose password is the robot's address or its access token. To sign messages,
    give the connection's extra a `secret`."""
    sentry: ConnectionId | None = None
    """The id of a connection whose password is the DSN."""
    on: list[Occasion] = monitoring.USUAL_OCCASIONS
    """What the channel is told of. `success` is that of a whole run."""
    quiet_minutes: int = Field(monitoring.QUIET_MINUTES, ge=0, le=24 * 60)
    """Once an alert has been sent, more like it are held for this long, and then sent as one."""

    @property
    def services(self) -> list[Service]:
        return [service for service in get_args(Service) if getattr(self, service)]

    def channel(self) -> Channel:
        service = next(iter(self.services), "sns")
        shared = self.model_dump(include={"dags", "tags", "on", "quiet_minutes"})
        return Channel(service=service, to=self.email or [getattr(self, service) or TOPIC], **shared)


class DeadlineTable(Selecting):
    minutes: int = Field(ge=1, le=366 * 24 * 60)
    """A run is late if it has not ended this long after it was due. Of the rules with no `at`, the first
    that matches a DAG counts."""
    at: str | None = None
    """A cron expression. With it, a DAG is late if none of its runs has succeeded in the `minutes` before
    that time."""
    timezone: str = "UTC"
    """The zone of `at`."""

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        # These are imported late, as every command in a project reads the settings.
        from stillair.schedules.cron import Cron, Zone

        if self.at is None and "timezone" in self.model_fields_set:
            raise WrongSettingError("timezone is the zone of `at`. Give `at`, or remove this", "timezone")
        setting: Literal["timezone", "at"] = "timezone"
        try:
            Zone(self.timezone)
            setting = "at"
            Cron("@daily" if self.at is None else self.at, self.timezone)
        except DefinitionError as error:
            raise WrongSettingError(str(error).rstrip("."), setting) from None
        return self


class Alarms(Table):
    emails: list[Email] = Field([], max_length=20)
    """The addresses that subscribe to the topic. Each must be confirmed."""
    phones: list[Annotated[str, like(r"\+\d{7,15}", "give a number such as +14155550100")]] = Field(
        [], max_length=20
    )
    """The numbers that subscribe to it by SMS, for which the account must be set up."""
    wait_minutes: int = Field(30, ge=1, le=24 * 60)
    """How long a task may wait for a worker before an alarm goes off."""
    invocations_an_hour: int = Field(20_000, ge=1_000)
    """How often the scheduler may run before an alarm goes off. It runs about once for each run, event and
    failed try, and at most once for each task."""


class LineageTable(Table):
    connection: ConnectionId
    """The id of the HTTP connection to your OpenLineage server."""
    namespace: Annotated[str, like(r"[\w.:/-]{1,100}", "use letters, digits and _ . : / -")] | None = None
    """The jobs' namespace, by default the stack's name."""


class Alerting(Table):
    """The project gives these settings. An environment that gives one replaces it whole."""

    alarms: Alarms = Alarms()
    """The stack's alarms go to its SNS topic, `STACK-alarms`."""
    alerts: dict[Annotated[str, like(r"[\w-]{1,32}", "use 1 to 32 letters, digits, - and _")], AlertTable] = (
        Field({}, max_length=20)
    )
    """Each is a channel for alerts, with just one of `sns`, `email`, `slack`, `dingtalk` and `sentry`.
    `[alerts.topic]` with none of them is for the stack's own topic."""
    deadlines: list[DeadlineTable] = []
    """Each is a rule for when a DAG is late. A late run raises an alert, and is not stopped."""
    email_from: Email | None = None
    """The sender of alerts by email and of tasks' own `email`. SES must have verified it."""
    lineage: LineageTable | None = None
    """With this table, the stack sends OpenLineage events."""

    def within(self, project: "Alerting") -> "Alerting":
        giver = {name: self if name in self.model_fields_set else project for name in Alerting.model_fields}
        return Alerting.model_construct(**{name: getattr(table, name) for name, table in giver.items()})

    @property
    def monitoring(self) -> Monitoring:
        return Monitoring(
            channels={name: each.channel() for name, each in {TOPIC: AlertTable(), **self.alerts}.items()},
            deadlines=[DeadlineRule(**each.model_dump()) for each in self.deadlines],
            email_from=self.email_from,
            lineage=LineageEndpoint(**self.lineage.model_dump()) if self.lineage else None,
        )

    @property
    def monitoring_text(self) -> str:
        return json.dumps(json.loads(self.monitoring.to_json()), separators=(",", ":"))

    def faults(self) -> Iterator[Fault]:
        """Call this once an environment's own values are in."""
        for name, table in self.alerts.items():
            if name == TASK_EMAIL:
                yield ("alerts", name), "this name stands for tasks' own email. Choose another"
            if len(table.services) > 1 or not (table.services or name == TOPIC):
                yield ("alerts", name), f"give just one of {', '.join(get_args(Service))}"
            if table.email and not self.email_from:
                fix = "email needs a sender that SES has verified. Give email_from, at the top of the file"
                yield ("alerts", name, "email"), fix
        if len(json.dumps(self.monitoring_text)) > MONITORING_BYTES:
            fix = "alerts and deadlines need more than Lambda's variables have room for. Choose DAGs by tag"
            yield ("alerts" if self.alerts else "deadlines",), fix
