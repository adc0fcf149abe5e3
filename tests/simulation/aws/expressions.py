"""DynamoDB's condition and update expressions, for top-level attributes of type S and N."""

import operator
import re
from functools import cache

from tests.simulation.aws.errors import require

TOKEN = re.compile(r"[#:]?\w+|<>|<=|>=|\S")
COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
EXPRESSION_BYTES = 4096


def plain(value):
    """An attribute's value in Python. Code points sort as their UTF-8 bytes do."""
    return value and (value["S"] if "S" in value else int(value["N"]))


def placeholders(request):
    return request.get("ExpressionAttributeNames", {}) | request.get("ExpressionAttributeValues", {})


def holds(text, item, given):
    return _holds(parse_condition(text), item, given)


def updated(text, item, given):
    result, actions = dict(item), _parse_update(text)
    names = [given[name] for _, name, _ in actions]
    require(len(set(names)) == len(names), "Two document paths overlap.")
    for verb, name, value in actions:
        if verb == "REMOVE":
            result.pop(given[name], None)
        elif verb == "SET":
            result[given[name]] = given[value]
        else:
            result[given[name]] = {"N": str((plain(item.get(given[name])) or 0) + plain(given[value]))}
    return result


def _holds(tree, item, given):
    match tree:
        case ("AND", left, right):
            return _holds(left, item, given) and _holds(right, item, given)
        case ("OR", left, right):
            return _holds(left, item, given) or _holds(right, item, given)
        case ("attribute_exists", name):
            return given[name] in item
        case ("attribute_not_exists", name):
            return given[name] not in item
    verb, name, *operands = tree
    own, others = plain(item.get(given[name])), [plain(given[each]) for each in operands]
    if verb == "BETWEEN":
        require(others[0] <= others[1], "BETWEEN needs the upper bound to be at least the lower.")
    if type(own) is not type(others[0]):
        return verb == "<>"
    if verb == "IN":
        return own in others
    return others[0] <= own <= others[1] if verb == "BETWEEN" else COMPARISONS[verb](own, others[0])


def _tokens(text):
    require(len(text.encode()) <= EXPRESSION_BYTES, "The expression is too long.")
    return ["", *reversed(TOKEN.findall(text))]


@cache
def parse_condition(text):
    tokens = _tokens(text)
    tree = _either(tokens)
    if tokens != [""]:
        raise NotImplementedError(text)
    return tree


def _either(tokens):
    return _joined(tokens, "OR", lambda tokens: _joined(tokens, "AND", _single))


def _joined(tokens, word, part):
    tree = part(tokens)
    while tokens[-1] == word:
        tree = (tokens.pop(), tree, part(tokens))
    return tree


def _bracketed(tokens):
    inside = []
    while tokens.pop() != ")":
        inside.append(tokens.pop())
    return inside


def _single(tokens):
    first = tokens.pop()
    if first == "(":
        tree = _either(tokens)
        tokens.pop()
        return tree
    if first.startswith("attribute_"):
        return (first, *_bracketed(tokens))
    verb = tokens.pop()
    if verb == "IN":
        return (verb, first, *_bracketed(tokens))
    if verb == "BETWEEN":
        low, _, high = tokens.pop(), tokens.pop(), tokens.pop()
        return (verb, first, low, high)
    if verb not in COMPARISONS:
        raise NotImplementedError(f"{first} {verb}")
    return (verb, first, tokens.pop())


@cache
def _parse_update(text):
    tokens, actions, verb = _tokens(text), [], None
    while separator := tokens.pop():
        verb = verb if separator == "," else separator
        name = tokens.pop()
        if verb not in ("SET", "REMOVE", "ADD") or (verb == "SET" and tokens.pop() != "="):
            raise NotImplementedError(text)
        actions.append((verb, name, None if verb == "REMOVE" else tokens.pop()))
    return actions
