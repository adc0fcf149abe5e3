"""The account as the hub has it: it lends the profile's keys over loopback, as Fargate lends a role's.

So tasks can reach no other profile, no key is in their environment or on disk, and one login serves them all.
"""

import json
import secrets
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from stillair.errors import StillairError
from stillair.local.account.apart import Apart
from stillair.local.account.inside import LENT_PATH, RENEWALS, fit_botocore
from stillair.local.account.profile import Identity, Keys, Profile, explain
from stillair.local.account.watching import AccountWatch
from stillair.local.processes import Record
from stillair.local.server import LoopbackServer, Request, Response
from stillair.local.variables import ACCOUNT_VARIABLE, KEYS_TOKEN_FILE, KEYS_URL
from stillair.sdk.connections.secrets import report

if TYPE_CHECKING:
    from stillair.local.stack import LocalStack

_PATH = "/keys"


class TaskAccount:
    """Use it in a `with` block, around the stacks that are given it."""

    identity: Identity

    def __init__(self, profile: str) -> None:
        self.profile = profile
        self._token = secrets.token_urlsafe()
        self._lent: list[str] = []
        self._lending = threading.Lock()

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            reader = Apart(partial(Profile, self.profile), partial(explain, self.profile))
            self._reader = opened.enter_context(closing(reader))
            self.identity = reader.call("identity")
            self._folder = Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="stillair-account-")))
            for name, text in {"token": self._token, "config": self._config(), RENEWALS: ""}.items():
                (self._folder / name).write_text(text)
            self._server = opened.enter_context(closing(LoopbackServer(is_private=True)))
            self._server.start(self._answer)
            self._closing = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def __str__(self) -> str:
        who, endpoint = self.identity, self.identity.settings.get("endpoint_url")
        at = f", at {endpoint}" if endpoint else ""
        return f"the AWS account {who.account} in {who.region}, as {who.arn} (profile {self.profile}{at})"

    @property
    def environment(self) -> dict[str, str]:
        """Add this to a confined environment, in which `enter_account` then turns to the account."""
        reach = {
            "AWS_CONFIG_FILE": str(self._folder / "config"),
            KEYS_URL: self._server.endpoint + _PATH,
            KEYS_TOKEN_FILE: str(self._folder / "token"),
        }
        return {ACCOUNT_VARIABLE: json.dumps(self._place() | reach)}

    def watch(self, stack: "LocalStack", on_log: Callable[[Record], None] | None) -> AccountWatch:
        return AccountWatch(stack, on_log)

    def enter_try(self) -> None:
        """For a try in the hub's own process, whose output reaches the terminal without passing a worker."""
        fit_botocore()
        # A task that needs the keys hears of the error when it asks.
        with suppress(StillairError):
            self._lend()
        report(self.lent)

    def for_container(self, own: dict[str, str]) -> dict[str, str]:
        """A container cannot reach this loopback, so it gets the keys themselves, unless it has its own."""
        if "AWS_ACCESS_KEY_ID" in own:
            return own
        keys = self._lend()
        lent = {"AWS_ACCESS_KEY_ID": keys.access_key, "AWS_SECRET_ACCESS_KEY": keys.secret_key}
        return self._place() | lent | ({"AWS_SESSION_TOKEN": keys.token} if keys.token else {}) | own

    @property
    def lent(self) -> list[str]:
        """The secrets that have been handed out so far."""
        return list(self._lent)

    def _place(self) -> dict[str, str]:
        settings = self.identity.settings
        place = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), self.identity.region)
        # Some libraries read no config file. The variable would win over the file's `services`.
        if "endpoint_url" in settings and "services" not in settings:
            place["AWS_ENDPOINT_URL"] = settings["endpoint_url"]
        return place

    def _config(self) -> str:
        """Code that asks for the profile by its name gets it too."""
        settings = self.identity.settings
        sections = {"default": settings, f"profile {json.dumps(self.profile, ensure_ascii=False)}": settings}
        if "services" in settings:
            sections[f"services {json.dumps(settings['services'], ensure_ascii=False)}"] = (
                self.identity.services
            )
        return "".join(f"[{name}]\n{_lines(section)}" for name, section in sections.items())

    def _lend(self) -> Keys:
        keys: Keys = self._reader.call("keys")
        with self._lending:
            if new := [each for each in (keys.secret_key, keys.token) if each and each not in self._lent]:
                self._lent += new
                with (self._folder / RENEWALS).open("a") as file:
                    file.write(".")
        return keys

    def _answer(self, request: Request) -> Response:
        if not secrets.compare_digest(
            request.headers.get("Authorization", "").encode(), self._token.encode()
        ):
            return Response(403, {}, "Only this stack's tasks may ask for its keys.")
        if request.path == _PATH + LENT_PATH:
            return Response(200, {}, json.dumps(self.lent))
        try:
            keys = self._lend()
        except StillairError as error:
            # The SDKs put this text in the task's error.
            return Response(401, {}, str(error))
        answer = {
            "AccessKeyId": keys.access_key,
            "SecretAccessKey": keys.secret_key,
            "Token": keys.token,
            "Expiration": f"{keys.expires_at:%Y-%m-%dT%H:%M:%SZ}",
            "AccountId": self.identity.account,
        }
        return Response(200, {"Content-Type": "application/json"}, json.dumps(answer))


def _lines(section: dict[str, Any], indent: str = "") -> str:
    return "".join(
        f"{name} =\n{_lines(value, '  ')}" if isinstance(value, dict) else f"{indent}{name} = {value}\n"
        for name, value in section.items()
    )
