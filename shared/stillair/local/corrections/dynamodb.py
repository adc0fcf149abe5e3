"""moto's DynamoDB, with writes that are all or nothing and costs that do not follow a table's size."""

import copy
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from moto.dynamodb import comparisons, models
from moto.dynamodb.comparisons import get_comparison_func
from moto.dynamodb.exceptions import ItemSizeTooLarge, ItemSizeToUpdateTooLarge
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType, Item, LimitedSizeDict
from moto.dynamodb.models.table import Table
from moto.dynamodb.parsing import ast_nodes, expressions
from moto.dynamodb.parsing.validators import UpdateExpressionValidator

Key = tuple[DynamoType, DynamoType | None]

ITEM_BYTES = 400 * 1024


class PartitionedTable(Table):
    """Shows moto's query only the items that it could return."""

    in_transaction = False
    _shown: list[Item] | None = None
    # By attribute and value, the items that have had that value. Queries drop those that no longer do.
    _holders: dict[str, defaultdict[DynamoType, set[Key]]]

    @classmethod
    def adopt(cls, table: Table) -> "PartitionedTable":
        if not isinstance(table, cls):
            table.__class__ = cls
            assert isinstance(table, cls)
            table._holders = {}
        return table

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        # A transaction copies the table for its rollback, which the undo list has taken over.
        if self.in_transaction:
            return self
        backup = memo[id(self)] = Table.__new__(Table)
        vars(backup).update(copy.deepcopy(vars(self), memo))
        return backup

    def put_item(self, item_attrs: dict[str, Any], *args: Any, **kwargs: Any) -> Item:
        if (
            sum(len(name.encode()) + DynamoType(each).size() for name, each in item_attrs.items())
            > ITEM_BYTES
        ):
            raise ItemSizeTooLarge
        item = super().put_item(item_attrs, *args, **kwargs)
        self.index(item)
        return item

    def index(self, item: Item) -> None:
        for attribute, holders in self._holders.items():
            if attribute in item.attrs:
                holders[DynamoType(item.attrs[attribute])].add((item.hash_key, item.range_key))

    def restore(self, key: Key, item: Item | None) -> None:
        hash_key, range_key = key
        place: dict[DynamoType, Any] = self.items[hash_key] if range_key else self.items
        name = range_key or hash_key
        if item is None:
            place.pop(name, None)
        else:
            place[name] = item
            self.index(item)

    def all_items(self) -> list[Item]:
        return super().all_items() if self._shown is None else self._shown

    def query(self, *args: Any, **kwargs: Any) -> Any:
        hash_key, comparison, bounds, limit, start, forward, _, index_name = args[:8]
        schema = self.get_index(index_name, error_if_not=True).schema if index_name else self.schema
        key_names = [key["AttributeName"] for key in sorted(schema, key=lambda key: key["KeyType"])]
        items = self._partition(key_names[0], hash_key)
        # Keys of several attributes and the old QueryFilter are left to moto.
        if len(key_names) == 2 and kwargs.keys() == {"hash_key_conditions", "range_key_conditions"}:
            items = _in_range(items, key_names[1], comparison, bounds)
            if limit and schema[-1]["KeyType"] == "RANGE":
                # With one more than the limit, moto sees that another page follows.
                items = _after(items, [key_names[1], *self.table_key_attrs], start, forward)[: limit + 1]
        self._shown = items
        try:
            return super().query(*args, **kwargs)
        finally:
            self._shown = None

    def _partition(self, attribute: str, value: DynamoType) -> list[Item]:
        if attribute == self.hash_key_attr:
            found: Any = self.items.get(value)
            return [] if not found else list(found.values()) if self.has_range_key else [found]
        if attribute not in self._holders:
            self._holders[attribute] = defaultdict(set)
            for item in self.all_items():
                self.index(item)
        keys = self._holders[attribute].get(value, set())
        items = []
        for key in list(keys):
            held = self.get_item(*key)
            if held and attribute in held.attrs and held.attrs[attribute] == value:
                items.append(held)
            else:
                keys.remove(key)
        return items


def _in_range(
    items: list[Item], attribute: str, comparison: str | None, bounds: list[DynamoType]
) -> list[Item]:
    indexed = [item for item in items if attribute in item.attrs]
    if not comparison:
        return indexed
    compare, values = get_comparison_func(comparison), [bound.cast_value for bound in bounds]
    return [item for item in indexed if compare(item.attrs[attribute].cast_value, *values)]


def _after(items: list[Item], order: list[str], start: dict[str, Any] | None, forward: bool) -> list[Item]:
    placed = [([item.attrs[name].cast_value for name in order], item) for item in items]
    if start:
        last = [DynamoType(start[name]).cast_value for name in order]
        placed = [(place, item) for place, item in placed if (place > last if forward else place < last)]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0], reverse=not forward)]


class CorrectedDynamoDB(DynamoDBBackend):
    def __init__(self, region_name: str, account_id: str) -> None:
        super().__init__(region_name, account_id)
        # It is told of each item that may have changed, by its table and its attributes or key.
        self.touch: Callable[[str, dict[str, Any]], None] = lambda table, attributes: None

    def put_item(self, table_name: str, item_attrs: dict[str, Any], *args: Any, **kwargs: Any) -> Item:
        item = super().put_item(table_name, item_attrs, *args, **kwargs)
        self.touch(table_name, item_attrs)
        return item

    def delete_item(self, table_name: str, key: dict[str, Any], *args: Any, **kwargs: Any) -> Item | None:
        if item := super().delete_item(table_name, key, *args, **kwargs):
            self.touch(table_name, key)
        return item

    def get_table(self, table_name: str) -> PartitionedTable:
        return PartitionedTable.adopt(super().get_table(table_name))

    def update_item(self, table_name: str, key: dict[str, Any], *args: Any, **kwargs: Any) -> Item:
        table = self.get_table(table_name)
        # moto changes the item in place, and may refuse the update when it is half made.
        with self._undone_on_error([] if table.in_transaction else [(table, key)]):
            item = super().update_item(table_name, key, *args, **kwargs)
            if item.size() > ITEM_BYTES:
                raise ItemSizeToUpdateTooLarge
        table.index(item)
        self.touch(table_name, key)
        return item

    def transact_write_items(self, transact_items: list[dict[str, Any]]) -> None:
        writes = [write for entry in transact_items for write in entry.values()]
        touched = [
            (self.get_table(write["TableName"]), write.get("Key") or write["Item"]) for write in writes
        ]
        try:
            for table, _ in touched:
                table.in_transaction = True
            with self._undone_on_error(touched):
                super().transact_write_items(transact_items)
        finally:
            for table, _ in touched:
                table.in_transaction = False

    @contextmanager
    def _undone_on_error(self, touched: Sequence[tuple[PartitionedTable, dict[str, Any]]]) -> Iterator[None]:
        keys = [(table, self.get_keys_value(table, attributes)) for table, attributes in touched]
        undo = [(table, key, copy.deepcopy(table.get_item(*key))) for table, key in keys]
        try:
            yield
        except Exception:
            for table, key, item in undo:
                table.restore(key, item)
            raise


_ast: Any = ast_nodes
_parser: Any = vars(expressions)["UpdateExpressionParser"]
# Nodes have an abstract base class, which makes `isinstance` slow.
_is_a: Callable[[type, Any], bool] = cache(issubclass)
_parse = _parser.make
_conditions: Any = comparisons.ConditionExpressionParser
_lex = _conditions._lex_condition_expression
# A plain expression has only top-level attributes and given values, all by placeholder.
_PLAIN = re.compile(r"SET #\w+ = :\w+(, #\w+ = :\w+)*( REMOVE #\w+(, #\w+)*)?( ADD #\w+ :\w+(, #\w+ :\w+)*)?")


def leave_sizes_to_the_backend() -> None:
    """moto checks an item at each attribute that is set, and counts the old value as well as the new."""
    sized: Any = LimitedSizeDict
    sized.__setitem__ = dict.__setitem__


def speed_up_expressions() -> None:
    """moto parses each update expression twice, copies the tree and walks it ten times."""
    _parser.make = _tree
    _conditions._lex_condition_expression = lambda parser: deque(_tokens(parser.condition_expression))
    vars(models)["UpdateExpressionValidator"] = _Validator
    _ast.Node.__deepcopy__ = _copy
    _ast.DepthFirstTraverser.traverse = _traverse


@lru_cache(maxsize=1024)
def _tokens(condition: str) -> tuple[Any, ...]:
    return tuple(_lex(_conditions(condition, None, None)))


@lru_cache(maxsize=1024)
def _tree(text: str) -> Any:
    """One tree serves every use, since names and values are filled in on a copy."""
    tree = _parse(text)
    tree.plain_actions = []
    if _PLAIN.fullmatch(text):
        kinds = [
            _ast.UpdateExpressionSetAction,
            _ast.UpdateExpressionRemoveAction,
            _ast.UpdateExpressionAddAction,
        ]
        placeholders = re.findall(r"(#\w+)(?: =)? ?(:\w+)?", text)
        tree.plain_actions = [
            (type(action), action.children[0], name, value)
            for action, (name, value) in zip(tree.find_clauses(kinds), placeholders, strict=True)
        ]
    return tree


class _Validator:
    """Fills in a plain expression without a walk. Any other, and any with a fault, is left to moto."""

    def __init__(self, tree: Any, **context: Any) -> None:
        self._tree = tree
        self._context = context

    def validate(self) -> Any:
        actions = self._tree.plain_actions
        names = self._context["expression_attribute_names"] or {}
        values = self._context["expression_attribute_values"] or {}
        targets = {names.get(name) for _, _, name, _ in actions} - {
            None,
            *self._context["table"].table_key_attrs,
        }
        if (
            not actions
            or len(targets) < len(actions)
            or any(value and value not in values for *_, value in actions)
        ):
            return UpdateExpressionValidator(self._tree, **self._context).validate()
        return _ast.UpdateExpression(
            [
                kind([path, _ast.DDBTypedValue(DynamoType(values[value]))] if value else [path])
                for kind, path, _, value in actions
            ]
        )


def _copy(node: Any, memo: object = None) -> Any:
    twin = object.__new__(type(node))
    vars(twin).update(vars(node))
    if node.children is not None:
        twin.children = list(node.children)
        for place, child in enumerate(node.children):
            if _is_a(type(child), _ast.Node):
                twin.children[place] = _copy(child)
                twin.children[place].parent = twin
    return twin


def _traverse(traverser: Any, root: Any) -> Any:
    """Visits what moto's walk does, but asks only once which kinds of node are wanted."""
    wanted = traverser.nodes_to_be_processed()

    def visit(node: Any) -> Any:
        for place, child in enumerate(node.children or ()):
            traverser.pre_processing_of_child(node, place)
            if _is_a(type(child), _ast.Node):
                node.children[place] = visit(child)
                node.children[place].parent = node
        return traverser.process(node) if _is_a(type(node), wanted) else node

    return visit(root)
