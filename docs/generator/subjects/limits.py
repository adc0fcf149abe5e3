"""The limits in `limits.py`, and those that other modules keep for themselves."""

from datetime import timedelta
from pkgutil import resolve_name

from docs.generator.markdown import paragraphs, prose, table
from docs.generator.source import Described, by_section, described
from stillair import limits

NOT_LIMITS = "Not limits"
# Each has its section, and the constant under `stillair` from which its number is read.
ELSEWHERE = {
    "Names and values": {
        "secrets.backends:VALUE_BYTES": "A variable or a connection that Stillair writes.",
        "sdk.authoring.values:LONGEST_DURATION": "A delay or a timeout. A longer one counts as this.",
    },
    "DAGs and their files": {"worker.supervisor:LOAD_SECONDS": "Loading one DAG file in a worker."},
    "Events and partitions": {
        "partitions.placement:DEFAULT_MAX_DOWNSTREAM_KEYS": "The downstream keys of one event, unless its "
        "mapper sets `max_downstream_keys`.",
        "schedules.partitioned:MAX_RUN_OFFSET": "The `run_offset` of a partition cron, either way.",
        "operations.partitions.details:MOST_RUNS": "The newest runs that `partitions show` lists.",
        "operations.partitions.events:MOST_EVENTS": "The newest events that it lists for a DAG's key.",
        "operations.partitions.events:MOST_EMITTED_EVENTS": "The same for an asset's key.",
        "operations.partitions.details:MOST_DESCENDANTS": "The nearest descendants that it lists.",
    },
    "Runs and tries": {
        "worker.jobs:OVERRUN_SECONDS": "`on_kill` and callbacks after `execution_timeout`, until SIGTERM.",
        "worker.host:GRACE_SECONDS": "The time from any SIGTERM to SIGKILL.",
        "worker.supervisor:EXIT_SECONDS": "A try's `atexit` handlers. Its result stands either way.",
        "rules.runs.callbacks:CALLBACKS_AT_ONCE": "The callbacks of one run that are called at a time.",
    },
    "The stack": {
        "deploy.monitoring_settings:MONITORING_BYTES": "One environment's alerts and deadlines, as JSON.",
        "operations.why.tracer:FOLLOWED": "The other runs and partitions that one answer of `why` follows.",
        "scheduler.retention:ITEMS_PER_SWEEP": "The runs, and the events, that expire in an hour.",
        "cli.commands.cutover:MOST_RUNS": "The runs of each DAG that a cutover imports.",
        "operations.cutover.server:PATIENCE_SECONDS": "The time for one of Airflow's replies in a cutover.",
        "operations.cutover.server:REPLY_BYTES": "The size of such a reply.",
        "operations.costs.sampling:RUNS_LISTED": "The runs of a DAG that its trends and costs count.",
        "operations.costs.sampling:RUNS_READ": "Those of them whose tasks are read, as a sample.",
        "operations.costs.sampling:TASKS_READ": "The tasks in that sample.",
        "operations.costs.sampling:MAPPED_READ": "The mapped instances in that sample.",
    },
}
SIZES = {"GB": 2**30, "MB": 2**20, "KB": 2**10}
UNITS = {"BYTES": " bytes", "SECONDS": " s", "CHARACTERS": " characters"}


def amount(name: str, value: int | range | timedelta) -> str:
    """The unit comes from the constant's name."""
    if isinstance(value, range):
        return f"{value[0]} to {value[-1]}"
    if isinstance(value, timedelta):
        return f"{value.days // 365} years"
    for unit, size in SIZES.items() if "BYTES" in name else ():
        if value % size == 0:
            return f"{value // size} {unit}"
    return f"{value:,}" + next((unit for word, unit in UNITS.items() if word in name.split("_")), "")


def stated() -> dict[str, list[Described]]:
    sections = by_section(described(limits))
    del sections[NOT_LIMITS]
    return sections


def _section(title: str, entries: list[Described]) -> str:
    texts = {f"limits:{each.name}": each.text for each in entries} | ELSEWHERE.get(title, {})
    rows = [
        (prose(text), amount(path.partition(":")[2], resolve_name(f"stillair.{path}")))
        for path, text in texts.items()
    ]
    return paragraphs(f"### {title}", table(("What", "Limit"), rows))


BLOCKS = {"limits": lambda: paragraphs(*(_section(*each) for each in stated().items()))}
