"""Works out an expression's type from contracts, and finds what can never be right in it.

Types are JSON Schemas, and `{}` is a type that is not known. Null is left aside: whether a value is
null is known only when the expression runs.
"""

from collections.abc import Mapping

from skill_operator.contract.diagnostics import quote, suggestion
from skill_operator.contract.expressions.functions import overloads, type_of
from skill_operator.contract.expressions.syntax import MACROS, ExpressionError, ExpressionNode
from skill_operator.contract.schema.json_schema import Schema, types_of

Types = Mapping[str, Schema]
BOOLEAN: Schema = {"type": "boolean"}
UNTYPED_DIVISION = (
    "/ drops the fraction between integers, and no contract gives this value's type. "
    "Put it in double() or int()"
)


def kind_of(schema: Schema) -> str:
    """Returns the one type that a schema declares, or "" if it has none or several."""
    types = types_of(schema) - {"null"}
    return types.pop() if len(types) == 1 else ""


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def object_of(fields: Types) -> Schema:
    return {"type": "object", "properties": dict(fields), "additionalProperties": False}


def common(*schemas: Schema) -> Schema:
    """Returns what is known of a value that has any one of these types."""
    known = [schema for schema in schemas if schema != {"type": "null"}]
    if known and all(schema == known[0] for schema in known):
        return known[0]
    kinds = set(map(kind_of, known))
    return {"type": kinds.pop()} if len(kinds) == 1 and "" not in kinds else {}


def expect(schema: Schema, kind: str, subject: str) -> None:
    if kind_of(schema) not in ("", kind):
        raise ExpressionError(f"{subject} must be {kind}, and is {kind_of(schema)}")


def infer(node: ExpressionNode, types: Types) -> Schema:
    kind, label, operands = node
    if kind == "value":
        return {"type": type_of(label)}
    if kind == "name":
        if label not in types:
            known = ", ".join(types)
            raise ExpressionError(f"{quote(label)} means nothing here, where there is {known}")
        return types[label]
    if kind in ("field", "has"):
        field = _field(node, infer(operands[0], types))
        return BOOLEAN if kind == "has" else field
    if kind in MACROS:
        return _macro(node, types)
    return _call(node, [infer(operand, types) for operand in operands])


def _field(node: ExpressionNode, target: Schema) -> Schema:
    subject, fields = ".".join(node.operands[0].path or ["the value"]), target.get("properties", {})
    if kind_of(target) not in ("", "object"):
        raise ExpressionError(f"{subject} is {kind_of(target)}, so it has no fields")
    is_listed = fields or target.get("additionalProperties") is False
    if node.label not in fields and is_listed and target.get("additionalProperties") is not True:
        hint = suggestion(node.label, fields) or f" It has {', '.join(list(fields)[:12]) or 'none'}"
        raise ExpressionError(f"{subject} has no field {quote(node.label)}.{hint}")
    field: Schema = fields.get(node.label, {})
    return field


def _macro(node: ExpressionNode, types: Types) -> Schema:
    items = infer(node.operands[0], types)
    if kind_of(items) not in ("", "array", "object"):
        raise ExpressionError(f"{node.kind} does not take {kind_of(items)}")
    item = items.get("items", {})
    body = infer(node.operands[1], {**types, node.label: item})
    if node.kind == "map":
        return list_of(body)
    expect(body, "boolean", "a condition")
    return list_of(item) if node.kind == "filter" else BOOLEAN


def _call(node: ExpressionNode, operands: list[Schema]) -> Schema:
    name, kinds = node.label, tuple(map(kind_of, operands))
    if name == "[,]":
        return list_of(common(*operands))
    if name == "{:}":
        keys = node.operands[::2]
        if all(key.kind == "value" for key in keys):
            return object_of(dict(zip((str(k.label) for k in keys), operands[1::2], strict=True)))
        return {"type": "object"}
    if name == "?:":
        expect(operands[0], "boolean", "a condition")
        return common(*operands[1:])
    if name in ("&&", "||"):
        for operand in operands:
            expect(operand, "boolean", "a condition")
        return BOOLEAN
    if name in ("==", "!="):
        if "" not in kinds and kinds[0] != kinds[1] and set(kinds) != {"integer", "number"}:
            raise ExpressionError(f"{kinds[0]} never equals {kinds[1]}")
        return BOOLEAN
    if name == "in":
        if kinds[1] not in ("", "array", "object"):
            raise ExpressionError(f"in does not take {kinds[1]}")
        return BOOLEAN
    found = overloads(name, kinds)
    if name == "/" and len(found) > 1 and "" in kinds:
        raise ExpressionError(UNTYPED_DIVISION)
    gives = {overload.gives for overload in (found if "" in kinds else found[:1])}
    if name == "[]":
        item: Schema = operands[0].get("items", {})
        return item
    if name == "+" and gives == {"array"}:
        return list_of(common(*(operand.get("items", {}) for operand in operands)))
    return {"type": gives.pop()} if len(gives) == 1 else {}
