"""Warning of keys in `default_args` that look like a slip for an argument that every task has.

Other unused keys are usual: they are for operators that only other DAGs have, or for a team's own code.
"""

import linecache
import os
import re
import sys
from difflib import SequenceMatcher
from functools import cache
from typing import Any

from stillair.sdk.authoring.arguments import TASK_ARGUMENTS, warn_ignored
from stillair.sdk.authoring.baseoperator import BaseOperator
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.default_args import named_parameters, old_arguments_of
from stillair.sdk.yaml_builder.places import Place

_COMMON = sorted({*TASK_ARGUMENTS.defaults, *named_parameters(BaseOperator.__init__)} - {"self"})
# Providers' operators have these arguments, although they are close to common ones.
_OF_PROVIDERS = {"resource", "emails", "parameters", "queues"}
# `retires` is over this, and `max_retries` and `start_time` are under it.
_LIKENESS = 0.85


def warn_of_misspelt_defaults(dag: DAG) -> None:
    # The YAML builder has warned already, at the key's own line.
    if isinstance(dag.source_line, Place):
        return
    groups = {id(task.task_group): task.task_group for task in dag.tasks if task.task_group}
    keys = dict.fromkeys([*dag.default_args, *(key for each in groups.values() for key in each.default_args)])
    for key in keys:
        if (
            isinstance(key, str)
            and (meant := _meant_by(key))
            and not _is_taken(key, dag)
            and not _is_read(key, dag)
        ):
            message = f"No task takes {key!r} from default_args, so it has no effect. Did you mean {meant!r}?"
            warn_ignored(message, dag.dag_id, dag.source_line)


@cache
def _meant_by(key: str) -> str | None:
    if key in _COMMON or key in _OF_PROVIDERS or len(key) > 2 * max(map(len, _COMMON)):
        return None
    plain = key.strip().lower()
    meant = max(_COMMON, key=lambda name: _likeness(plain, name))
    # A whole word more, as in `execution_timeout_minutes`, is no slip.
    has_more_words = plain != meant and f"_{meant}_" in f"_{plain}_"
    return meant if _likeness(plain, meant) >= _LIKENESS and not has_more_words else None


def _likeness(key: str, name: str) -> float:
    """Two swapped letters count as a match, since they would weigh too much in a short name."""
    swaps = (name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1))
    return 1 if len(name) > 3 and key in swaps else SequenceMatcher(None, key, name).ratio()


def _is_taken(key: str, dag: DAG) -> bool:
    kinds: set[Any] = {getattr(task, "operator_class", type(task)) for task in dag.tasks}
    return any(
        key in old_arguments_of(kind) or any(key in named_parameters(base.__init__) for base in kind.__mro__)
        for kind in kinds
    )


def _is_read(key: str, dag: DAG) -> bool:
    """Whether the DAG's file, or a module of its folder that has been imported, looks the key up."""
    name = re.escape(key)
    lookup = re.compile(rf"""\[["']{name}["']\](?!\s*=[^=])|(get|pop)\(\s*["']{name}["']|args\.{name}\b""")
    root = os.path.join(dag.fileloc.removesuffix(dag.relative_fileloc or os.path.basename(dag.fileloc)), "")
    files = {str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())}
    own = {dag.fileloc, *(file for file in files if root and file.startswith(root))}
    return any(lookup.search("".join(linecache.getlines(file))) for file in own)
