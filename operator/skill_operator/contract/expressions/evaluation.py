"""Computes the value of an expression, within a limit on its work."""

from collections.abc import Mapping
from decimal import Inexact
from typing import Any

from skill_operator.contract.diagnostics import quote
from skill_operator.contract.expressions.functions import (
    MAX_DIGITS,
    WholeNumber,
    exact,
    overloads,
    type_of,
)
from skill_operator.contract.expressions.syntax import MACROS, ExpressionError, ExpressionNode
from skill_operator.contract.schema.json_schema import Schema, types_of

MAX_WORK = 250_000
"""A unit is one node of an expression, one value that is compared or kept, or 128 characters."""
Scope = Mapping[str, Any]


class _Declared(dict[str, Any]):
    """An object from a contract. A field that it declares and leaves out reads as null."""

    names: Mapping[str, object]

    def __missing__(self, name: str) -> None:
        if name not in self.names:
            raise KeyError(name)


def typed(value: Any, schema: Schema | None) -> Any:
    """Prepares parsed JSON for expressions, with what only its schema can tell."""
    if not schema:
        return value
    if type(value) is int and "number" in types_of(schema):
        return WholeNumber(value)
    if isinstance(value, list) and "items" in schema:
        return [typed(item, schema["items"]) for item in value]
    if isinstance(value, dict) and (fields := schema.get("properties")):
        declared = _Declared({name: typed(each, fields.get(name)) for name, each in value.items()})
        declared.names = fields
        return declared
    return value


class Evaluation:
    """Evaluates expressions that share one limit."""

    def __init__(self) -> None:
        self._work = 0

    def result(self, expression: ExpressionNode, scope: Scope) -> Any:
        """Returns a value that is safe to write out. One that was built may repeat a large part."""
        try:
            value = self._value(expression, scope)
            if not expression.path:
                self._weigh(value)
        except (ValueError, RecursionError):
            raise ExpressionError("a value is not valid Unicode, or nests too deeply") from None
        return value

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise ExpressionError("it takes too much work. Move that into a skill")

    def _weigh(self, value: Any) -> None:
        self._spend(1 + len(value) // 128 if isinstance(value, str) else 1)
        if isinstance(value, dict | list):
            for part in [*value, *value.values()] if isinstance(value, dict) else value:
                self._weigh(part)

    def _value(self, node: ExpressionNode, scope: Scope) -> Any:
        self._spend(1)
        kind, label, operands = node
        if kind == "value":
            return label
        if kind == "name":
            return scope[label]
        if kind in ("field", "has"):
            return _field(node, self._value(operands[0], scope))
        if kind in MACROS:
            return self._macro(node, scope)
        if label == "?:":
            return self._value(operands[1 if self._holds(operands[0], scope) else 2], scope)
        if label in ("&&", "||"):
            return self._decide(label == "||", [(operand, scope) for operand in operands])
        return self._call(label, [self._value(operand, scope) for operand in operands])

    def _holds(self, node: ExpressionNode, scope: Scope) -> bool:
        value = self._value(node, scope)
        if not isinstance(value, bool):
            raise ExpressionError(f"a condition must be true or false, and is {type_of(value)}")
        return value

    def _decide(self, decisive: bool, conditions: Any) -> bool:
        """Returns `decisive` if any condition gives it. As in CEL, that outweighs an error."""
        fault = None
        for condition, scope in conditions:
            try:
                if self._holds(condition, scope) == decisive:
                    return decisive
            except ExpressionError as error:
                self._spend(1)
                fault = fault or error
        if fault:
            raise fault
        return not decisive

    def _macro(self, node: ExpressionNode, scope: Scope) -> Any:
        items, body = self._value(node.operands[0], scope), node.operands[1]
        if not isinstance(items, list | dict):
            raise ExpressionError(f"{node.kind} does not take {type_of(items)}")
        scopes = ({**scope, node.label: item} for item in items)
        if node.kind == "map":
            return [self._value(body, each) for each in scopes]
        if node.kind in ("all", "exists"):
            return self._decide(node.kind == "exists", ((body, each) for each in scopes))
        kept = [each[node.label] for each in scopes if self._holds(body, each)]
        return kept if node.kind == "filter" else len(kept) == 1

    def _call(self, name: str, values: list[Any]) -> Any:
        match name, values:
            case "[,]", _:
                return values
            case "{:}", _:
                if not all(isinstance(key, str) for key in values[::2]):
                    raise ExpressionError("the keys of an object must be strings")
                return dict(zip(values[::2], values[1::2], strict=True))
            case "==" | "!=", [left, right]:
                return self._equal(left, right) == (name == "==")
            case "in", [wanted, list(items)]:
                return any(self._equal(wanted, item) for item in items)
            case "in", [wanted, dict(fields)]:
                return isinstance(wanted, str) and wanted in fields
            case "in", [_, other]:
                raise ExpressionError(f"in does not take {type_of(other)}")
        overload = overloads(name, tuple(map(type_of, values)))[0]
        if name not in ("size", "[]"):
            self._spend(sum(map(_length, values)))
        if name == "split":
            self._spend(values[0].count(values[1]))
        try:
            value = overload.compute(*values)
        except Inexact:
            raise ExpressionError(f"the result has over {MAX_DIGITS:,} digits") from None
        except ArithmeticError as error:
            is_by_zero = isinstance(error, ZeroDivisionError)
            cause = "division by zero" if is_by_zero else "the result is not a number"
            raise ExpressionError(cause) from None
        if name != "[]":
            self._spend(_length(value))
        return value

    def _equal(self, left: Any, right: Any) -> bool:
        self._spend(1)
        types = {type_of(left), type_of(right)}
        if types <= {"integer", "number"}:
            return exact(left) == exact(right)
        if types == {"array"}:
            return len(left) == len(right) and all(map(self._equal, left, right))
        if types == {"object"}:
            return len(left) == len(right) and all(
                name in right and self._equal(left[name], right[name]) for name in left
            )
        self._spend(_length(left) if len(types) == 1 else 0)
        return len(types) == 1 and bool(left == right)


def _length(value: object) -> int:
    """Returns the work of one quick pass over a text or a list."""
    if isinstance(value, str):
        return len(value) // 128
    return len(value) // 8 if isinstance(value, list) else 0


def _field(node: ExpressionNode, target: Any) -> Any:
    if node.kind == "has":
        return isinstance(target, dict) and target.get(node.label) is not None
    try:
        if isinstance(target, dict):
            return target[node.label]
    except KeyError:
        pass
    subject = ".".join(node.operands[0].path or ["the value"])
    what = "" if isinstance(target, dict) else f"is {type_of(target)}, so it "
    raise ExpressionError(f"{subject} {what}has no field {quote(node.label)}")
