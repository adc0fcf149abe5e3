"""What can be seen of a function, a class or an object. It runs on Airflow and here, and imports neither."""

import datetime
import enum
import functools
import inspect
import itertools
import sys

_ABSENT = object()
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
REQUIRED, OBJECT, UNSET = "<required>", "<object>", "<unset>"
_numbers = itertools.count()


def plain(value):
    """A default or a constant, as text that both sides would give."""
    if type(value).__name__ in ("ArgNotSet", "Unset"):
        return UNSET
    if isinstance(value, enum.Enum) and isinstance(value.value, str):
        value = value.value
    if value is None or type(value) in (bool, int, float, str, datetime.timedelta):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    if type(value) in (tuple, list, set, frozenset):
        return f"[{', '.join(sorted(map(plain, value)))}]"
    return OBJECT


def _parameters(function):
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []
    return found[1:] if found and found[0].name in ("self", "cls") else found


def _constructors(kind):
    """Its own, and those to which it passes `**kwargs`."""
    for base in kind.__mro__[:-1]:
        if constructor := vars(base).get("__init__") or (
            issubclass(base, tuple) and vars(base).get("__new__")
        ):
            parameters = _parameters(constructor)
            yield base, parameters[1:] if issubclass(base, tuple) else parameters
            if not any(each.kind is each.VAR_KEYWORD for each in parameters):
                return


def arguments(callable_, leave_out=()):
    """For each name, its default and any position. `leave_out` has the classes that are listed elsewhere."""
    if inspect.isclass(callable_):
        groups = [parameters for base, parameters in _constructors(callable_) if base not in leave_out]
    else:
        groups = [_parameters(callable_)]
    found = {}
    for depth, parameters in enumerate(groups):
        for position, each in enumerate(parameters):
            if each.kind in _NAMED and not each.name.startswith("_"):
                default = REQUIRED if each.default is each.empty else plain(each.default)
                has_position = depth == 0 and each.kind is each.POSITIONAL_OR_KEYWORD
                found.setdefault(each.name, [default, position if has_position else None])
    return found


def is_airflows(kind):
    return getattr(kind, "__module__", "").startswith("airflow")


def cannot_run(value):
    return isinstance(inspect.getattr_static(value, "cannot_run", None), str)


def member(owner, name):
    """None if there is no such member."""
    value = inspect.getattr_static(owner, name, _ABSENT)
    if value is _ABSENT or inspect.ismemberdescriptor(value):
        try:
            value = getattr(owner, name)
        except Exception:
            # An accessor of variables or connections raises its own error.
            return None
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    if isinstance(value, property | functools.cached_property):
        return {"cannot_run": cannot_run(getattr(value, "fget", None))}
    found = {"cannot_run": cannot_run(value)}
    if inspect.isfunction(inspect.unwrap(value) if callable(value) else None) or inspect.ismethod(value):
        found["arguments"] = arguments(value)
    return found


def members(names, *owners):
    found = {name: next(filter(None, (member(owner, name) for owner in owners)), None) for name in names}
    return {name: each for name, each in found.items() if each}


def public_names(kind, sample=None, leave_out=()):
    """What Airflow's own code gives the class or its instance, but for the classes in `leave_out`."""
    bases = [base for base in kind.__mro__ if is_airflows(base) and base not in leave_out]
    names = {name for base in bases for name in vars(base)}
    names |= set(getattr(sample, "__dict__", ())) | set(getattr(kind, "__members__", ()))
    return {name for name in names if not name.startswith("_")}


def _anything(value=None):
    return True


def sample_of(kind, label, parameters):
    """An instance, for the attributes that only its constructor sets. None if none can be made so simply."""
    airflow = sys.modules["airflow"]
    trigger = __import__("airflow.timetables.trigger", fromlist=["*"])
    moment = datetime.datetime(2026, 3, 4, tzinfo=datetime.UTC)
    name = label.rpartition(".")[2]
    dag = airflow.DAG(f"sample_{next(_numbers)}", schedule=None, start_date=moment)
    operator = functools.partial(__import__("airflow.operators.bash", fromlist=["*"]).BashOperator)
    asset = getattr(airflow, "Asset", None) or airflow.Dataset
    mapper = getattr(sys.modules.get("airflow.sdk"), "StartOfDayMapper", str)()
    values = {
        **dict.fromkeys(
            [
                "task_id",
                "dag_id",
                "group_id",
                "bash_command",
                "filepath",
                "external_dag_id",
                "trigger_dag_id",
                "external_task_id",
                "subject",
                "name",
                "uri",
                "key",
                "conn_id",
                "downstream_key",
                "directory",
                "filename",
            ],
            "sample",
        ),
        **dict.fromkeys(("delta", "time_to_wait", "interval"), datetime.timedelta(days=1)),
        **dict.fromkeys(("moment", "start", "end"), moment),
        **dict.fromkeys(("follow_task_ids_if_true", "follow_task_ids_if_false", "options"), ("sample",)),
        **dict.fromkeys(("assets", "datasets"), asset("sample")),
        "python_callable": _anything,
        "python": sys.executable,
        "target_time": datetime.time(12) if name.startswith("TimeSensor") else moment,
        "target_lower": moment,
        "target_upper": moment,
        "expression": "0 0 * * *",
        "allowed_keys": ["sample"],
        "n": 1,
        "window": getattr(sys.modules.get("airflow.sdk"), "DayWindow", str)(),
        **dict.fromkeys(("upstream_mapper", "mapper0", "mapper1"), mapper),
        "week_day": "Monday",
        "cron": "0 0 * * *",
        "timezone": "UTC",
        "event_dates": [moment],
        "is_done": True,
        "payload": "sample",
        "timetable": trigger.CronTriggerTimetable("0 0 * * *", timezone="UTC"),
    }
    special = {
        "MappedOperator": lambda: operator.func.partial(task_id="sample").expand(bash_command=["true"]),
        "OperatorPartial": lambda: operator.func.partial(task_id="sample"),
        "XComArg": lambda: operator(task_id="sample", bash_command="true").output,
        "PlainXComArg": lambda: operator(task_id="sample", bash_command="true").output,
        "MapXComArg": lambda: special["XComArg"]().map(str),
        "ZipXComArg": lambda: special["XComArg"]().zip(),
        "ConcatXComArg": lambda: special["XComArg"]().concat(),
        "DecoratedMappedOperator": lambda: dag.task(_anything).expand(value=[1]).operator,
        "DateTimeTrigger": lambda: kind(moment),
        "DagParam": lambda: dag.param("sample", 1),
        "Asset": lambda: kind("sample"),
        "Dataset": lambda: kind("sample"),
        "Metadata": lambda: kind(asset("sample"), {}),
        "DAG": lambda: dag,
        "ChainMapper": lambda: kind(mapper, mapper),
        "ProductMapper": lambda: kind(mapper, mapper),
        "AssetWatcher": lambda: kind(
            "sample",
            __import__("airflow.providers.standard.triggers.file", fromlist=["*"]).FileDeleteTrigger("a"),
        ),
        "ExternalTaskMarker": lambda: kind(task_id="a", external_dag_id="b", external_task_id="c"),
        "MultipleCronTriggerTimetable": lambda: kind("0 0 * * *", timezone="UTC"),
        "AssetAll": lambda: kind(asset("a"), asset("b")),
        "AssetAny": lambda: kind(asset("a"), asset("b")),
    }
    required = [each for each, (default, _) in parameters.items() if default == REQUIRED]
    try:
        with dag:
            return special[name]() if name in special else kind(**{each: values[each] for each in required})
    except Exception:
        return None
