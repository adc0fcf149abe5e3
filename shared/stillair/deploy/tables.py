"""The base of every table of `stillair.toml`, and `[dags]`, which says how the DAG folder is read."""

import json
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from stillair.folders.options import STACK_VARIABLE, in_sections

ARN = r"arn:aws[a-z-]*"

# The way from a table to one of its settings, and then what is wrong with that setting and how to mend it.
Fault = tuple[tuple[str | int, ...], str]


class WrongSettingError(ValueError):
    """`place` leads from the table that is being checked to the setting."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


def like(pattern: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(fix)
        return value

    return AfterValidator(check)


File = Annotated[
    str, like(r"(?!.*\.\.)\w[\w./-]*", "give a path inside the project, of letters, digits and _ . / -")
]
Text = Annotated[
    str,
    like(
        r"(?!.*\{\{resolve:)[^\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]*",
        "give one line of plain text. Keep secrets in connections or variables",
    ),
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


# Airflow's options are all text, and people write `parallelism = 16` and `catchup_by_default = false`.
Option = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)
]


def _by_section(config: object) -> object:
    """MWAA's options are copied with their names in quotes, which TOML does not split at the dot."""
    if not isinstance(config, dict):
        return config
    flat = {name: value for name, value in config.items() if "." in name and not isinstance(value, dict)}
    sections = {name: value for name, value in config.items() if name not in flat}
    for name, value in flat.items():
        section, _, option = name.rpartition(".")
        options = sections.get(section, {})
        if not isinstance(options, dict) or option in options:
            raise ValueError(f"{name} is given twice. Keep one")
        sections[section] = options | {option: value}
    return sections


class DagSettings(Table):
    written_for: Literal[2, 3] | None = None
    """The Airflow whose meaning a cron string and a missing `catchup` have, by default 3."""
    pods_on_fargate: bool = False
    """Whether each `KubernetesPodOperator` runs as a Fargate task."""
    plugins: File | None = None
    """The plugins folder, by default the one called `plugins` beside the DAG folder."""
    beside: list[File] = []
    """Further folders or files that the DAGs import or read."""
    reparse_minutes: int | None = Field(None, ge=1, le=7 * 24 * 60)
    """With this, the stack loads its published files again this often."""
    reparse_files: list[str] = Field([], max_length=50)
    """Patterns for the only files that `reparse_minutes` applies to."""
    config: Annotated[dict[str, dict[str, Option]], BeforeValidator(_by_section)] = {}
    """Airflow's options, as `SECTION.OPTION`, and your own for `conf.get`. They are stored with the DAGs,
    so keep secrets out."""

    @property
    def for_workers(self) -> dict[str, str]:
        """The variable by which a document that is sent to the API gets the options, if any bear on it."""
        given = in_sections(self.config, "", "")
        known = {each.written: each.text for each in given if each.bears_on_results}
        return {STACK_VARIABLE: json.dumps(known, separators=(",", ":"))} if known else {}
