"""What the Amazon provider's secrets backends read, so that whoever loads a DAG file may be allowed it."""

import json
import re
from typing import NamedTuple

from stillair.deploy.settings import Stage
from stillair.folders.options import judge_stack

_AMAZONS = "airflow.providers.amazon.aws.secrets"
_SECRETS_MANAGER = f"{_AMAZONS}.secrets_manager.SecretsManagerBackend"
_PARAMETER_STORE = f"{_AMAZONS}.systems_manager.SystemsManagerParameterStoreBackend"
# With one of these it asks as someone else.
_OTHER_IDENTITIES = ("role_arn", "aws_access_key_id", "profile_name")


class Readable(NamedTuple):
    action: str
    # For Fn::Sub.
    arn: str


def readable_by_backends(stage: Stage) -> list[Readable]:
    """Nothing for an empty prefix, which would open every secret of the account."""
    found = []
    for path, arguments in judge_stack(stage.variables).options.secrets_backends:
        given = json.loads(arguments or "{}")
        if path not in (_SECRETS_MANAGER, _PARAMETER_STORE) or any(map(given.get, _OTHER_IDENTITIES)):
            continue
        region = given.get("region_name")
        region = region if re.fullmatch(r"[a-z0-9-]+", str(region or "")) else "${AWS::Region}"
        for kind in ("connections", "variables"):
            prefix = str(given.get(f"{kind}_prefix", f"airflow/{kind}") or "")
            if path == _SECRETS_MANAGER:
                separator = str(given.get("sep", "/"))
                action, start, folder = "secretsmanager:GetSecretValue", "secret:", prefix.rstrip(separator)
            else:
                action, start, folder, separator = "ssm:GetParameter", "parameter/", prefix.strip("/"), "/"
            if folder and re.fullmatch(r"[\w/+=.@-]+", folder + separator, re.ASCII):
                account = f"arn:${{AWS::Partition}}:{action.partition(':')[0]}:{region}:${{AWS::AccountId}}"
                found.append(Readable(action, f"{account}:{start}{folder}{separator}*"))
    return list(dict.fromkeys(found))
