"""Kerberos tickets, as the Spark and Hive providers ask for them."""

import re
import subprocess
from collections.abc import Sequence

from stillair.compat.support.helpers import get_hostname
from stillair.sdk.configuration import conf
from stillair.sdk.exceptions import AirflowException


def get_kerberos_principal(principal: str | None) -> str:
    return principal or conf.get("kerberos", "principal").replace("_HOST", get_hostname())


def get_components(principal: str | None) -> list[str] | None:
    """Returns the principal's service, host and realm."""
    return re.split("[/@]", principal) if principal else None


def replace_hostname_pattern(components: Sequence[str], host: str | None = None) -> str:
    service, _, realm = components
    return f"{service}/{(get_hostname() if host in (None, '', '0.0.0.0') else str(host)).lower()}@{realm}"


def renew_from_kt(principal: str | None, keytab: str, exit_on_fail: bool = True) -> int:
    """Gets a new ticket with kinit, and gives its exit code."""
    kinit, cache = conf.get("kerberos", "kinit_path"), conf.get("kerberos", "ccache")
    code = subprocess.call([kinit, "-k", "-t", keytab, "-c", cache, "--", get_kerberos_principal(principal)])
    if code and exit_on_fail:
        raise AirflowException(f"kinit could not get a ticket from {keytab}, and exited with code {code}.")
    return code
