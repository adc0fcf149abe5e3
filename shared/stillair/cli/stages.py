"""Which of a project's environments a command is about."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stillair.deploy.stock import SETTINGS_FILE, find_settings
from stillair.errors import NotFoundError, StillairError

if TYPE_CHECKING:
    from stillair.deploy.settings import Stage


def find_stages(near: Path | None) -> "dict[str, Stage]":
    """Of the project that holds this path or, failing that, the working directory. Empty if there is none."""
    path = find_settings(*filter(None, [near, Path.cwd()]))
    if path is None:
        return {}
    # Only now, so that a command outside any project does not wait for pydantic.
    from stillair.deploy.reading import read_settings, saved_region

    stages = read_settings(path).stages
    return {
        name: replace(stage, region=stage.region or saved_region(path.parent, stages, name))
        for name, stage in stages.items()
    }


def choose_stack(stack: str | None, env: str | None, near: Path | None) -> tuple[str, str | None]:
    """Its name, and its region if the project gives one."""
    if stack is not None and env is not None:
        raise StillairError("Give --stack or --env, not both.")
    if stack == "":
        raise StillairError("--stack is empty. Give a stack's name.")
    stack = stack or (os.environ.get("STILLAIR_STACK") if env is None else None)
    if stack:
        # Wrong settings must not keep an operator from a stack that they have named.
        with suppress(StillairError):
            return stack, next(
                (each.region for each in find_stages(near).values() if each.stack == stack), None
            )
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


def stage_of(stages: "dict[str, Stage]", stack: str) -> "Stage | None":
    return next((stage for stage in stages.values() if stage.stack == stack), None)


def reparsing(stage: "Stage | None") -> dict[str, Any]:
    """For a publication's options."""
    chosen = stage.dags.model_dump(include={"reparse_minutes", "reparse_files"}) if stage else {}
    return chosen | {"reparses_readers": True}
