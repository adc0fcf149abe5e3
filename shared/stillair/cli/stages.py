"""Choosing the project's environment (its `Stage`), and so the stack, that a command is about."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stillair.deploy.stock import SETTINGS_FILE, find_settings
from stillair.errors import NotFoundError, StillairError

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage
    from stillair.operations.publishing.checking import Checked
    from stillair.operations.publishing.layout import Layout


def find_stages(near: Path | None) -> "dict[str, Stage]":
    """Read the environments of the project that holds this path or else the working directory, if any."""
    path = find_settings(*filter(None, [near, Path.cwd()]))
    if path is None:
        return {}
    # Imported late, so that a command outside any project does not wait for pydantic.
    from stillair.deploy.reading import read_settings, saved_region

    stages = read_settings(path).stages
    return {
        name: replace(stage, region=stage.region or saved_region(path.parent, stages, name))
        for name, stage in stages.items()
    }


def choose_stack(stack: str | None, env: str | None, near: Path | None) -> tuple[str, str | None]:
    """Return the stack's name, and its region if the project gives one."""
    if stack is not None and env is not None:
        raise StillairError("Give --stack or --env, not both.")
    if stack == "":
        raise StillairError("--stack is empty. Give a stack's name.")
    stack = stack or (os.environ.get("STILLAIR_STACK") if env is None else None)
    if stack:
        # Wrong settings must not keep an operator from a stack that they have named.
        with suppress(StillairError):
            if named := stage_of(find_stages(near), stack):
                return stack, named.region
        return stack, None
    stage = choose_stage(find_stages(near), os.environ.get("STILLAIR_ENV") if env is None else env)
    return (stage.stack, stage.region) if stage else ("stillair", None)


def choose_stage(stages: "dict[str, Stage]", name: str | None) -> "Stage | None":
    if name is None:
        return next(iter(stages.values()), None)
    if name not in stages:
        known = (
            f"Use one of: {', '.join(stages)}." if stages else f"There is no {SETTINGS_FILE} here or above."
        )
        raise NotFoundError(f"There is no environment {name!r}. {known}")
    return stages[name]


def usual_stage(stages: "dict[str, Stage]", name: str | None) -> "Stage | None":
    """Choose for a command that works on files. Outside a project $STILLAIR_ENV means nothing."""
    return choose_stage(stages, name or (os.environ.get("STILLAIR_ENV") if stages else None) or None)


def stage_of(stages: "dict[str, Stage]", stack: str) -> "Stage | None":
    return next((stage for stage in stages.values() if stage.stack == stack), None)


def reparse_options(stage: "Stage | None") -> dict[str, Any]:
    """Return the options of a publication that say when the stack parses its files again."""
    chosen = stage.dags.model_dump(include={"reparse_minutes", "reparse_files"}) if stage else {}
    return chosen | {"reparses_readers": True}


def load_dags(path: Path, layout: "Layout", env: str | None) -> "Checked":
    """Load DAG files with an environment's variables, and with no stack."""
    from stillair.deploy.layouts import on_stage
    from stillair.operations.publishing.checking import check
    from stillair.runtime import Runtime

    return check(
        Runtime(), path, has_stack=False, layout=on_stage(layout, usual_stage(find_stages(path), env))
    )
