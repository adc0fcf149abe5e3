"""The environment variables that send a process's AWS calls to the local stack, and nowhere else."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from stillair import names

REGION, DUMMY_KEY = names.LOCAL_REGION, names.LOCAL_KEY
# JSON: the variables that lead to the account of `--task-profile`. Only a stack sets it, never a user.
ACCOUNT_VARIABLE = "STILLAIR_TASK_ACCOUNT"
KEYS_URL, KEYS_TOKEN_FILE = "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"
# Nothing listens on the discard port, so a call that is sent there fails.
NOWHERE = "http://127.0.0.1:9"

# Each of these can give an SDK another identity or another address.
_WAYS_OUT = (
    "AWS_ACCOUNT_ID_ENDPOINT_MODE",
    "AWS_BEARER_TOKEN",
    "AWS_CONTAINER_",
    "AWS_CREDENTIAL_",
    "AWS_CSM_",
    "AWS_DEFAULT_PROFILE",
    "AWS_DEFAULTS_MODE",
    "AWS_EC2_METADATA_",
    "AWS_ENDPOINT_",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_PROFILE",
    "AWS_ROLE_",
    "AWS_SECURITY_TOKEN",
    "AWS_SESSION_TOKEN",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
    "AWS_WEB_IDENTITY_",
    ACCOUNT_VARIABLE,
    names.ENDPOINT_VARIABLE,
)
_ONLY_FOR_MOTO = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DISABLE_HOST_PREFIX_INJECTION")


def to_reach(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": DUMMY_KEY,
        "AWS_SECRET_ACCESS_KEY": DUMMY_KEY,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def confined(variables: Mapping[str, str], endpoint: str) -> dict[str, str]:
    """A user's variables, changed so that AWS's SDKs can reach only `endpoint`, and the zone is AWS's."""
    # Proxies stay, for the calls of task code that are real, but loopback goes round them.
    direct = variables.get("no_proxy") or variables.get("NO_PROXY", "")
    if direct != "*":
        direct = f"127.0.0.1,localhost,{direct}".rstrip(",")
    return {
        **{name: value for name, value in variables.items() if not name.startswith(_WAYS_OUT)},
        **to_reach(endpoint),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
        # Some operations would put a label in front of the endpoint's host.
        "AWS_DISABLE_HOST_PREFIX_INJECTION": "true",
        # As on Lambda and Fargate, so that `date.today()` is the same day there and here.
        "TZ": "UTC",
    }


def configured_endpoints(variables: Mapping[str, str]) -> set[str]:
    """The addresses that a user's variables and AWS's files give to clients that name none."""
    found = {value for name, value in variables.items() if name.startswith("AWS_ENDPOINT_URL")}
    for name, usual in (("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")):
        with suppress(OSError, ValueError):
            text = Path(os.path.expanduser(variables.get(name, f"~/.aws/{usual}"))).read_text()
            found.update(re.findall(r"(?m)^[ \t]*endpoint_url[ \t]*=[ \t]*(\S+)", text))
    return found


def turned_to_account(variables: Mapping[str, str], account: Mapping[str, str]) -> dict[str, str]:
    """Confined variables, changed so that AWS's SDKs reach the account, and Stillair still the stack."""
    dropped = (*_WAYS_OUT, *_ONLY_FOR_MOTO)
    return {
        **{name: value for name, value in variables.items() if not name.startswith(dropped)},
        names.ENDPOINT_VARIABLE: variables["AWS_ENDPOINT_URL"],
        "AWS_EC2_METADATA_DISABLED": "true",
        **account,
    }
