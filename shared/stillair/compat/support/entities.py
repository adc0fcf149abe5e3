"""Airflow 2's lineage entities. A task may have them as inlets and outlets, and they start no run."""

from dataclasses import dataclass, field
from typing import Any

AUTO = "auto"


@dataclass
class File:
    template_fields = ("url",)

    url: str
    type_hint: str | None = None


@dataclass(kw_only=True)
class User:
    template_fields = ("email", "first_name", "last_name")

    email: str
    first_name: str | None = None
    last_name: str | None = None


@dataclass(kw_only=True)
class Tag:
    template_fields = ("tag_name",)

    tag_name: str


@dataclass(kw_only=True)
class Column:
    template_fields = ("name", "description", "data_type", "tags")

    name: str
    description: str | None = None
    data_type: str
    tags: list[Tag] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    template_fields = ("database", "cluster", "name", "tags", "description", "columns", "owners", "extra")

    database: str
    cluster: str
    name: str
    tags: list[Tag] = field(default_factory=list)
    description: str | None = None
    columns: list[Column] = field(default_factory=list)
    owners: list[User] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    type_hint: str | None = None
