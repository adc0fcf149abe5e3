"""Encrypting a table's options and a trigger's cursors, with a key that readers of XComs cannot read.

The first task that needs the key makes it, as /PREFIX/xcom_key in Parameter Store. If it is deleted, the
tables that were pushed before cannot be pulled.
"""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from stillair.sdk.connections.secrets import installed, report
from stillair.secrets.masking import secrets_in

try:
    from cryptography.fernet import Fernet, InvalidToken
except ImportError as error:
    raise ImportError(
        "A table's options in an XCom, and what a watcher's trigger keeps between turns, are encrypted with "
        "cryptography. Add it to the queue's requirements."
    ) from error


def encrypted(options: Mapping[str, Any]) -> str:
    return _fernet().encrypt(json.dumps(dict(options)).encode()).decode()


def decrypted(token: str) -> dict[str, Any]:
    """Decrypting also proves that a task stored the options, which may name classes to import."""
    try:
        options: dict[str, Any] = json.loads(_fernet().decrypt(str(token)))
    except InvalidToken:
        raise TypeError(
            "An XCom holds a table whose options were not encrypted with this stack's key. "
            "Clear the task that pushed it."
        ) from None
    report(secrets_in(options, is_secret=False))
    return options


def _fernet() -> Fernet:
    key = installed.backend.xcom_key(_new_key()) if installed.backend else _key_of_this_process()
    report([key])
    return Fernet(key)


def _new_key() -> str:
    return Fernet.generate_key().decode()


_key_of_this_process = cache(_new_key)
