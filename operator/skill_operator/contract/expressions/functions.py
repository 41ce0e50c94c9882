"""Lists the operators and functions, each with the types that it takes and gives.

The check of types and the evaluation both read this one table.
"""

import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs

from skill_operator.contract import exact_json
from skill_operator.contract.diagnostics import quote, suggestion
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.schema.json_schema import validator

MAX_TEXT = 8 * 2**20
"""The characters in a text that an expression builds."""
_LARGEST_INTEGER = 2**63
MAX_DIGITS = 1000
_UNROUNDED = Context(prec=MAX_DIGITS, traps=[Inexact, InvalidOperation])


class WholeNumber(int):
    """A value of the type `number` that was written without a fraction. It divides like one."""


_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    WholeNumber: "number",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
}


def type_of(value: object) -> str:
    """Names a value's type as a contract does."""
    return _TYPES.get(type(value), "object")


def exact(number: float | Decimal) -> Decimal:
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


class Overload(NamedTuple):
    takes: tuple[str, ...]
    gives: str
    compute: Callable[..., Any]

    def accepts(self, types: tuple[str, ...]) -> bool:
        """An integer is a number too, and "" stands for a type that is not known."""
        return len(types) == len(self.takes) and all(
            given in ("", wanted) or (given, wanted) == ("integer", "number")
            for given, wanted in zip(types, self.takes, strict=True)
        )


def _integer(value: int | Decimal) -> int:
    if not -_LARGEST_INTEGER <= value < _LARGEST_INTEGER:
        raise ExpressionError("an integer passed 64 bits")
    return int(value)


def _number(text: str) -> Decimal:
    if not re.fullmatch(r"[-+]?[0-9]{1,99}(\.[0-9]{1,99})?([eE][-+]?[0-9]{1,3})?", text):
        raise ExpressionError("the text is not a number")
    return Decimal(text)


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,99}", text):
        raise ExpressionError("the text is not an integer")
    return _integer(int(text))


def _quotient(left: int, right: int) -> int:
    """Rounds toward zero, as CEL does and Python does not."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _check_length(length: int) -> None:
    if length > MAX_TEXT:
        raise ExpressionError(f"a text passed {MAX_TEXT >> 20} MiB")


def _join(parts: list[Any], separator: str = "") -> str:
    if not all(isinstance(part, str) for part in parts):
        raise ExpressionError("join takes a list of strings. Use map(x, string(x)) first")
    _check_length(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


def _replace(text: str, old: str, new: str) -> str:
    _check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _substring(text: str, start: int, end: int | None = None) -> str:
    if not 0 <= start <= (len(text) if end is None else end) <= len(text):
        raise ExpressionError(f"the range lies outside a text of {len(text)} characters")
    return text[start:end]


def _item(items: list[Any], index: int) -> Any:
    if not 0 <= index < len(items):
        raise ExpressionError(f"a list of {len(items)} has no item {index}")
    return items[index]


def _entry(fields: dict[str, Any], name: str) -> Any:
    try:
        return fields[name]
    except KeyError:
        raise ExpressionError("the object has no such field") from None


@lru_cache(maxsize=64)
def _pattern(pattern: str) -> jsonschema_rs.Validator:
    """Compiles a regular expression that matches in linear time."""
    try:
        return validator({"pattern": pattern})
    except ValueError:
        raise ExpressionError("the pattern is no regular expression without lookaround") from None


def _arithmetic(on_integers: Callable[..., int], on_numbers: Callable[..., Any]) -> list[Overload]:
    return [
        Overload(("integer", "integer"), "integer", lambda a, b: _integer(on_integers(a, b))),
        Overload(("number", "number"), "number", lambda a, b: on_numbers(exact(a), exact(b))),
    ]


def _ordering(holds: Callable[[Any, Any], bool]) -> list[Overload]:
    return [
        Overload(("number", "number"), "boolean", lambda a, b: holds(exact(a), exact(b))),
        Overload(("string", "string"), "boolean", holds),
    ]


def _on_text(gives: str, compute: Callable[..., Any], *more: str) -> list[Overload]:
    return [Overload(("string", *more), gives, compute)]


_FUNCTIONS: dict[str, list[Overload]] = {
    "+": [
        *_arithmetic(operator.add, _UNROUNDED.add),
        Overload(("string", "string"), "string", lambda a, b: _join([a, b])),
        Overload(("array", "array"), "array", operator.add),
    ],
    "-": _arithmetic(operator.sub, _UNROUNDED.subtract),
    "*": _arithmetic(operator.mul, _UNROUNDED.multiply),
    "/": _arithmetic(_quotient, operator.truediv),
    "%": [Overload(("integer", "integer"), "integer", lambda a, b: a - b * _quotient(a, b))],
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "!": [Overload(("boolean",), "boolean", operator.not_)],
    "[]": [Overload(("array", "integer"), "", _item), Overload(("object", "string"), "", _entry)],
    "size": [Overload((kind,), "integer", len) for kind in ("string", "array", "object")],
    "int": [
        Overload(("number",), "integer", lambda number: _integer(exact(number))),
        *_on_text("integer", _whole_number),
    ],
    "double": [Overload(("number",), "number", exact), *_on_text("number", _number)],
    "string": [
        *_on_text("string", str),
        *(
            Overload((kind,), "string", lambda value: exact_json.dumps(value).decode())
            for kind in ("number", "boolean")
        ),
    ],
    "contains": _on_text("boolean", operator.contains, "string"),
    "startsWith": _on_text("boolean", str.startswith, "string"),
    "endsWith": _on_text("boolean", str.endswith, "string"),
    "matches": _on_text("boolean", lambda text, rule: _pattern(rule).is_valid(text), "string"),
    "lowerAscii": _on_text("string", lambda text: text.encode().lower().decode()),
    "upperAscii": _on_text("string", lambda text: text.encode().upper().decode()),
    "trim": _on_text("string", str.strip),
    "replace": _on_text("string", _replace, "string", "string"),
    "split": _on_text("array", lambda text, at: text.split(at) if at else list(text), "string"),
    "substring": [
        *_on_text("string", _substring, "integer"),
        *_on_text("string", _substring, "integer", "integer"),
    ],
    "join": [Overload(("array",), "string", _join), Overload(("array", "string"), "string", _join)],
}


@lru_cache(maxsize=1024)
def overloads(name: str, types: tuple[str, ...]) -> list[Overload]:
    """Returns the forms of a function that take these types, with the best first."""
    if name not in _FUNCTIONS:
        hint = suggestion(name, _FUNCTIONS).rstrip("?")
        raise ExpressionError(f"there is no function {quote(name)}{hint and '.'}{hint}")
    found = [overload for overload in _FUNCTIONS[name] if overload.accepts(types)]
    if not found:
        given = " and ".join(kind or "any" for kind in types) or "nothing"
        raise ExpressionError(f"{name} does not take {given}")
    return found
