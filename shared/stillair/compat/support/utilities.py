"""Small functions and constants that providers take from Airflow's core."""

import hashlib
import json as json
import logging
import os
import random
import re
import socket
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowException
from stillair.sdk.execution.calls import keywords_for
from stillair.secrets.masking import Masker, redacted

ID_LEN = 250
DEFAULT_FORMAT_PREFIX, ENV_VAR_FORMAT_PREFIX = "airflow.ctx.", "AIRFLOW_CTX_"
_IN_ENVIRONMENT = "dag_id task_id logical_date try_number dag_run_id dag_owner dag_email team_name"
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name.upper(),
    }
    for name in _IN_ENVIRONMENT.split()
}

md5 = partial(hashlib.md5, usedforsecurity=False)
get_hostname = socket.getfqdn


def convert_camel_to_snake(camel_str: str) -> str:
    """A run of capitals starts one word, as in Airflow: tableID gives table_id."""
    return (camel_str[:1] + re.sub("[A-Z]+", r"_\g<0>", camel_str[1:])).lower()


def validate_key(k: str, max_length: int = ID_LEN) -> None:
    if not isinstance(k, str):
        raise TypeError(f"The name {k!r} is not text.")
    if len(k) > max_length or not re.fullmatch(r"[\w.-]+", k):
        raise AirflowException(
            f"The name {k!r} is not usable. Give up to {max_length} letters, digits, dashes, dots and "
            "underscores."
        )


def is_valid_dotpath(path: object) -> bool:
    return isinstance(path, str) and path.isascii() and all(part.isidentifier() for part in path.split("."))


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in new_env_variables}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def redact(value: Any, name: str | None = None, max_depth: int | None = None) -> Any:
    """Without what has a sensitive name, or is known to be a secret. It looks at every depth."""
    masker = Masker()
    for secret in secrets.installed.reported:
        masker.add(secret)
    return masker.mask_json(redacted(value, name or ""))


@dataclass
class KeywordParameters:
    kwargs: Mapping[str, Any]

    @classmethod
    def determine(
        cls, func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "KeywordParameters":
        return cls(keywords_for(func, args, {}, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self.kwargs


def as_flattened_list(iterable: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for inner in iterable for item in inner]


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(random.choices(choices, k=length))


def logger_at_level(name: str, level: int) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.setLevel(level)
    return logger
