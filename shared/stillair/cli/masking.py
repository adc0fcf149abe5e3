"""Keeping secrets that a task has returned out of the result of the command that ran it."""

from collections.abc import Callable, Iterable
from typing import Any

import click

_ANYWHERE, _IN_TABLES = f"{__name__}.anywhere", f"{__name__}.in_tables"


def hide_anywhere(secrets: Callable[[], Iterable[str]]) -> None:
    click.get_current_context().meta[_ANYWHERE] = secrets


def hidden_in_tables() -> set[str]:
    """Add to this set. A program that reads --json gets these values as the task returned them."""
    secrets: set[str] = click.get_current_context().meta.setdefault(_IN_TABLES, set())
    return secrets


def masked(value: Any, is_for_table: bool) -> Any:
    meta = context.meta if (context := click.get_current_context(silent=True)) else {}
    secrets = [*meta.get(_ANYWHERE, list)(), *(meta.get(_IN_TABLES, ()) if is_for_table else ())]
    if not secrets:
        return value
    from stillair.secrets.masking import Masker

    masker = meta.setdefault(f"{__name__}.masker.{is_for_table}", Masker())
    for secret in secrets:
        masker.add(secret)
    return masker.mask_json(value)
