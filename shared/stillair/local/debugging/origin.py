"""Another local stack, such as `stillair dev`'s, whose data a test's stack starts with. It is only read.

An object is copied when a request first names or lists it, and parameters or secrets when their service is
first called. From then on the copy alone counts, so what a task writes or deletes stays in its own stack.
"""

import re
import threading
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import unescape
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, unquote

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from stillair import names
from stillair.errors import StillairError
from stillair.local.session import LocalSession
from stillair.local.stack import LocalStack
from stillair.local.state.entries import BucketFacts, Entry, Kind, ObjectFacts, ParameterFacts, SecretFacts
from stillair.local.variables import DUMMY_KEY, REGION
from stillair.secrets.entries import environment_name
from stillair.secrets.masking import bodies_unlogged

if TYPE_CHECKING:
    from stillair.local.corrections.routing import Call

_LOCAL_ADDRESS = re.compile(r"http://(127\.0\.0\.1|localhost):\d{1,5}/?")
_PROBING = Config(retries={"total_max_attempts": 1}, read_timeout=10)
_READING = Config(retries={"total_max_attempts": 1})
_KEPT_HEADERS = (
    "content-type",
    "content-encoding",
    "content-language",
    "content-disposition",
    "cache-control",
)


@dataclass(frozen=True)
class Origin:
    endpoint: str
    # The stack's own, which holds no user's objects.
    bucket: str
    secrets_prefix: str

    @classmethod
    def of(cls, stack: LocalStack) -> Self:
        return cls(stack.endpoint, stack.runtime.settings.bucket, stack.runtime.settings.secrets_prefix)

    @classmethod
    def reached_by(cls, variables: Mapping[str, str]) -> Self | None:
        """None unless the variables are all that `stillair dev` exports, so a tunnel to AWS is never one."""
        endpoint = variables.get("AWS_ENDPOINT_URL", "")
        exported = variables.get("STILLAIR_STACK"), variables.get("AWS_ACCESS_KEY_ID")
        if exported != (LocalStack.name, DUMMY_KEY) or not _LOCAL_ADDRESS.fullmatch(endpoint):
            return None
        sqs = LocalSession(endpoint).client("sqs", config=_PROBING)
        try:
            url = sqs.get_queue_url(QueueName=names.resource(LocalStack.name, names.EVENTS_QUEUE))["QueueUrl"]
            tags = sqs.list_queue_tags(QueueUrl=url)["Tags"]
            return cls(endpoint, tags[names.BUCKET_TAG], tags[names.SECRETS_PREFIX_TAG])
        except (BotoCoreError, ClientError, LookupError, ValueError, OverflowError):
            raise StillairError(
                f"This shell names a `stillair dev` at {endpoint}, which does not answer. "
                "Start it for the task to see its objects, variables and connections."
            ) from None
        finally:
            sqs.close()


class Copier:
    """`put` adds an entry to `stack`. As in Airflow, a name in `environment` wins over what is stored."""

    def __init__(
        self, origin: Origin, stack: LocalStack, put: Callable[[Entry], None], environment: Container[str]
    ) -> None:
        self._origin, self._own, self._put = origin, Origin.of(stack), put
        self._environment, self._session = environment, LocalSession(origin.endpoint)
        self._clients: dict[tuple[str, str], Any] = {}
        self._done: set[tuple[str, ...]] = set()
        self._one_thread = threading.Lock()

    def prepare(self, call: "Call") -> None:
        """Copy what this request may touch."""
        service, region, request = call.service, call.region, call.request
        try:
            if service == "s3":
                if source := request.headers.get("x-amz-copy-source"):
                    self._for_s3("GET", "/" + source.lstrip("/"), b"")
                self._for_s3(request.method, request.path, request.body)
            elif service in ("ssm", "secretsmanager"):
                with self._one_thread, bodies_unlogged():
                    self._once(self._parameters if service == "ssm" else self._secrets, region)
        except (BotoCoreError, ClientError) as error:
            raise StillairError(
                f"The local stack at {self._origin.endpoint} cannot be read ({error}). "
                "If it has stopped, start it and run this again."
            ) from None

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _for_s3(self, method: str, path: str, body: bytes) -> None:
        place, _, query = path.partition("?")
        bucket, _, key = unquote(place)[1:].partition("/")
        if bucket in (self._origin.bucket, self._own.bucket):
            return
        asked = parse_qs(query, keep_blank_values=True)
        with self._one_thread:
            self._once(self._buckets)
            if ("bucket", bucket) not in self._done:
                return
            if key:
                self._once(self._object, bucket, key)
            elif "delete" in asked:
                for each in re.findall(r"(?s)<Key>(.*?)</Key>", body.decode(errors="replace")):
                    self._once(self._object, bucket, unescape(each))
            elif method in ("GET", "DELETE") and "location" not in asked:
                prefix = asked.get("prefix", [""])[0]
                if ("listed", bucket, prefix) not in self._done:
                    self._copy_objects(bucket, prefix)

    def _once(self, read: Callable[..., Iterator[Entry]], *arguments: str) -> None:
        if (step := (read.__name__, *arguments)) not in self._done:
            for entry in read(*arguments):
                self._put(entry)
            self._done.add(step)

    def _client(self, service: str, region: str = REGION) -> Any:
        if (service, region) not in self._clients:
            self._clients[service, region] = self._session.client(
                service, region_name=region, config=_READING
            )
        return self._clients[service, region]

    def _listed(self, service: str, region: str, operation: str, field: str, **request: str) -> Iterator[Any]:
        for page in self._client(service, region).get_paginator(operation).paginate(**request):
            yield from page.get(field, ())

    def _buckets(self) -> Iterator[Entry]:
        s3 = self._client("s3")
        for each in s3.list_buckets()["Buckets"]:
            if (name := each["Name"]) not in (self._origin.bucket, self._own.bucket):
                yield BucketFacts(
                    region=s3.get_bucket_location(Bucket=name)["LocationConstraint"] or REGION,
                    created_at=each["CreationDate"],
                    versioning=s3.get_bucket_versioning(Bucket=name).get("Status"),
                ).entry((Kind.BUCKET, name))
                self._done.add(("bucket", name))

    def _copy_objects(self, bucket: str, prefix: str) -> None:
        for each in self._listed("s3", REGION, "list_objects_v2", "Contents", Bucket=bucket, Prefix=prefix):
            self._once(self._object, bucket, each["Key"])
        self._done.add(("listed", bucket, prefix))

    def _object(self, bucket: str, key: str) -> Iterator[Entry]:
        s3 = self._client("s3")
        with suppress(s3.exceptions.NoSuchKey, s3.exceptions.NoSuchBucket):
            found = s3.get_object(Bucket=bucket, Key=key)
            headers = found["ResponseMetadata"]["HTTPHeaders"]
            kept = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
            tags = s3.get_object_tagging(Bucket=bucket, Key=key)["TagSet"] if found.get("TagCount") else ()
            yield ObjectFacts(
                modified_at=found["LastModified"],
                etag=found["ETag"].strip('"'),
                headers=kept | {f"x-amz-meta-{name}": value for name, value in found["Metadata"].items()},
                tags={each["Key"]: each["Value"] for each in tags},
                version=found.get("VersionId", "null"),
            ).entry((Kind.OBJECT, bucket, key), found["Body"].read())

    def _parameters(self, region: str) -> Iterator[Entry]:
        ssm = self._client("ssm", region)
        for each in self._listed("ssm", region, "describe_parameters", "Parameters"):
            if not each["Name"].startswith("/aws/") and (name := self._own_name(each["Name"])):
                found = ssm.get_parameter(Name=each["Name"], WithDecryption=True)["Parameter"]
                yield ParameterFacts(
                    value=found["Value"],
                    type=found["Type"],
                    version=found["Version"],
                    modified_at=found["LastModifiedDate"],
                    description=each.get("Description"),
                ).entry((Kind.PARAMETER, region, name))

    def _secrets(self, region: str) -> Iterator[Entry]:
        manager = self._client("secretsmanager", region)
        for each in self._listed("secretsmanager", region, "list_secrets", "SecretList"):
            # A secret may have no value.
            with suppress(manager.exceptions.ResourceNotFoundException):
                if not each.get("DeletedDate") and (name := self._own_name(each["Name"])):
                    found = manager.get_secret_value(SecretId=each["Name"])
                    yield SecretFacts(
                        arn=each["ARN"], text=found.get("SecretString"), version=found["VersionId"]
                    ).entry((Kind.SECRET, region, name), found.get("SecretBinary", b""))

    def _own_name(self, name: str) -> str | None:
        """The two stacks' prefixes may differ. None says that the environment gives this one."""
        found = re.fullmatch(
            rf"(/?){re.escape(self._origin.secrets_prefix)}/((variable|connection)s/(.+))", name
        )
        if not found:
            return name
        if (
            environment_name("variable" if found[3] == "variable" else "connection", found[4])
            in self._environment
        ):
            return None
        return f"{found[1]}{self._own.secrets_prefix}/{found[2]}"
