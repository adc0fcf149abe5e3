"""The table `[console]` of `stillair.toml`. See `docs/how-to/secure.md`."""

import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from stillair import limits, names
from stillair.api.sign_in import SignIn, System
from stillair.deploy.cloudformation import logical_id
from stillair.deploy.tables import ARN, Fault, Table, Text, WrongSettingError, like
from stillair.roles import ROLE_ADVICE, is_role

HOST = r"(?=.{4,253}$)([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z][a-z0-9-]*"
ONLY_FOR = {
    "cognito": ("mfa", "session_hours", "user_pool"),
    "oidc": (
        "issuer",
        "client_id",
        "audience",
        "scopes",
        "token_host",
        "name_claim",
        "groups_claim",
        "groups",
    ),
}
# OpenID Connect's profile, which a person can usually edit.
CHOSEN_CLAIMS = ("name", "given_name", "family_name", "middle_name", "nickname", "preferred_username")


def _role(text: str) -> str:
    if not is_role(text):
        raise ValueError(ROLE_ADVICE)
    return text


Roles = Annotated[list[Annotated[Text, AfterValidator(_role)]], Field(min_length=1)]
Word = Annotated[Text, like(r"\S{1,200}", "give up to 200 characters, with no space")]
Host = Annotated[str, like(HOST, "give a host's name in lower case, such as airflow.example.com")]
Issuer = Annotated[
    str,
    like(
        r"(?!.*/\.well-known/)https://(?=[^/]*\.)[a-z0-9.-]+(:\d+)?(/[\w./~%-]*)?",
        "give the https:// address that is in your tokens' iss, without /.well-known/openid-configuration",
    ),
]
Certificate = Annotated[
    str, like(rf"{ARN}:acm:[a-z0-9-]+:\d{{12}}:certificate/[\w-]+", "give the ARN of a certificate in ACM")
]
PoolId = Annotated[
    str, like(r"[a-z0-9-]{1,30}_[A-Za-z0-9]{1,24}", "give a user pool's id, such as eu-west-1_Ab12Cd34E")
]


class SystemSettings(Table):
    roles: Roles
    """The system's roles, whatever its token says: `viewer`, `operator`, `publisher` or `operator:TAG`."""
    client_id: Word | None = None
    """With your own issuer, the id of a client that only this system uses. It is then required."""
    subject: Word | None = None
    """With your own issuer, the `sub` of the system's tokens, if that is not its client's id."""


class ConsoleSettings(Table):
    sign_in: Literal["off", "cognito", "oidc"] = "off"
    """How people sign in. If you give an `issuer`, the default is `oidc`."""
    contact: Annotated[Text, Field(min_length=1, max_length=200)] = "whoever runs this stack"
    """Whom to ask for a role. Anyone who has the console's address can read it."""
    systems: dict[
        Annotated[str, like(r"[\w-]{1,32}", "use 1 to 32 letters, digits, - and _")], SystemSettings
    ] = Field({}, max_length=20)
    """Each is a program that gets its tokens by the client credentials grant."""
    domain: Host | None = None
    """A domain of your own, which is then the console's only address. It needs `certificate`."""
    certificate: Certificate | None = None
    """The ARN of the domain's certificate in ACM, in the stack's region."""
    hosted_zone: (
        Annotated[str, like(r"Z[A-Z0-9]{1,31}", "give the id of a hosted zone in Route 53")] | None
    ) = None
    """The id of the zone in Route 53 in which the stack makes the domain's record. Without it, point the
    name at the output `ConsoleDomainTarget`."""

    mfa: bool = True
    """With Cognito, whether each user needs an authenticator app."""
    session_hours: int = Field(12, ge=1, le=90 * 24)
    """With Cognito, the hours until a user must sign in again."""
    user_pool: PoolId | None = None
    """With Cognito, the id of a pool that a stack has left behind, to be used in place of a new one."""

    issuer: Issuer | None = None
    """Your own issuer, exactly as its tokens' `iss` has it. It needs `client_id` and `groups`."""
    client_id: Word | None = None
    """The id of the console's client at your issuer."""
    audience: Word | None = None
    """The access tokens' `aud`, by default the clients' ids. It is also sent as the parameter `audience`,
    which Auth0 needs."""
    scopes: list[Word] = ["openid", "profile", "email", "offline_access"]
    """What the console asks your issuer for. Entra ID needs a scope of the API's own added."""
    token_host: Host | None = None
    """The host of the token endpoint, if it is not the issuer's. The page may call no other."""
    name_claim: Word = "sub"
    """The claim that names a person in the audit log. It must be one that people cannot set for
    themselves. `email` counts only if the token's `email_verified` is true, and otherwise `sub` is used."""
    groups_claim: Word = "groups"
    """The claim that lists a person's groups. It may be a path, such as `realm_access.roles`."""
    groups: dict[Text, Roles] = {}
    """The roles of each of your issuer's groups, such as `analysts = ["viewer"]`."""

    @property
    def is_hosted(self) -> bool:
        return self.sign_in != "off"

    @property
    def for_api(self) -> SignIn:
        """For the stack's own pool, the issuer and the ids are names of the resources that will have them."""
        if self.sign_in == "cognito":
            return SignIn(
                issuer="https://cognito-idp.${AWS::Region}.${AWS::URLSuffix}/"
                + (self.user_pool or "${UserPool}"),
                client_id="${ConsoleClient}",
                scope="openid",
                token_host=names.cognito_host("${UserPoolDomain}", "${AWS::Region}"),
                contact=_plain(self.contact),
                # Whoever invites a person sets this, and nobody can change it.
                name_claim="username",
                groups_claim="cognito:groups",
                systems={
                    f"${{{logical_id('System', name)}}}": System(
                        name=name, roles=list(map(_plain, each.roles))
                    )
                    for name, each in self.systems.items()
                },
            )
        systems = {
            each.client_id: System(name=name, roles=each.roles, subject=each.subject)
            for name, each in self.systems.items()
        }
        given = self.model_dump(include=set(SignIn.model_fields))
        return SignIn.model_validate(given | {"scope": " ".join(self.scopes), "systems": systems})

    @property
    def variable(self) -> str:
        return self.for_api.model_dump_json(exclude_defaults=True)

    @property
    def variable_bytes(self) -> int:
        """At most what this and the console's address take of the function's variables, which are JSON."""
        return len(json.dumps(self.variable)) + len(self.domain or "") + 200 + 10 * len(self.systems)

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = set(self.model_fields_set)
        if given and "sign_in" not in given:
            if not self.issuer:
                raise WrongSettingError('set sign_in = "cognito", or give your own issuer')
            self.sign_in = "oidc"
        for place, fix in self._faults(given) if self.is_hosted else ():
            raise WrongSettingError(fix, *place)
        return self

    def _faults(self, given: set[str]) -> Iterator[Fault]:
        is_cognito = self.sign_in == "cognito"
        unused = f'this has no effect with sign_in = "{self.sign_in}". Remove it'
        for setting in sorted(given.intersection(ONLY_FOR["oidc" if is_cognito else "cognito"])):
            yield (setting,), unused
        if not is_cognito:
            yield from self._faults_of_issuer()
        if self.user_pool and "mfa" in given:
            yield ("mfa",), "the pool in user_pool keeps its own setting. Remove this, and set it in Cognito"
        for name, system in self.systems.items():
            if is_cognito and (system.client_id or system.subject):
                yield ("systems", name, "client_id" if system.client_id else "subject"), unused
        if bool(self.domain) != bool(self.certificate) or (self.hosted_zone and not self.domain):
            yield (), "give both domain and certificate, or neither, and hosted_zone only with them"
        if self.variable_bytes > limits.API_ROUTES_BYTES:
            fix = "Lambda's variables have no room for so many groups and systems"
            yield (), f"{fix}. List fewer, or have your issuer put roles in one claim"

    def _faults_of_issuer(self) -> Iterator[Fault]:
        for setting in ("issuer", "client_id"):
            if not getattr(self, setting):
                yield (setting,), "your own issuer needs this setting. Add it"
        if not self.groups:
            yield ("groups",), 'nobody would have a role. Add [console.groups], such as analysts = ["viewer"]'
        if "openid" not in self.scopes:
            yield ("scopes",), "signing in needs the scope openid. Add it"
        if self.name_claim in CHOSEN_CLAIMS:
            fix = "a person can choose this, and so pass for another in the audit log. Use sub, email or upn"
            yield ("name_claim",), fix
        clients = [self.client_id]
        for name, system in self.systems.items():
            if not system.client_id or system.client_id in clients:
                yield ("systems", name, "client_id"), "give the id of a client that only this system uses"
            clients.append(system.client_id)


def _plain(text: str) -> str:
    """As `Fn::Sub` must be given it, if it is to stay as it is."""
    return text.replace("${", "${!")
