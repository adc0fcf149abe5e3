"""`@asset`: a function that is an asset, a DAG and its one task at once."""

import inspect
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Unpack

from stillair.errors import DefinitionError
from stillair.events.assets import AssetSelector
from stillair.sdk.assets.assets import Asset, AssetAll, SingleAsset, asset_from
from stillair.sdk.assets.schedules import Schedule
from stillair.sdk.authoring.arguments import ASSET_ARGUMENTS
from stillair.sdk.authoring.dag import DAG
from stillair.sdk.authoring.task_function import TaskFunction
from stillair.sdk.authoring.values import as_list
from stillair.sdk.exceptions import AirflowRuntimeError
from stillair.sdk.execution.calls import finish
from stillair.sdk.execution.context import Context
from stillair.sdk.operators.python import PythonOperator

if TYPE_CHECKING:
    from stillair.sdk.typed import keywords

ASSET_NAMES = ("uri", "group", "extra", *ASSET_ARGUMENTS.defaults)
_SPECIAL_PARAMETERS = ("self", "context", "outlet_events")


class AssetTask(PythonOperator):
    """Each parameter of the function that is not special and has no default names an inlet."""

    custom_operator_name = "@asset"

    def __init__(self, *, definition: Asset | AssetAll, inlets: Any = None, **kwargs: Any) -> None:
        self._parameters = inspect.signature(kwargs["python_callable"]).parameters
        self._inlet_names = [
            name
            for name, parameter in self._parameters.items()
            if name not in _SPECIAL_PARAMETERS and parameter.default is parameter.empty
        ]
        super().__init__(
            inlets=[*(Asset.ref(name=name) for name in self._inlet_names), *as_list(inlets)], **kwargs
        )
        self._definition = definition

    def execute(self, context: Context) -> Any:
        special = {"self": self._definition, "context": context, "outlet_events": context["outlet_events"]}
        arguments = {name: value for name, value in special.items() if name in self._parameters}
        for name in self._inlet_names:
            found = context["ti"].services.find_asset(AssetSelector(name=name))
            if found is None:
                raise AirflowRuntimeError(
                    f"The parameter {name!r} names an asset that no DAG defines. "
                    "Rename it, or give it a default."
                )
            arguments[name] = asset_from(found)
        return finish(self.python_callable(**arguments), context)


def _define(
    function: Callable[..., Any],
    definition: Asset | AssetAll,
    outlets: Collection[SingleAsset],
    dag_id: str,
    options: dict[str, Any],
) -> None:
    task_kwargs: dict[str, Any] = {"task_id": function.__name__}
    if isinstance(function, TaskFunction):
        if function.operator_class.custom_operator_name != "@task":
            raise DefinitionError(
                f"@asset over {function.operator_class.custom_operator_name} is not supported yet. "
                "Give that task outlets=[...] in a DAG."
            )
        task_kwargs |= function.kwargs
        function = function.function
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise DefinitionError(
                f"An @asset function takes named parameters only, and {str(parameter)!r} is not one. "
                "Take `context` to read the context."
            )
    task_kwargs["outlets"] = [*outlets, *as_list(task_kwargs.get("outlets"))]
    with DAG(options.pop("dag_id", None) or dag_id, **options):
        AssetTask(python_callable=function, definition=definition, **task_kwargs)


class _AssetDecorators:
    """Arguments that are not an `Asset`'s go to the DAG."""

    def __call__(
        self, *, schedule: Schedule, name: str | None = None, **kwargs: "Unpack[keywords.ForAssetDecorator]"
    ) -> Callable[[Callable[..., Any]], Asset]:
        """Makes the function an asset, and a DAG of one task that updates it. Both have its name."""
        options: dict[str, Any] = {"schedule": schedule, **kwargs}
        asset_kwargs = {key: options.pop(key) for key in ASSET_NAMES if key in options}

        def decorate(function: Callable[..., Any]) -> Asset:
            defined = Asset(name or function.__name__, **asset_kwargs)
            _define(function, defined, [defined], defined.name, dict(options))
            return defined

        return decorate

    def multi(
        self,
        *,
        schedule: Schedule,
        outlets: Collection[SingleAsset],
        **kwargs: "Unpack[keywords.ForAssetsDecorator]",
    ) -> Callable[[Callable[..., Any]], AssetAll]:
        """One function that updates several assets. As a schedule, the result means all of them."""

        def decorate(function: Callable[..., Any]) -> AssetAll:
            defined = AssetAll(*outlets)
            _define(function, defined, outlets, function.__name__, {"schedule": schedule, **kwargs})
            return defined

        return decorate


asset = _AssetDecorators()
