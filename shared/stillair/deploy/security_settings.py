"""The tables `[security]` and `[senders]` of `stillair.toml`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from stillair.deploy.monitoring_settings import Topic
from stillair.deploy.tables import ARN, Table, like

Role = Annotated[str, like(rf"{ARN}:iam::\d{{12}}:role/[\w+=,.@/-]+", "give a role's ARN")]
Policy = Annotated[str, like(rf"{ARN}:iam::(aws|\d{{12}}):policy/[\w+=,.@/-]+", "give a policy's ARN")]
# CloudWatch Logs takes neither an alias nor a bare id.
Key = Annotated[
    str, like(rf"{ARN}:kms:[a-z0-9-]+:\d{{12}}:key/[\w-]+", "give the key's ARN, and not an alias's")
]
RolePath = Annotated[
    str, like(r"(?=.{1,200}$)/([\w+=,.@-]+/)*", "give a path that starts and ends with /, such as /data/")
]
# These are the characters that every service takes.
TagKey = Annotated[
    str,
    like(
        r"(?!(?i:aws:|stillair:|lambda:createdBy))[\w.:/=+@-]([\w .:/=+@-]{0,126}[\w.:/=+@-])?",
        "use up to 128 letters, digits, spaces and _ . : / = + - @, and do not start with aws: or stillair:",
    ),
]
TagValue = Annotated[
    str, like(r"[\w .:/=+@-]{1,255}", "use 1 to 255 letters, digits, spaces and _ . : / = + - @")
]
# AWS takes 50, with Stillair's and the stack's.
MOST_TAGS = 30


class Security(Table):
    permissions_boundary: Policy | None = None
    """The ARN of the boundary for every role that Stillair makes. It must allow what their policies do."""
    role_path: RolePath | None = None
    """The IAM path of those roles and of the policies for people, such as `/data/`."""
    kms_key: Key | None = None
    """The ARN of your own key for the tables, the queues, the topic, and new objects and log records."""
    former_kms_keys: list[Key] = Field([], max_length=3)
    """More keys that the roles may use, since objects, messages and logs stay under the key of their time."""
    tags: dict[TagKey, TagValue] = {}
    """Up to 30 tags for the stack, for all that CloudFormation can tag, and for Fargate tasks."""

    @property
    def region_of_key(self) -> str | None:
        return self.kms_key.split(":")[3] if self.kms_key else None

    def faults_of_tags(self) -> Iterator[str]:
        """Call this once an environment's own are in."""
        if len(self.tags) > MOST_TAGS:
            yield f"a stack would have {len(self.tags)} tags. Keep {MOST_TAGS} at most"
        spellings: dict[str, str] = {}
        for key in self.tags:
            if (other := spellings.setdefault(key.lower(), key)) != key:
                yield f"IAM takes {other} and {key} for one tag, given twice. Spell it one way"

    def within(self, project: "Security") -> "Security":
        """What an environment leaves out is the project's, so that a key of its own drops no boundary."""
        own = {name: getattr(self, name) for name in self.model_fields_set}
        return project.model_copy(update=own | {"tags": dict(sorted((project.tags | self.tags).items()))})


class Senders(Table):
    accounts: list[Annotated[str, like(r"\d{12}", 'give 12 digits in quotes, such as "123456789012"')]] = (
        Field([], max_length=20)
    )
    """The ids of other accounts. Their roles need `sqs:SendMessage` too."""
    roles: list[Role] = Field([], max_length=20)
    """The ARNs of other accounts' roles, which need `sqs:SendMessage` too. Another account's EventBridge
    rule must deliver through one."""
    buckets: list[
        Annotated[str, like(r"(\d{12}/)?[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "give NAME, or ACCOUNT/NAME")]
    ] = Field([], max_length=12)
    """The buckets that send notifications, each as `NAME`, or `ACCOUNT/NAME` for another account's."""
    topics: list[Topic] = Field([], max_length=12)
    """The ARNs of SNS topics."""
    rules: list[
        Annotated[str, like(rf"{ARN}:events:[a-z0-9-]+:\d{{12}}:rule/[\w./-]+", "give a rule's ARN")]
    ] = Field([], max_length=12)
    """The ARNs of this account's EventBridge rules."""
