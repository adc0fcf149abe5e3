"""A task's future result, as another task's argument or as what it is mapped over."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any, NoReturn

from stillair.engine.serialized import Length
from stillair.engine.tries import RETURN_VALUE
from stillair.errors import DefinitionError
from stillair.sdk.aliases import alias_of
from stillair.sdk.authoring.dependencies import Linkable
from stillair.sdk.authoring.setup_teardown import Markable
from stillair.sdk.authoring.values import NOTSET
from stillair.sdk.exceptions import XComNotFound
from stillair.sdk.execution import xcom_pull as xcom_reading
from stillair.sdk.templating.templates import Resolvable, placeholders_in

if TYPE_CHECKING:
    from stillair.sdk.authoring.baseoperator import BaseOperator
    from stillair.sdk.execution.context import Context


def items_of(collection: Any) -> list[Any]:
    """The items that a task is mapped over. A dict gives its pairs."""
    return list(collection.items() if isinstance(collection, Mapping) else collection)


class XComArg(Markable, Resolvable):
    """A task's future result. A task that is given it as an argument runs after that task, with its value."""

    is_setup = alias_of("operator.is_setup")
    is_teardown = alias_of("operator.is_teardown")
    on_failure_fail_dagrun = alias_of("operator.on_failure_fail_dagrun")

    def __init__(self, operator: BaseOperator, key: str = RETURN_VALUE) -> None:
        self.operator = operator
        self.key = key

    def sources(self) -> list[BaseOperator]:
        return [operator for operator, _ in self.iter_references()]

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        yield self.operator, self.key

    @staticmethod
    def iter_xcom_references(arg: Any) -> Iterator[tuple[BaseOperator, str]]:
        for placeholder in placeholders_in(arg):
            if isinstance(placeholder, XComArg):
                yield from placeholder.iter_references()

    @staticmethod
    def apply_upstream_relationship(op: Linkable, arg: Any) -> None:
        op.set_upstream([operator for operator, _ in XComArg.iter_xcom_references(arg)])

    @property
    def roots(self) -> list[BaseOperator]:
        return self.sources()

    leaves = roots

    def resolve(self, context: Context) -> Any:
        ti, task_id, group = context["ti"], self.operator.task_id, self.operator.mapped_group
        is_same_group = group is not None and group is ti.task.mapped_group
        if self.operator.expand_input and not is_same_group:
            return ti.mapped_values(task_id, self.key)
        index = ti.map_index if is_same_group else None
        value = ti.xcom_pull(task_id, key=self.key, map_indexes=index, default=NOTSET)
        if value is not NOTSET:
            return value
        if self.key == RETURN_VALUE or self.operator.multiple_outputs:
            return None
        raise XComNotFound(self.operator.dag_id, task_id, self.key)

    def length(self) -> Length:
        if self.key != RETURN_VALUE:
            raise DefinitionError(
                f"Only a task's whole result can be mapped over, and not the key {self.key!r} of "
                f"{self.operator.task_id!r}. Return that value from a task of its own."
            )
        return Length(operator="result", task_id=self.operator.task_id)

    def item(self, context: Context, position: int) -> Any:
        """One item, without reading or converting the others where that can be helped."""
        if self.operator.expand_input:
            services = context["ti"].services
            output = services.nth_output(self.operator.task_id, position)
            return xcom_reading.value_in(services, output, self.key)
        return items_of(self.resolve(context))[position]

    def map(self, f: Callable[[Any], Any]) -> XComArg:
        # A decorated task has `override`.
        if not callable(f) or hasattr(f, "override"):
            raise DefinitionError(
                f"map() takes a plain function, and {f!r} is not one. For a task, use expand()."
            )
        return MapXComArg(self, [f])

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return ZipXComArg([self, *others], fillvalue=fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return ConcatXComArg([self, *others])

    def __getitem__(self, key: str) -> XComArg:
        if not isinstance(key, str):
            raise DefinitionError(
                f"A task's result can be indexed by an XCom key only, and {key!r} is not text."
            )
        return XComArg(self.operator, key)

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "A task's result has no value until it runs. Loop over it or unpack it inside a task."
        )

    def __str__(self) -> str:
        """The text is a template, so that a result works inside an f-string."""
        task = self.operator
        return f"{{{{ ti.xcom_pull(task_ids={task.task_id!r}, dag_id={task.dag_id!r}, key={self.key!r}) }}}}"

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}, {self.key!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(self.iter_references()))


def count_of(length: Length, context: Context) -> int:
    return length.given(context["ti"].request.lengths)


class _Derived(XComArg):
    """What `map`, `zip` or `concat` gives. The task that uses it works it out from other results."""

    def __init__(self, args: list[XComArg]) -> None:
        for part in args:
            if not isinstance(part, XComArg):
                raise DefinitionError(
                    f"zip() and concat() take tasks' results, and {part!r} is not one. Return it from a task."
                )
        self.args = args

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        for part in self.args:
            yield from part.iter_references()

    def _columns(self, context: Context) -> list[list[Any]]:
        return [items_of(part.resolve(context)) for part in self.args]

    def __getitem__(self, key: str) -> NoReturn:
        raise DefinitionError(
            "What map(), zip() or concat() gives has no XCom keys. Pass it to a task whole."
        )

    def __str__(self) -> NoReturn:
        raise DefinitionError(
            "What map(), zip() or concat() gives cannot go into text. Pass it to a task whole."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.args})"


class MapXComArg(_Derived):
    def __init__(self, arg: XComArg, callables: list[Callable[[Any], Any]]) -> None:
        super().__init__([arg])
        self.arg, self.callables = arg, callables

    def _function(self, item: Any) -> Any:
        return reduce(lambda value, function: function(value), self.callables, item)

    def resolve(self, context: Context) -> Any:
        return [self._function(item) for item in self._columns(context)[0]]

    def length(self) -> Length:
        return self.args[0].length()

    def item(self, context: Context, position: int) -> Any:
        return self._function(self.args[0].item(context, position))


class ZipXComArg(_Derived):
    def __init__(self, args: list[XComArg], *, fillvalue: Any = NOTSET) -> None:
        super().__init__(args)
        self.fillvalue = fillvalue

    def resolve(self, context: Context) -> Any:
        if self.fillvalue is NOTSET:
            return list(zip(*self._columns(context), strict=False))
        return list(zip_longest(*self._columns(context), fillvalue=self.fillvalue))

    def length(self) -> Length:
        lengths = [part.length() for part in self.args]
        return Length(operator="shortest" if self.fillvalue is NOTSET else "longest", parts=lengths)

    def item(self, context: Context, position: int) -> Any:
        return tuple(
            part.item(context, position) if position < count_of(part.length(), context) else self.fillvalue
            for part in self.args
        )


class ConcatXComArg(_Derived):
    def resolve(self, context: Context) -> Any:
        return list(chain(*self._columns(context)))

    def length(self) -> Length:
        return Length(operator="sum", parts=[part.length() for part in self.args])

    def item(self, context: Context, position: int) -> Any:
        *earlier, last = self.args
        for part in earlier:
            count = count_of(part.length(), context)
            if position < count:
                return part.item(context, position)
            position -= count
        return last.item(context, position)
