"""What loading one DAG file found. Every `file` is relative to the DAG folder, POSIX style."""

from typing import Literal

from pydantic import Field

from stillair.documents import Document, Instant
from stillair.engine.serialized import SerializedDag
from stillair.schedules import PlannedRun

# This sentence ends a warning that the DAG would give other results than where it was written.
NOT_PUBLISHED = "Until then, `stillair dags publish` refuses it."


class Problem(Document):
    file: str
    line: int | None = None
    message: str
    # On an error, None means that the whole file failed.
    dag_id: str | None = None
    # In a YAML or JSON file, the keys that lead to the problem. The message begins with them.
    field: str | None = None

    @property
    def blocks(self) -> bool:
        return self.message.endswith(NOT_PUBLISHED)

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.message}"


class LoadedDag(Document):
    serialized: SerializedDag = Field(alias="form")
    line: int | None = None
    # The first runs of a custom timetable, if the parse was asked for them.
    upcoming: list[PlannedRun] = []


# An "import" is one of Airflow's that is not provided. A "folder" is the repository's, and is not bundled.
NeedKind = Literal[
    "package",
    "folder",
    "import",
    "cannot_run",
    "template",
    "connection",
    "variable",
    "pool",
    "queue",
    "fargate",
]
# How a file's needs are found: as it loads, with stand-ins for missing values, or from its text alone.
Probe = Literal["load", "stand_in", "source"]
# The text of a stand-in. What is named after one is left out.
STAND_IN = "stillair-stand-in"


class Need(Document):
    """One use of something that a DAG file needs."""

    kind: NeedKind
    name: str
    detail: str | None = None
    # None where there was nothing to ask.
    is_missing: bool | None = None
    # The code has a default, or another way.
    is_optional: bool = False
    # A module that the DAG file imports, or None for the DAG file itself.
    file: str | None = None
    line: int | None = None
    dag_id: str | None = None
    task_id: str | None = None


class MigrationNeeds(Document):
    """What the migration report finds out about one file. Only a parse with a `Probe` gives this."""

    needs: list[Need] = []
    # The file failed after it asked for a variable or a connection that is missing.
    lacks_a_value: bool = False
    # By DAG id: the tasks that could give their worker up while they wait, and do not.
    holding_tasks: dict[str, list[str]] = {}


class Reads(Document):
    """What a file's load rests on. Its paths are relative to the folder that holds the DAG folder."""

    # The load may differ though nothing below has changed, for this reason. The lists are then not whole.
    doubt: str | None = None
    # It opened these paths, or asked whether they exist.
    paths: set[str] = set()
    listed: set[str] = set()
    # It looked for modules that have these as the last part of their names.
    modules: set[str] = set()
    # Paths outside the bundle, which must keep these stamps. See `worker/purity.py`.
    stamps: dict[str, int | None] = {}
    # It asked for today's date, which is another from this time on.
    until: Instant | None = None


class FileReport(Document):
    file: str
    dags: list[LoadedDag] = []
    errors: list[Problem] = []
    warnings: list[Problem] = []
    migration: MigrationNeeds | None = None
    # Which of the watched YAML and JSON files this file opened as it loaded.
    opened: list[str] = []
    # The file asked for a variable or a connection as it loaded, so its DAGs can change by themselves.
    reads_stack: bool = False
    # The seconds that a cluster policy gives the file. Only a report ahead of the real one has this.
    allowed_seconds: float | None = None
    # A digest of the variables and connections that the file was given.
    answers: str | None = None
    # Only a traced load gives this.
    reads: Reads | None = None
