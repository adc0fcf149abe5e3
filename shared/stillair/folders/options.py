"""Airflow's options: those that are honoured, and what the others do. `make docs` lists them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import pendulum
from pydantic import AfterValidator, Field, ValidationError

from stillair import limits, names
from stillair.documents import Document
from stillair.engine.watchers import USUAL_INTERVAL_SECONDS
from stillair.errors import StillairError
from stillair.folders.reports import Problem

# This variable tells workers the options under `[dags.config]`, for documents that are sent to the API.
STACK_VARIABLE = "STILLAIR_DAG_OPTIONS"
SETTINGS_FILE = "stillair.toml"
VARIABLES_PLACE = "in the environment's variables"
CONFIG_PLACE = "under [dags.config]"


def _zone_name(name: str) -> str:
    with suppress(ValueError, LookupError, OSError):
        return pendulum.timezone(name).name
    raise ValueError(name)


def _json_object(text: str | None) -> str | None:
    if text and not isinstance(json.loads(text), dict):
        raise ValueError(text)
    return None if text == "{}" else text


_NO_XCOM_BACKEND = (
    "airflow.models.xcom.BaseXCom",
    "airflow.sdk.bases.xcom.BaseXCom",
    "airflow.sdk.execution_time.xcom.BaseXCom",
)
_Zone = Annotated[
    str | None,
    AfterValidator(lambda name: name and _zone_name(name)),
    Field(description="a zone such as Europe/Paris"),
]
_Class = Annotated[
    str | None,
    Field(pattern=r"^\w+(\.\w+)+$", description="a class's dotted path, such as company.backends.Vault"),
    AfterValidator(lambda path: None if path in _NO_XCOM_BACKEND else path),
]
_Keywords = Annotated[str | None, AfterValidator(_json_object), Field(description="a JSON object")]
_Flag = Annotated[bool | None, Field(description="True or False")]
_Count = Annotated[int | None, Field(ge=0, description="a whole number of 0 or more")]
_Limit = Annotated[int | None, Field(ge=1, description="a whole number of 1 or more")]
_Seconds = Annotated[float | None, Field(ge=0, le=10**9, description="a number of seconds, such as 300")]
_WeightRule = Annotated[
    str | None,
    Field(pattern=r"^(downstream|upstream|absolute|\w+(\.\w+)+)$"),
    Field(description="downstream, upstream, absolute or the import path of a PriorityWeightStrategy"),
]
_MapLength = Annotated[
    int | None,
    Field(ge=1, le=limits.MAPPED_INSTANCES),
    Field(description=f"a whole number from 1 to {limits.MAPPED_INSTANCES}"),
]
_Syntax = Annotated[Literal["glob", "regexp"] | None, Field(description="glob or regexp")]
_Owner = Annotated[str | None, Field(max_length=limits.ID_CHARACTERS, description="a shorter name")]
_Queue = Annotated[
    str | None,
    Field(pattern=f"^(?:{names.TASK_QUEUE_PATTERN})$", description="the name of a queue in stillair.toml"),
]


def _option(section: str, usual: Any = None) -> Any:
    """`usual` is the value that the option has when nobody sets it."""
    return Field(None, json_schema_extra={"section": section, "usual": usual})


class DagOptions(Document):
    """The options that change what a DAG means, by Airflow's names. None is an option that nobody set."""

    default_timezone: _Zone = _option("core", "UTC")
    """The zone of a time that names none, and so of a cron whose DAG has such a `start_date` or none.
    `system` is refused, since machines differ."""
    default_task_retries: _Count = _option("core", 0)
    """The default of `retries`."""
    default_task_retry_delay: _Seconds = _option("core", 300)
    """The default of `retry_delay`, in seconds."""
    max_task_retry_delay: _Seconds = _option("core", 86_400)
    """The most seconds that `retry_exponential_backoff` reaches."""
    default_task_execution_timeout: _Seconds = _option("core")
    """The default of `execution_timeout`, in seconds."""
    default_task_weight_rule: _WeightRule = _option("core", "downstream")
    """The default of `weight_rule`, which may be the path of your own."""
    max_consecutive_failed_dag_runs_per_dag: _Count = _option("core", 0)
    """The default of `max_consecutive_failed_dag_runs`. With 0, a DAG never pauses itself."""
    max_map_length: _MapLength = _option("core", limits.MAP_LENGTH)
    """The most items of a result that is mapped over, up to 10,000."""
    dag_run_conf_overrides_params: _Flag = _option("core", True)
    """Whether a task's `params` take the values of its run's `conf`."""
    ignore_first_depends_on_past_by_default: _Flag = _option("scheduler", True)
    """The default of `ignore_first_depends_on_past`."""
    max_active_runs_per_dag: _Limit = _option("core", 16)
    """The default of `max_active_runs`."""
    max_active_tasks_per_dag: _Limit = _option("core", 16)
    """The default of `max_active_tasks`."""
    dags_are_paused_at_creation: _Flag = _option("core", True)
    """The default of `is_paused_upon_creation`. If it is not set, the stack's `PauseNewDags` decides."""
    dag_discovery_safe_mode: _Flag = _option("core", True)
    """With False, every `.py` file is loaded, whatever words it holds."""
    dag_ignore_file_syntax: _Syntax = _option("core", "glob")
    """The syntax of `.airflowignore`."""
    default_owner: _Owner = _option("operators", names.DEFAULT_OWNER)
    """The default of `owner`."""
    default_queue: _Queue = _option("operators", names.DEFAULT_TASK_QUEUE)
    """The default of `queue`. Routes then move the tasks of this queue."""
    default_deferrable: _Flag = _option("operators", False)
    """The default of `deferrable`. While it is not set, some operators free their workers anyway, and
    False turns that off."""
    default_email_on_failure: _Flag = _option("email", True)
    """The default of `email_on_failure`."""
    default_email_on_retry: _Flag = _option("email", True)
    """The default of `email_on_retry`."""
    catchup_by_default: _Flag = _option("scheduler", False)
    """The default of `catchup`."""
    create_cron_data_intervals: _Flag = _option("scheduler", False)
    """Whether a cron string's run follows its data interval. As in Airflow 3.3.2, it decides for a
    `timedelta` too, except with `written_for = 2`."""
    default_timeout: _Seconds = _option("sensors", 604_800)
    """The default of a sensor's `timeout`."""
    watcher_interval: _Seconds = _option("triggerer", USUAL_INTERVAL_SECONDS)
    """The seconds between an idle asset watcher's turns. Airflow has no such option."""
    xcom_backend: _Class = _option("core")
    """The class of your XCom backend."""
    backend: _Class = _option("secrets")
    """The class of your secrets backend."""
    backend_kwargs: _Keywords = _option("secrets")
    """The arguments of `secrets.backend`, as JSON."""
    secrets_backend: _Class = _option("workers")
    """The class of a secrets backend that is asked before `secrets.backend`."""
    secrets_backend_kwargs: _Keywords = _option("workers")
    """The arguments of `workers.secrets_backend`, as JSON."""

    @property
    def secrets_backends(self) -> list[tuple[str, str | None]]:
        """The class and the arguments of each, in the order in which they are asked."""
        named = (self.secrets_backend, self.secrets_backend_kwargs), (self.backend, self.backend_kwargs)
        return [(path, arguments) for path, arguments in named if path]

    @property
    def is_safe_mode(self) -> bool:
        return self.dag_discovery_safe_mode is not False

    @property
    def longest_map(self) -> int:
        return self.max_map_length or limits.MAP_LENGTH

    def as_text(self) -> dict[str, str]:
        """Return the options that are set, by `section.option`."""
        values = {name: getattr(self, _field(name)) for name in _HONOURED}
        return {
            name: str(int(value) if isinstance(value, float) and value.is_integer() else value)
            for name, value in values.items()
            if value is not None
        }


# The honoured options, with the value that each has when nobody sets it.
_HONOURED: dict[str, object] = {
    f"{about['section']}.{name}": about["usual"]
    for name, each in DagOptions.model_fields.items()
    if isinstance(about := each.json_schema_extra, dict)
}
_USUAL_IN_2 = {
    "core.dag_ignore_file_syntax": "regexp",
    "scheduler.catchup_by_default": True,
    "scheduler.create_cron_data_intervals": True,
}


def usual_values(written_for: int | None) -> dict[str, object]:
    """Return the honoured options' defaults, by `section.option`."""
    return _HONOURED | (_USUAL_IN_2 if written_for == 2 else {})


OLD_NAMES = {
    "core.dag_concurrency": "core.max_active_tasks_per_dag",
    "celery.default_queue": "operators.default_queue",
    "core.non_pooled_task_slot_count": "core.default_pool_task_slot_count",
    "admin.sensitive_variable_fields": "core.sensitive_var_conn_names",
    "core.dataset_manager_class": "core.asset_manager_class",
}

_YES, _NO = ("true", "t", "1"), ("false", "f", "0")
# Each option has the values that ask for what happens anyway, and advice for any other value.
_Unhonoured = dict[str, tuple[tuple[str, ...], str]]
REFUSED: _Unhonoured = {
    "core.asset_manager_class": ((), ""),
    "core.default_impersonation": ((), "Tasks run as the worker's user."),
    "core.enable_xcom_pickling": (_NO, "XComs are stored as JSON."),
    "core.might_contain_dag_callable": (
        ("airflow.utils.file.might_contain_dag_via_default_heuristic",),
        "Use an .airflowignore to leave files out.",
    ),
    "core.multi_team": (_NO, "Give each team a stack."),
    "core.sensitive_var_conn_names": ((), "Call mask_secret() on the values that must stay out of logs."),
    "scheduler.allow_trigger_in_future": (_NO, ""),
    "scheduler.partition_mapper_max_downstream_keys": (("1000",), "Give the mapper max_downstream_keys."),
    "scheduler.use_job_schedule": (_YES, "Pause the DAGs that must not run."),
    "sdk.coordinators": (("{}",), ""),
    "sdk.queue_to_coordinator": (("{}",), ""),
    "state_store.backend": (("airflow.state.metastore.metastorebackend",), ""),
    "state_store.clear_on_success": (_NO, ""),
    "workers.state_store_backend": ((), ""),
}
# The results are the same without these, but whoever set one would miss it.
WITHOUT_EFFECT: _Unhonoured = {
    "callbacks.callback_execution_timeout": (("0",), f"A callback has {limits.CALLBACK_SECONDS} s."),
    "core.default_pool_task_slot_count": (("128",), "Run `stillair pools set default_pool SLOTS`."),
    "core.parallelism": (("32",), "Run `stillair parallelism SLOTS`."),
    "core.rerun_with_latest_version": ((), "Choose the version when you clear a run."),
    "dag_processor.disable_bundle_versioning": (_NO, "A run keeps the version that it started with."),
    "email.html_content_template": ((), "Alerts have Stillair's wording."),
    "email.subject_template": ((), "Alerts have Stillair's wording."),
    "lineage.backend": ((), "Send OpenLineage events, by the settings in stillair.toml."),
    "openlineage.transport": ((), "Send OpenLineage events, by the settings in stillair.toml."),
    "scheduler.allowed_run_id_pattern": (("^[a-za-z0-9_.~:+-]+$",), ""),
}
DELTA_INTERVALS = "scheduler.create_delta_data_intervals"
# Other sections may be a team's own, with any names.
_AIRFLOWS_SECTIONS = ("core", "email", "operators", "scheduler", "sensors", "webserver")


@dataclass(frozen=True)
class GivenOption:
    # The option's name as it was written, as `section.option`.
    written: str
    text: str
    file: str
    # Where in that file, in words.
    place: str

    @property
    def name(self) -> str:
        return OLD_NAMES.get(self.written, self.written)

    @property
    def bears_on_results(self) -> bool:
        return self.name in _HONOURED or self.name in REFUSED

    def problem(self, predicate: str) -> Problem:
        message = f"The option {self.written}, which is set {self.place}, {predicate}"
        return Problem(file=self.file, message=limits.shorten(message.strip()))


@dataclass
class Judged:
    options: DagOptions = field(default_factory=DagOptions)
    # The setting that counts, for each option's name.
    given: dict[str, GivenOption] = field(default_factory=dict)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def raise_errors(self) -> None:
        if self.errors:
            raise StillairError("\n".join(map(str, self.errors)))


def in_sections(sections: Mapping[str, Mapping[str, str]], file: str, place: str) -> Iterator[GivenOption]:
    for section, options in sections.items():
        for option, text in options.items():
            yield GivenOption(f"{section}.{option}".lower(), text.strip(), file, place)


def in_variables(variables: Mapping[str, str], file: str, place: str) -> Iterator[GivenOption]:
    for name, text in variables.items():
        if len(parts := name.split("__", 2)) == 3 and parts[0] == "AIRFLOW":
            yield GivenOption(f"{parts[1]}.{parts[2]}".lower(), text.strip(), file, f"by {name} {place}")


def judge(
    sources: Iterable[Iterable[GivenOption]], written_for: int | None, way_out: str = "Remove it."
) -> Judged:
    """A later source overrides an earlier one and, within a source, today's name overrides an old one."""
    judged = Judged()
    for source in sources:
        judged.given |= {each.name: each for each in sorted(source, key=lambda it: it.name == it.written)}
    for name, given in judged.given.items():
        if not given.text:
            continue
        if name in _HONOURED:
            _honour(judged, given)
        elif name in REFUSED and given.text.lower() not in REFUSED[name][0]:
            reason = f"is not supported yet, and results would differ without it. {way_out.format(name)}"
            judged.errors.append(given.problem(f"{reason} {REFUSED[name][1]}"))
        elif name in WITHOUT_EFFECT and given.text.lower() not in WITHOUT_EFFECT[name][0]:
            judged.warnings.append(given.problem(f"has no effect. {WITHOUT_EFFECT[name][1]}"))
        elif not given.bears_on_results and (meant := _meant(name)):
            judged.errors.append(given.problem(f"is not one of Airflow's. Write {meant}, or remove it."))
    delta = judged.given.get(DELTA_INTERVALS)
    has_intervals = written_for == 2 or judged.options.create_cron_data_intervals
    if delta and delta.text.lower() in (_NO if has_intervals else _YES):
        reason = "has no effect, here or in Airflow. Give the DAG the timetable that you mean."
        judged.warnings.append(delta.problem(reason))
    return judged


def of_stack(variables: Mapping[str, str]) -> DagOptions:
    """Read the stack's options from a worker's environment."""
    judged = judge_stack(variables)
    judged.raise_errors()
    return judged.options


def judge_stack(variables: Mapping[str, str]) -> Judged:
    deployed = json.loads(variables.get(STACK_VARIABLE, "{}"))
    config = [GivenOption(name, text, SETTINGS_FILE, CONFIG_PLACE) for name, text in deployed.items()]
    return judge([config, in_variables(variables, SETTINGS_FILE, VARIABLES_PLACE)], None)


def unread_options(source: Iterable[GivenOption], in_force: Judged, written_for: int | None) -> list[Problem]:
    """Report the options that a file which only Airflow reads would change, and that nothing else sets."""
    # Airflow may still be running by that file, so nobody is told to remove an option from it.
    way_out = f'To do without it, put {{}} = "" {CONFIG_PLACE} in {SETTINGS_FILE}.'
    found = judge([[each for each in source if each.name not in in_force.given]], written_for, way_out)
    usual = usual_values(written_for)
    return found.errors + [
        found.given[name].problem(
            f"would change the DAGs, and Stillair does not read that file. Put {name} = "
            f'"{_shown(name, text)}" {CONFIG_PLACE} in stillair.toml, '
            "or another value if you do not want that one."
        )
        for name, text in found.options.as_text().items()
        if text != str(usual[name])
    ]


def _shown(name: str, text: str) -> str:
    """A backend's arguments may hold a token."""
    return "..." if name.endswith("backend_kwargs") else text


def _field(name: str) -> str:
    return name.partition(".")[2]


def _honour(judged: Judged, given: GivenOption) -> None:
    key = _field(given.name)
    try:
        setattr(judged.options, key, getattr(DagOptions.model_validate({key: given.text}), key))
    except ValidationError:
        wanted = DagOptions.model_fields[key].description
        judged.errors.append(
            given.problem(f"is {limits.shorten(_shown(given.name, given.text), 80)!r}. Give {wanted}.")
        )


def _meant(name: str) -> str | None:
    """The honoured option of which this looks like a misspelling, or a misplacing."""
    if name.partition(".")[0] not in _AIRFLOWS_SECTIONS:
        return None
    by_field = {_field(each): each for each in _HONOURED if each != "sensors.default_timeout"}
    return next((by_field[each] for each in get_close_matches(_field(name), by_field, 1, 0.93)), None)
