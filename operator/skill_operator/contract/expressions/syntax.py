"""Parses an expression into a tree."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from skill_operator.contract.diagnostics import quote

if TYPE_CHECKING:
    import lark

MAX_LENGTH = 2000
_MAX_HEIGHT = 60
MACROS = ("all", "exists", "exists_one", "filter", "map")
_GRAMMAR = r"""
?start: either | either "?" either ":" start -> choice
?either: both | either OR both -> binary
?both: relation | both AND relation -> binary
?relation: sum | relation (COMPARE | IN) sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product TIMES unary -> binary
?unary: member | "!" unary -> invert | MINUS unary -> negate
?member: primary
    | member "." NAME -> field
    | member "." NAME "(" items ")" -> method
    | member "[" start "]" -> index
?primary: NAME -> name
    | NAME "(" items ")" -> function
    | "(" start ")"
    | "[" items "]" -> list
    | "{" (start ":" start ("," start ":" start)* ","?)? "}" -> map
    | NUMBER -> number
    | STRING -> string
items: (start ("," start)* ","?)?
OR: "||"
AND: "&&"
COMPARE: /[<>=!]=|[<>]/
IN: /in\b/
PLUS: "+"
MINUS: "-"
TIMES: /[*\/%]/
NAME: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /[0-9]{1,19}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?/
STRING.2: /r"[^"\n]*"|r'[^'\n]*'|"([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'/
%ignore /\s+/
"""
_CONSTANTS = {"true": True, "false": False, "null": None}
_ESCAPES = dict(zip("abfnrtv\\\"'`?", "\a\b\f\n\r\t\v\\\"'`?", strict=True))


class ExpressionError(Exception):
    """An expression that cannot be read, cannot be right, or has no value for this data."""


class ExpressionNode(NamedTuple):
    """One node of the tree.

    `kind` is `value`, `name`, `field`, `has`, `call`, or one of MACROS. An operator is a call.
    """

    kind: str
    label: Any
    """The constant, or the name of the variable, field or function."""
    operands: "tuple[ExpressionNode, ...]" = ()

    @property
    def path(self) -> tuple[str, ...] | None:
        """The names in an expression such as `steps.stock.count`. None for any other."""
        if self.kind == "name":
            return (self.label,)
        above = self.operands[0].path if self.kind in ("field", "has") else None
        return (*above, self.label) if above else None

    def paths(self) -> Iterator[tuple[str, ...]]:
        """Yields the variables that it reads, each with the fields that follow it."""
        if path := self.path:
            yield path
            return
        for index, operand in enumerate(self.operands):
            own = self.label if self.kind in MACROS and index else None
            yield from (path for path in operand.paths() if path[0] != own)


@cache
def _parser() -> "lark.Lark":
    import lark  # Most processes never meet an expression.

    return lark.Lark(_GRAMMAR, parser="lalr")


def parse(text: str) -> ExpressionNode:
    import lark

    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"an expression may have {MAX_LENGTH} characters")
    try:
        return _tree(_parser().parse(text), _MAX_HEIGHT)
    except lark.UnexpectedInput as error:
        is_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        rest = "" if is_end else text[error.pos_in_stream :]
        raise ExpressionError(
            f"it is not CEL from {quote(rest.strip())} on" if rest else "it ends too soon"
        ) from None


def _tree(node: Any, room: int) -> ExpressionNode:
    if not room:
        raise ExpressionError(f"an expression may be {_MAX_HEIGHT} levels deep")

    def trees(*nodes: Any) -> tuple[ExpressionNode, ...]:
        return tuple(_tree(each, room - 1) for each in nodes)

    match node.data, node.children:
        case "number", [digits]:
            return ExpressionNode("value", int(digits) if digits.isdecimal() else Decimal(digits))
        case "string", [quoted]:
            return ExpressionNode("value", _unquoted(str(quoted)))
        case "name", [name] if name in _CONSTANTS:
            return ExpressionNode("value", _CONSTANTS[name])
        case "name", [name]:
            return ExpressionNode("name", str(name))
        case "field", [target, name]:
            return ExpressionNode("field", str(name), trees(target))
        case "index", _:
            target, key = trees(*node.children)
            if key.kind == "value" and isinstance(key.label, str):
                return ExpressionNode("field", key.label, (target,))
            return ExpressionNode("call", "[]", (target, key))
        case "binary", [left, operator, right]:
            return ExpressionNode("call", str(operator), trees(left, right))
        case "function", [name, items]:
            return _call(str(name), trees(*items.children))
        case "method", [target, name, items]:
            return _call(str(name), trees(target, *items.children))
        case "list", [items]:
            return ExpressionNode("call", "[,]", trees(*items.children))
        case "negate", [_, operand]:
            return ExpressionNode("call", "-", (ExpressionNode("value", 0), *trees(operand)))
    operator = {"choice": "?:", "invert": "!", "map": "{:}"}[node.data]
    return ExpressionNode("call", operator, trees(*node.children))


def _call(name: str, operands: tuple[ExpressionNode, ...]) -> ExpressionNode:
    if name == "has":
        if len(operands) != 1 or operands[0].kind != "field":
            raise ExpressionError("has takes one field, as in has(inputs.note)")
        return operands[0]._replace(kind="has")
    if name not in MACROS:
        return ExpressionNode("call", name, operands)
    if len(operands) != 3 or operands[1].kind != "name":
        raise ExpressionError(f"{name} takes a name and an expression, as in list.{name}(x, x.ok)")
    return ExpressionNode(name, operands[1].label, (operands[0], operands[2]))


def _unquoted(quoted: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code in _ESCAPES:
            return _ESCAPES[code]
        if len(code) == 1 or int(code[1:], 16) > 0x10FFFF:
            raise ExpressionError(f"{escape[0]} is no escape. For a pattern, write r'...'")
        return chr(int(code[1:], 16))

    if quoted[0] == "r":
        return quoted[2:-1]
    return re.sub(
        r"(?a)\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)", character, quoted[1:-1]
    )
