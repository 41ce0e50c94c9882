"""Rewrites an input schema so that models' APIs accept it as a tool's.

They refuse an agent's whole request if one array has no `items`, or one property has a name outside
their pattern. `Checker` accepts the changed names, so a model's arguments need no change.
"""

from skill_operator.contract.definition import Contract
from skill_operator.contract.names import property_name
from skill_operator.contract.schema.json_schema import Schema, types_of


def tool_input_schema(contract: Contract) -> Schema:
    return _accepted(contract.input_schema or {}) | {"type": "object"}


def _accepted(written: Schema) -> Schema:
    schema = dict(written)
    if "array" in types_of(schema) or "items" in schema:
        schema["items"] = _accepted(schema.get("items", {}))
    if "properties" in schema:
        schema["properties"] = {
            property_name(name): _described(name, _accepted(field))
            for name, field in schema["properties"].items()
        }
    if "required" in schema:
        schema["required"] = list(map(property_name, schema["required"]))
    return schema


def _described(name: str, field: Schema) -> Schema:
    """Puts a name that had to change into the description, since it tells what the field is."""
    if property_name(name) == name:
        return field
    return field | {"description": ": ".join(filter(None, (name, field.get("description"))))}
