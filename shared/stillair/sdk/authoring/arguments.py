"""The Airflow arguments and features that are not acted on, and what happens to a DAG that uses them.

To honour an argument, delete its row here and name it in its class's constructor.
"""

import difflib
import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stillair.errors import DefinitionError, IgnoredArgumentWarning


class ArgumentError(DefinitionError, TypeError):
    """A constructor is called wrongly. Teams' tests expect Airflow's TypeError."""


@dataclass(frozen=True)
class ArgumentTable:
    """Each group maps argument names to their defaults. All of them become attributes."""

    owner: str
    # These only describe their object, or are read from it later, as when the DAG is serialized.
    kept: dict[str, Any] = field(default_factory=dict)
    # These have no effect. A run's results are the same without them, so setting one is only a warning.
    ignored: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return self.kept | self.ignored

    def apply(self, target: object, given: Mapping[str, Any], dag_id: str | None = None) -> None:
        """Check the arguments that a constructor did not name, and set them on its object."""
        for name in given:
            if name not in self.defaults:
                raise ArgumentError(self.unknown(type(target), name))
        vars(target).update(self.defaults, **given)
        self.judge(target, dag_id)

    def judge(self, target: object, dag_id: str | None, line: int | None = None) -> None:
        """Warn of ignored arguments. It is done again once the file has run, which may assign them."""
        for name, default in self.ignored.items():
            if not _is_default(getattr(target, name), default):
                message = f"The {self.owner} argument {name!r} is not supported yet and has no effect."
                warn_ignored(message, dag_id, line)

    def unknown(self, kind: type[Any], name: str) -> str:
        bases: tuple[Any, ...] = kind.__mro__
        named = [key for base in bases for key in inspect.signature(base.__init__).parameters]
        close = difflib.get_close_matches(name, [*named, *self.defaults], n=1)
        fix = f"Did you mean {close[0]!r}?" if close else "Remove it."
        return f"The {self.owner} argument {name!r} is unknown. {fix}"


TASK_ARGUMENTS = ArgumentTable(
    "task",
    kept={
        "owner": "airflow",
        "doc": None,
        "doc_md": None,
        "doc_json": None,
        "doc_yaml": None,
        "doc_rst": None,
        "task_display_name": None,
        "map_index_template": None,
        "allow_nested_operators": True,
        "email": None,
        "email_on_retry": True,
        "email_on_failure": True,
    },
    ignored={
        "sla": None,
        "resources": None,
        "run_as_user": None,
        "executor": None,
        "executor_config": None,
    },
)

DAG_ARGUMENTS = ArgumentTable(
    "DAG",
    kept={
        "doc_md": None,
        "dag_display_name": None,
        "owner_links": None,
        "deadline": None,
        "default_view": None,
        "orientation": None,
        "full_filepath": None,
    },
    ignored={
        "sla_miss_callback": None,
        "access_control": None,
        "disable_bundle_versioning": False,
        "rerun_with_latest_version": None,
    },
)

GROUP_ARGUMENTS = ArgumentTable(
    "task group", kept={"tooltip": "", "doc_md": None, "ui_color": "CornflowerBlue", "ui_fgcolor": "#000"}
)

ASSET_ARGUMENTS = ArgumentTable("asset", ignored={"access_control": None})


def _is_default(value: object, default: object) -> bool:
    return value is None or value == default or (not default and not value)


def warn_ignored(message: str, dag_id: str | None, line: int | None = None) -> None:
    warning = IgnoredArgumentWarning(message)
    # The loader reads these. With no line, it reports the one that is running.
    vars(warning).update(dag_id=dag_id, line=line)
    warnings.warn(warning, stacklevel=2)
