"""The stated limits, and the checks that refuse what is past them. `make docs` lists them."""

import json

from stillair.errors import LimitError

# --- Names and values
# Ids and partition keys go into DynamoDB keys, which hold 1,024 bytes.
ID_CHARACTERS = 250
"""A DAG id, task id, event id or partition key."""
ID_BYTES = 512
"""The same, as UTF-8."""
CONF_BYTES = 64 * 1024
"""A run's `conf`, a param's default or schema, or the params of a person's answer, as JSON."""
XCOM_BYTES = 48 * 1024 * 1024
"""One XCom, as JSON. A task's XComs go to S3 once they pass 4 KB together."""
JSON_NESTING = 32
"""The levels of nesting in an `extra`, a `conf`, an XCom, a request or a DAG file in YAML."""
# One value of `asset_state_store` is kept in one item.
ASSET_STATE_BYTES = 64 * 1024
"""One value of `asset_state_store`, as JSON."""
INPUT_REQUEST_BYTES = 256 * 1024
"""A task's request for a person's input."""
NOTE_CHARACTERS = 1_000
"""A run's note."""
# These years are far enough from `datetime`'s own ends to add any zone, interval or window.
YEARS = range(1900, 3000)
"""The years of a calendar, and of a time that is given to the API."""
INPUT_BYTES = 50 * 1024 * 1024
"""A file of events, variables or connections, or the input of `stillair run`."""

# --- DAGs and their files
TASKS_PER_DAG = 10_000
"""The tasks of one DAG."""
MAP_LENGTH = 1_024
"""The items of a result that is mapped over, unless `core.max_map_length` is set."""
MAPPED_INSTANCES = 10_000
"""The instances of one mapped task, and the most that `core.max_map_length` can be."""
# Each instance's message names the results that its task is mapped over.
MAPPED_SOURCES = 500
"""The tasks whose results one task is mapped over."""
DEADLINES = 10
"""A DAG's own deadlines."""
AVERAGED_RUNS = 100
"""The `max_runs` of a deadline by `AVERAGE_RUNTIME`."""
DOC_CHARACTERS = 20_000
"""What is stored of a DAG's or a task's `doc_md`."""
TASK_DOCS_CHARACTERS = 500_000
"""The different `doc_md`s of one DAG's tasks together. Past this the longest are cut."""
BUNDLE_BYTES = 50 * 1024 * 1024
"""A DAG folder."""
BUNDLE_FILES = 20_000
"""The files in a DAG folder."""
PARSE_SECONDS = 30
"""Loading one DAG file as it is published. The option `core.dagbag_import_timeout`, or before it a cluster
policy's `get_dagbag_import_timeout`, can set another, of up to 120 s, or 45 s when the stack loads it."""
LOAD_ERRORS = 1_000
"""The load errors that one source keeps."""
DEFINITION_BYTES = 1024 * 1024
"""A DAG file in YAML or JSON."""
DEFINITION_VALUES = 200_000
"""Its keys and values, with its aliases written out."""
DEFINITION_CHARACTERS = 10_000_000
"""Its text, with its aliases written out."""
DAGS_PER_SENT_DEFINITION = 100
"""The DAGs in one such file that is sent to the API."""

# --- Events and partitions
EVENT_BYTES = 128 * 1024
"""An event's body."""
EXTRA_BYTES = 64 * 1024
"""An event's `extra`, as JSON."""
EVENTS_PER_TASK = 10_000
"""The events that one task emits."""
EVENTS_PER_FILE = 100_000
"""The events in one file."""
REPLAYED_EVENTS = 10_000
"""The events in one replay."""
ASSETS_PER_SCHEDULE = 200
"""The assets in one schedule."""
WINDOW_MEMBERS = 10_000
"""The members of a window."""
MAPPER_SECONDS = 10
"""One call of your own mapper, for up to 50 events, or of your own timetable. Each is tried three times,
and a timetable again after 4 minutes."""
WATCHERS_PER_DAG = 100
"""The asset watchers in one DAG."""
# This is S3's own limit, and so that of a watcher's pattern.
OBJECT_KEY_BYTES = 1_024
"""An S3 watcher's pattern."""
RECORDS_PER_NOTIFICATION = 100
"""The records in one notification from S3."""
LISTED_OBJECTS = 100_000
"""The objects that `events send-objects` lists."""
# A trigger's payload has room for ten of SQS's largest messages.
TRIGGER_PAYLOAD_BYTES = 24 * 1024 * 1024
"""The payload of a watcher's trigger's event."""
CALENDAR_PARTITIONS = 10_000
"""The partitions in one calendar. A list of keys is cut there."""
CALENDAR_SERIES = 100
"""The rows of a calendar of product keys."""

# --- Runs and tries
# The longest timeout that Lambda gives a function.
LAMBDA_SECONDS = 1_800
"""A try on Lambda, from when a worker sets out to claim it, with 15 s to report. A sensor is rescheduled
instead of failing. Lambda has allowed this since November 2026, by AWS's SDK release notes, API reference
and CloudFormation schema."""
CALLBACK_SECONDS = 300
"""A callback that runs outside its task."""
OUTPUT_BYTES_PER_TRY = 10 * 1024 * 1024
"""The log of one try. Past this it keeps the first 9 MB and the last 1 MB. A line counts 30 bytes more
than its text, and a record 300."""
RUNAWAY_OUTPUT_BYTES = 1024 * 1024 * 1024
"""The output at which a try is taken to print without end, and fails."""
ERROR_CHARACTERS = 2_000
"""What is stored of a try's error."""
RENDERED_FIELD_CHARACTERS = 4_096
"""What is shown of one rendered field. The task gets it whole."""
RENDERED_CHARACTERS = 12_288
"""What is shown of all of a try's rendered fields."""
RUNS_SEARCHED = 10_000
"""The runs in which `include_prior_dates` and the `prev_*_success` values look. If there are more, and
none of those has the value, the task fails."""
BACKFILL_RUNS = 10_000
"""The runs in one backfill."""
BACKFILL_ACTIVE_RUNS = 500
"""Those of them that are active at once."""
SLOTS = 100_000
"""The slots of a pool, or of `parallelism`."""

# --- Containers
# A task definition holds 64 KiB, and each variable takes up to 300 bytes of that besides its name.
CONTAINER_VARIABLES = 128
"""A container task's environment variables."""
# One secret holds a container's environment, as JSON.
CONTAINER_ENVIRONMENT_BYTES = 64 * 1024
"""Those variables, as JSON."""
CONTAINER_SPEC_BYTES = 24 * 1024
"""A container task's command, labels and variables' names."""

# --- The stack
SETTINGS_BYTES = 32 * 1024
"""The file `stillair.toml`."""
# Queue routes reach the API in its environment, which holds 4 KB. Each quote counts twice there.
API_ROUTES_BYTES = 3_300
"""The groups and systems of `[console]`, together with `[[routes]]`. That is about 50 groups that are
named by UUIDs."""
# SES takes this many addresses for one message.
EMAIL_ADDRESSES = 50
"""The addresses of one email."""
DEAD_LETTERS = 1_000
"""The dead letters that one command takes."""

# --- The API
REQUEST_BYTES = 1024 * 1024
"""A request's body."""
# Lambda's own limit is 6 MiB.
REPLY_BYTES = 6_000_000
"""A reply."""
PAGE_ENTRIES = 100
"""The entries in one page of a list."""
PAGE_OFFSET = 100_000
"""A list's `offset`."""
# A reply's body is escaped again in Lambda's, which can double it.
LOG_PAGE_BYTES = 2_500_000
"""One page of a log."""
LISTED_RUNS = 1_000
"""The latest runs that a list looks at."""
OPENED_RUNS = 200
"""The runs whose task instances one request lists, clears or marks."""
LISTED_INSTANCES = 10_000
"""The task instances of those runs."""
OPENED_XCOMS = 200
"""The task instances with XComs in S3 that one request lists."""
LISTED_VERSIONS = 1_000
"""The latest versions of a DAG that are listed."""
LISTED_BACKFILLS = 1_000
"""The latest backfills that are listed."""
LISTED_EVENTS = 2_000
"""The latest asset events that a list looks at."""
RUNS_SHOWN_PER_EVENT = 25
"""The runs that are shown for one event."""
LISTED_REJECTIONS = 1_000
"""The latest rejected events that are listed."""
LISTED_REQUESTS = 1_000
"""The latest requests for input that are listed, of those that wait no longer."""
LISTED_CHANGES = 2_000
"""The latest changes that `eventLogs` and `stillair audit-log` look at."""
EVENTS_PER_REQUEST = 1_000
"""The events that one request sends."""
REFRESHED_PER_REQUEST = 300
"""The partitions that one request refreshes."""
PENDING_PARTITIONS = 1_000
"""The partitions that are listed as waiting or stale."""

# --- Not limits
# Lambda gives a function CPU in proportion to its memory, and this many MB bring one.
MEMORY_OF_ONE_CPU = 1769
# A message in the stack's own queues is old after this. A delay of up to 900 s may count towards its age.
OLD_MESSAGE_SECONDS = 1_200


def check_id(what: str, value: str) -> None:
    """Refuse an id, name or partition key that is empty, too long or not text."""
    if not value:
        raise LimitError(f"The {what} is empty. Give it at least one character.")
    if len(value) > ID_CHARACTERS or _utf8_size(what, value) > ID_BYTES:
        raise LimitError(
            f"The {what} that starts {value[:40]!r} is too long. "
            f"Keep it within {ID_CHARACTERS} characters and {ID_BYTES} bytes."
        )


def check_json(what: str, value: object, max_bytes: int) -> None:
    """Refuse a JSON value that is too deep or too large."""
    level = [value]
    for _ in range(JSON_NESTING + 1):
        level = [child for parent in level for child in _children(parent)]
    if level:
        raise too_deep(what)
    size = _utf8_size(what, json.dumps(value, separators=(",", ":"), ensure_ascii=False))
    if size > max_bytes:
        raise LimitError(
            f"The {what} is {size:,} bytes of JSON; the limit is {max_bytes:,}. "
            "Put the data in S3 and pass its address."
        )


def too_deep(what: str) -> LimitError:
    return LimitError(f"The {what} is nested more than {JSON_NESTING} levels deep. Flatten it.")


def shorten(text: str, characters: int = ERROR_CHARACTERS) -> str:
    """Text that is safe to store: bounded, and free of the lone surrogates that UTF-8 cannot hold."""
    kept = text if len(text) <= characters else text[: characters - 1] + "…"
    return kept.encode(errors="backslashreplace").decode()


def _utf8_size(what: str, text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError as error:
        raise LimitError(f"The {what} holds half of a surrogate pair. Use valid Unicode text.") from error


def _children(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else []
