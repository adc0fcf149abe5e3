"""The general-purpose functions of `airflow.utils`: for collections, text, imports and the host."""

import functools
import hashlib
import inspect
import json as json
import logging
import os
import pkgutil
import random
import re
import socket
import string
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowException
from stillair.secrets.masking import Masker, redacted

Item = TypeVar("Item")
ID_LEN = 250
md5 = partial(hashlib.md5, usedforsecurity=False)
get_hostname = socket.getfqdn


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def chunks(items: Sequence[Item], chunk_size: int) -> Iterator[Sequence[Item]]:
    if chunk_size < 1:
        raise ValueError(f"chunk_size is {chunk_size}. Give 1 or more.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    """Merges at every depth. Where both have a value, the second's wins."""
    shared = [key for key in dict2 if isinstance(dict1.get(key), dict) and isinstance(dict2[key], dict)]
    return dict1 | dict2 | {key: merge_dicts(dict1[key], dict2[key]) for key in shared}


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Removes None at any depth or, if the mode is "truthy", all that is false."""
    if mode not in ("strict", "truthy"):
        raise ValueError(f"The mode is {mode!r}. Give 'strict' or 'truthy'.")
    if not isinstance(val, dict | list):
        return val
    pruned = [
        (key, prune_dict(item, mode))
        for key, item in (val.items() if isinstance(val, dict) else enumerate(val))
    ]
    kept = {key: item for key, item in pruned if (item is not None if mode == "strict" else item)}
    return kept if isinstance(val, dict) else list(kept.values())


def to_boolean(astring: str | None) -> bool:
    return (astring or "").strip().lower() in ("true", "t", "yes", "y", "1")


def import_string(dotted_path: str) -> Any:
    try:
        return pkgutil.resolve_name(":".join(dotted_path.rsplit(".", 1)))
    except (AttributeError, ValueError) as error:
        raise ImportError(f"{dotted_path} cannot be imported: {error}") from None


def iter_namespace(ns: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def qualname(o: Any) -> str:
    named = o if inspect.isclass(o) or inspect.isfunction(o) else type(o)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def add_deprecated_classes(moved: dict[str, dict[str, str]], package: str, **unused: object) -> None:
    """How a provider keeps the names of its old modules. `moved` has each name's new path, by module."""
    for short_name, paths in moved.items():
        name = package if short_name == package else f"{package}.{short_name}"

        def fetch(attribute: str, paths: dict[str, str] = paths) -> Any:
            if attribute not in paths:
                raise AttributeError(attribute)
            return import_string(paths[attribute])

        vars(sys.modules.setdefault(name, ModuleType(name)))["__getattr__"] = fetch


def at_most_one(*args: object) -> bool:
    return sum(bool(each) and each is not NOTSET for each in args) <= 1


def is_container(obj: object) -> bool:
    return isinstance(obj, Iterable) and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def partition(pred: Callable[[Any], Any], iterable: Iterable[Any]) -> tuple[Iterable[Any], Iterable[Any]]:
    """Returns the items that fail the test, and those that pass it."""
    items = list(iterable)
    return (each for each in items if not pred(each)), filter(pred, items)


def reduce_in_chunks(
    fn: Callable[..., Any], iterable: Sequence[Any], initializer: Any, chunk_size: int = 0
) -> Any:
    return functools.reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def get_host_ip_address() -> str:
    return socket.gethostbyname(socket.getfqdn())


def mkdirs(path: str, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)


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
    """Hides, at every depth, what has a sensitive name or is known to be a secret."""
    masker = Masker()
    for secret in secrets.installed.reported:
        masker.add(secret)
    return masker.mask_json(redacted(value, name or ""))


def as_flattened_list(iterable: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for inner in iterable for item in inner]


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(random.SystemRandom().choices(choices, k=length))


def logger_at_level(name: str, level: int) -> logging.Logger:
    logger = logging.getLogger(name)
    logger.setLevel(level)
    return logger
