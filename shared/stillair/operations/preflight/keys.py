"""Whether the customer's KMS key can be used, by the stack and by the services that act for it."""

import json
from collections.abc import Iterator
from typing import Any

from stillair.operations.doctor.findings import Finding, ok, problem
from stillair.operations.preflight.account import Account
from stillair.operations.preflight.references import CORRECT_IT, if_found

ADD_IT = "Add the statement in Stillair's docs/how-to/secure.md#meet-your-accounts-rules to the key's policy."


def keys(account: Account) -> Iterator[Finding]:
    for arn in filter(None, [account.needs.key, *account.needs.former_keys]):
        yield _fault(account, arn) or ok(f"The key {arn} is enabled.")


def _fault(account: Account, arn: str) -> Finding | None:
    kms = account.client("kms")
    if (region := arn.split(":")[3]) != kms.meta.region_name:
        return problem(
            f"The key is in {region}, and the stack would be in {kms.meta.region_name}.", CORRECT_IT
        )
    if not (found := if_found(kms.describe_key, KeyId=arn)):
        return problem(f"There is no key {arn}.", CORRECT_IT)
    if (state := found["KeyMetadata"]["KeyState"]) != "Enabled":
        return problem(f"The key {arn} is {state}.", "In KMS, cancel any deletion and enable the key.")
    if found["KeyMetadata"].get("KeySpec", "SYMMETRIC_DEFAULT") != "SYMMETRIC_DEFAULT":
        return problem(f"The key {arn} is not a symmetric one for encryption.", "Give one that is.")
    return None


def policy(account: Account) -> Iterator[Finding]:
    """Only whom the policy names is read, and not its actions or conditions."""
    if not (arn := account.needs.key) or _fault(account, arn):
        return
    kms = account.client("kms")
    statements = json.loads(kms.get_key_policy(KeyId=arn, PolicyName="default")["Policy"])["Statement"]
    named = {name for each in _listed(statements) if each["Effect"] == "Allow" for name in _principals(each)}
    logs = f"logs.{kms.meta.region_name}.amazonaws.com"
    if named.isdisjoint(("*", logs, "logs.amazonaws.com")):
        yield problem(f"The key's policy does not name {logs}, so no log group could be made.", ADD_IT)
    elif named.isdisjoint(("*", "cloudwatch.amazonaws.com")):
        yield problem(
            "The key's policy does not name cloudwatch.amazonaws.com, so no alarm would be sent.", ADD_IT
        )
    else:
        yield ok("The key's policy names CloudWatch and CloudWatch Logs.")


def _principals(statement: dict[str, Any]) -> list[str]:
    given = statement.get("Principal", {})
    return [given] if isinstance(given, str) else [name for each in given.values() for name in _listed(each)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
