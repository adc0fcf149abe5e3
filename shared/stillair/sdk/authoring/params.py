"""A DAG's params: defaults with a JSON schema, which a run's `conf` may override."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from stillair import limits
from stillair.engine.params import ParamValidationError, check_value
from stillair.engine.serialized import SerializedParam
from stillair.errors import DefinitionError
from stillair.sdk.authoring.values import NOTSET, as_json
from stillair.sdk.class_paths import path_of
from stillair.sdk.templating.templates import Resolvable

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.authoring.dag import DAG
    from stillair.sdk.execution.context import Context


class Param:
    """Further keyword arguments are the JSON schema, unless `schema` gives it whole.

    It is checked when a run is triggered or backfilled, in each try, and as a scheduled DAG loads. The
    formats `date`, `time`, `duration`, `email`, `idn-email`, `idn-hostname`, `ipv4`, `ipv6`, `regex` and
    `uuid` are checked, and others such as `uri` are not. A `date-time` must follow RFC 3339, with an offset.
    """

    CLASS_IDENTIFIER = "__class"

    def __init__(
        self, default: Any = NOTSET, description: str | None = None, source: str | None = None, **kwargs: Any
    ) -> None:
        self.value = default
        self.description = description
        self.source = source
        self.schema: dict[str, Any] = kwargs.get("schema", kwargs)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False, *, name: str = "value") -> Any:
        """The given value or else the default, once the schema accepts it. The param then has that value."""
        chosen = self.value if value is NOTSET else value
        try:
            if chosen is NOTSET:
                raise ParamValidationError(
                    f"The param {name!r} has no default. Give it a value in the run's conf."
                )
            check_value(name, list(chosen) if isinstance(chosen, tuple) else chosen, self.schema)
        except ParamValidationError:
            if suppress_exception:
                return None
            raise
        self.value = chosen
        return chosen

    def serialize(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("value", "description", "schema", "source")}

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> Param:
        return Param(data["value"], data["description"], data.get("source"), schema=data["schema"])

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {self.CLASS_IDENTIFIER: path_of(type(self)), **self.serialize(), "value": value}

    def to_serialized(self, name: str) -> SerializedParam:
        default = None if self.value is NOTSET else {"value": self.value}
        return SerializedParam(
            default=as_json(f"default of the param {name!r}", default, limits.CONF_BYTES),
            json_schema=as_json(f"schema of the param {name!r}", self.schema, limits.CONF_BYTES),
            description=self.description,
        )


class ParamsDict(MutableMapping[str, Any]):
    """Params by name. Reading one gives its checked value; assigning a plain value keeps its schema."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False) -> None:
        self._params: dict[str, Param] = {}
        self.suppress_exception = suppress_exception
        self.merge(dict_obj)

    def merge(self, other: Mapping[str, Any] | None, source: str | None = None) -> None:
        """Like `update`, but it checks no value. `source` says whose the params are: "dag" or "task"."""
        if other and not hasattr(other, "items"):
            raise DefinitionError(f"params is of type {type(other).__name__}. Give a dict.")
        for key, value in (other._params if isinstance(other, ParamsDict) else other or {}).items():
            param = self._as_param(key, value)
            # A constructor hands its DAG's params back to its base's, and those must keep their source.
            if source not in (None, param.source) and param is not self._params.get(key):
                param = copy.copy(param)
                param.source = source
            self._params[key] = param

    def _as_param(self, key: str, value: Any) -> Param:
        if isinstance(value, Param):
            return value
        before = self._params.get(key, Param())
        return Param(value, before.description, before.source, schema=before.schema)

    def update(self, *args: Any, **kwargs: Any) -> None:
        if len(args) == 1 and isinstance(args[0], ParamsDict):
            self.merge(args[0])
            args = ()
        super().update(*args, **kwargs)

    def dump(self) -> dict[str, Any]:
        return {name: param.resolve(suppress_exception=True) for name, param in self._params.items()}

    serialize = dump

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> ParamsDict:
        return ParamsDict(data)

    @staticmethod
    def filter_params_by_source(params: ParamsDict, source: str) -> ParamsDict:
        return ParamsDict({name: param for name, param in params._params.items() if param.source == source})

    def get_param(self, key: str) -> Param:
        return self._params[key]

    def validate(self) -> dict[str, Any]:
        return copy.deepcopy({name: param.resolve(name=name) for name, param in self._params.items()})

    def unchecked(self) -> dict[str, Any]:
        return {name: param.value for name, param in self._params.items() if param.value is not NOTSET}

    def __getitem__(self, key: str) -> Any:
        return self._params[key].resolve(suppress_exception=self.suppress_exception, name=key)

    def __setitem__(self, key: str, value: Any) -> None:
        param = self._as_param(key, value)
        if param is not value and param.schema:
            param.resolve(suppress_exception=self.suppress_exception, name=key)
        self._params[key] = param

    def __copy__(self) -> ParamsDict:
        return ParamsDict(self, self.suppress_exception)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and self.dump() == ParamsDict(other).dump()

    def __delitem__(self, key: str) -> None:
        del self._params[key]

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __repr__(self) -> str:
        return repr({name: param.value for name, param in self._params.items()})


class DagParam(Resolvable):
    """Stands for a param's value in a task's arguments. A `@dag` function's own arguments arrive as these."""

    def __init__(self, current_dag: DAG, name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET or name not in current_dag.params:
            current_dag.params.merge({name: Param() if default is NOTSET else default}, "dag")
        self.current_dag, self.name = current_dag, name

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        return iter(())

    def resolve(self, context: Context) -> Any:
        conf = getattr(context.get("dag_run"), "conf", None) or {}
        return conf[self.name] if self.name in conf else self.current_dag.params[self.name]


def process_params(
    dag: DAG, task: BaseOperator, dagrun_conf: Mapping[str, Any] | None, *, suppress_exception: bool
) -> dict[str, Any]:
    params = ParamsDict(dag.params)
    params.merge(task.params)
    params.merge(dagrun_conf)
    return params.dump() if suppress_exception else params.validate()
