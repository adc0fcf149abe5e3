"""The stated limits, and the checks that refuse what is past them. `docs/reference/limits.md` lists them."""

import json

from stillair.errors import LimitError

# Ids and partition keys go into DynamoDB keys, which hold 1,024 bytes.
ID_CHARACTERS = 250
ID_BYTES = 512
EXTRA_BYTES = 64 * 1024
CONF_BYTES = 64 * 1024
JSON_NESTING = 32
# These years are far enough from `datetime`'s own ends to add any zone, interval or window.
YEARS = range(1900, 3000)
XCOM_BYTES = 48 * 1024 * 1024
# One value of `asset_state_store` is kept in one item.
ASSET_STATE_BYTES = 64 * 1024
EVENT_BYTES = 128 * 1024
# This is S3's own limit, and so that of a watcher's pattern.
OBJECT_KEY_BYTES = 1_024
RECORDS_PER_NOTIFICATION = 100
WATCHERS_PER_DAG = 100
# A trigger's payload has room for ten of SQS's largest messages.
TRIGGER_PAYLOAD_BYTES = 24 * 1024 * 1024
EVENTS_PER_FILE = 100_000
LISTED_OBJECTS = 100_000
SETTINGS_BYTES = 32 * 1024
INPUT_BYTES = 50 * 1024 * 1024
EVENTS_PER_TASK = 10_000
REPLAYED_EVENTS = 10_000
TASKS_PER_DAG = 10_000
# The longest timeout that Lambda gives a function.
LAMBDA_SECONDS = 1_800
# Lambda gives a function CPU in proportion to its memory, and this many MB bring one.
MEMORY_OF_ONE_CPU = 1769
# The length of one result that is mapped over, and the number of instances of one mapped task.
MAP_LENGTH = 1_024
MAPPED_INSTANCES = 10_000
# Each instance's message names the results that its task is mapped over.
MAPPED_SOURCES = 500
CALENDAR_PARTITIONS = 10_000
# The rows of a calendar of product keys.
CALENDAR_SERIES = 100
# What one request to the API sends, refreshes, and lists as waiting or stale.
EVENTS_PER_REQUEST = 1_000
REFRESHED_PER_REQUEST = 300
PENDING_PARTITIONS = 1_000
# How far back `include_prior_dates` and the `prev_*_success` values look.
RUNS_SEARCHED = 10_000
DEAD_LETTERS = 1_000
BACKFILL_RUNS = 10_000
BACKFILL_ACTIVE_RUNS = 500
ASSETS_PER_SCHEDULE = 200
WINDOW_MEMBERS = 10_000
BUNDLE_BYTES = 50 * 1024 * 1024
BUNDLE_FILES = 20_000
# The size of a DAG file in YAML or JSON, and then its size with its aliases written out.
DEFINITION_BYTES = 1024 * 1024
DEFINITION_VALUES = 200_000
DEFINITION_CHARACTERS = 10_000_000
DAGS_PER_SENT_DEFINITION = 100
# Queue routes reach the API in its environment, which holds 4 KB. Each quote counts twice there.
API_ROUTES_BYTES = 3_300
# One secret holds a container's environment, as JSON.
CONTAINER_ENVIRONMENT_BYTES = 64 * 1024
# A task definition holds 64 KiB, and each variable takes up to 300 bytes of that besides its name.
CONTAINER_VARIABLES = 128
CONTAINER_SPEC_BYTES = 24 * 1024
PARSE_SECONDS = 30
MAPPER_SECONDS = 10
CALLBACK_SECONDS = 300
SLOTS = 100_000
DEADLINES = 10
# A message in the stack's own queues is old after this. A delay of up to 900 s may count towards its age.
OLD_MESSAGE_SECONDS = 1_200
AVERAGED_RUNS = 100
# SES takes this many addresses for one message.
EMAIL_ADDRESSES = 50
OUTPUT_BYTES_PER_TRY = 10 * 1024 * 1024
# Past this the task is taken to print without end, and is stopped.
RUNAWAY_OUTPUT_BYTES = 1024 * 1024 * 1024
ERROR_CHARACTERS = 2_000
# What is kept of one rendered field, and of all of a try's.
RENDERED_FIELD_CHARACTERS = 4_096
RENDERED_CHARACTERS = 12_288
REQUEST_BYTES = 1024 * 1024
# Lambda's own limit is 6 MiB.
REPLY_BYTES = 6_000_000
PAGE_ENTRIES = 100
# A reply's body is escaped again in Lambda's, which can double it.
LOG_PAGE_BYTES = 2_500_000
# The instances whose XComs one request fetches from S3.
OPENED_XCOMS = 200
PAGE_OFFSET = 100_000
LISTED_CHANGES = 2_000
LISTED_RUNS = 1_000
LISTED_VERSIONS = 1_000
LISTED_REJECTIONS = 1_000
# One request reads the task instances of this many runs, and opens no more once it has that many instances.
OPENED_RUNS = 200
LISTED_INSTANCES = 10_000
# This bounds only the list of requests for input that wait no longer.
LISTED_REQUESTS = 1_000
INPUT_REQUEST_BYTES = 256 * 1024
DOC_CHARACTERS = 20_000
# The different `doc_md`s of one DAG's tasks share this.
TASK_DOCS_CHARACTERS = 500_000
NOTE_CHARACTERS = 1_000
LISTED_EVENTS = 2_000
LISTED_BACKFILLS = 1_000
RUNS_SHOWN_PER_EVENT = 25
# One source keeps this many load errors.
LOAD_ERRORS = 1_000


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
