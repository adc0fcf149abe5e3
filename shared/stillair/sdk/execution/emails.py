"""A task's `email`, `email_on_failure` and `email_on_retry`."""

import re
from typing import TYPE_CHECKING

from stillair import limits, names
from stillair.engine.serialized import TaskEmail
from stillair.sdk.authoring.arguments import warn_ignored
from stillair.sdk.authoring.values import as_list

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator


def email_of(task: "BaseOperator") -> TaskEmail | None:
    settings = vars(task)
    on = [kind for kind in ("failure", "retry") if settings[f"email_on_{kind}"]]
    parts = (part.strip() for each in as_list(settings["email"]) for part in re.split("[,;]", str(each)))
    addresses: set[str] = set()
    for part in filter(None, parts if on else ()):
        address = part.removesuffix(">").rpartition("<")[2]
        if re.fullmatch(names.EMAIL_PATTERN, address, re.ASCII) and len(addresses) < limits.EMAIL_ADDRESSES:
            addresses.add(address)
        else:
            warn_ignored(
                f"Nothing is sent to the email {limits.shorten(part, 80)!r}. Give up to "
                f"{limits.EMAIL_ADDRESSES} addresses such as ops@example.com.",
                task.dag_id,
                task.source_line,
            )
    return TaskEmail(to=sorted(addresses), on=on) if addresses else None
