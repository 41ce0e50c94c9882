"""Turns the `inputs` or `outputs` of a manifest into a JSON Schema."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from pydantic.alias_generators import to_camel, to_snake

from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.limits import MAX_FIELDS
from skill_operator.contract.schema import Schema, types_of, validator
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats import vocabulary
from skill_operator.loader.formats.strict_json import json_values
from skill_operator.loader.interface import check_default

_NUMBERS = ("integer", "number")
_CONSTRAINTS = {
    "minimum": _NUMBERS,
    "maximum": _NUMBERS,
    "exclusive_minimum": _NUMBERS,
    "exclusive_maximum": _NUMBERS,
    "multiple_of": _NUMBERS,
    "min_length": ("string",),
    "max_length": ("string",),
    "pattern": ("string",),
    "format": ("string",),
    "min_items": ("array",),
    "max_items": ("array",),
    "unique_items": ("array",),
}
"""Each with the types that it applies to."""
_FIELD_KEYS = {"name", "type", "title", "description", "required", "nullable", "default", "example"}
_FIELD_KEYS |= {"examples", "enum", "items", "properties", "additional_properties", *_CONSTRAINTS}
FLAG_KEYS = {"flag", "style"}
_FORMATS = jsonschema_rs.known_formats(jsonschema_rs.Draft202012)
_ALIASES = {"values": "enum", "choices": "enum", "min": "minimum", "max": "maximum"}
_UNSUPPORTED = {"$ref", "one_of", "any_of", "all_of", "not", "if", "const", "pattern_properties"}


def named_entries(node: Node, key: str, report: Report) -> Iterator[tuple[str, Node]]:
    """The entries of a mapping, or those of a list in which each gives its own name."""
    if isinstance(node.value, str):
        message = f"Expected a list of entries with a {key}, not {quote(node.text)}."
        report.error(node.at, "field", message)
    yield from node.entries.items()
    for item in node.items:
        if name := item.entries.get(key, Node(None, item.at)).text:
            yield name, item
        else:
            report.error(item.at, "field", f"This entry has no {key}. Add '{key}: ...'.")


def json_value(node: Node, schema: Schema) -> Any:
    """A YAML value as JSON. The field's type decides what an unquoted `no` or `1.10` is."""
    if isinstance(node.value, dict):
        fields = schema.get("properties", {})
        return {key: json_value(each, fields.get(key, {})) for key, each in node.value.items()}
    if isinstance(node.value, list):
        return [json_value(each, schema.get("items", {})) for each in node.value]
    types = types_of(schema)
    if node.value is None or "string" in types or (node.quoted and not types):
        return node.value
    if "boolean" in types:
        return vocabulary.BOOLEANS.get(node.text.lower(), node.value)
    try:
        [(value, _)] = json_values(node.text)
    except ValueError:
        return node.value
    return value


class SchemaBuilder:
    """Builds a schema. Inputs are closed to unknown fields; outputs are open to them."""

    def __init__(self, report: Report, *, closed: bool) -> None:
        self._report = report
        self._closed = closed
        self._count = 0
        self.top: dict[str, Node] = {}
        """The fields that are not nested in another."""

    def root(self, node: Node) -> Schema:
        kind = node.entries.get("type")
        whole = kind and kind.text == "object" and "properties" in node.entries
        self.top = dict(
            named_entries(node.entries["properties"] if whole else node, "name", Report())
        )
        if whole:
            return self._field("the object", node)
        return {"type": "object"} | self._properties(node, required=not self._closed)

    def _properties(self, node: Node, *, required: bool) -> Schema:
        schema: Schema = {"properties": {}}
        for name, each in named_entries(node, "name", self._report):
            self._count += 1
            if self._count > MAX_FIELDS:
                self._report.error(node.at, "limit", f"There are over {MAX_FIELDS} fields.")
                break
            if name in schema["properties"]:
                message = f"The field {quote(name)} is listed twice. Keep one."
                self._report.error(each.at, "field", message)
                continue
            vocabulary.refuse_placeholder(name, each.at, self._report)
            schema["properties"][name] = self._field(name, each)
            flag = each.entries.get("required")
            if self._flag(flag) if flag and not isinstance(flag.value, list) else required:
                schema.setdefault("required", []).append(name)
        return schema | ({"additionalProperties": False} if self._closed else {})

    def _field(self, name: str, node: Node) -> Schema:
        errors = self._report.errors
        keys = self._keys(name, node) if isinstance(node.value, dict) else {"type": node}
        schema = self._type(name, keys, node)
        if "description" in keys:
            schema["description"] = keys["description"].text
            vocabulary.refuse_placeholder(schema["description"], node.at, self._report)
        if "items" in keys:
            schema["items"] = self._field(name, keys["items"])
        if "properties" in keys:
            schema |= self._properties(keys["properties"], required=False)
        if "additional_properties" in keys:
            schema["additionalProperties"] = self._flag(keys["additional_properties"])
        for each in keys["required"].items if "required" in keys else ():
            if each.text not in schema.get("properties", {}):
                message = f"{quote(each.text)} is required but is not among the properties."
                self._report.error(each.at, "field", message)
            elif each.text not in schema.setdefault("required", []):
                schema["required"].append(each.text)
        if "enum" in keys:
            schema["enum"] = self._enum(keys["enum"], schema)
        for key in filter(keys.__contains__, _CONSTRAINTS):
            self._constrain(schema, key, keys[key])
        if "nullable" in keys and self._flag(keys["nullable"]) and "type" in schema:
            schema["type"] = [schema["type"], "null"]
            schema.get("enum", []).append(None)
        if "example" in keys:
            schema["examples"] = [json_value(keys["example"], schema)]
        if "default" in keys and keys["default"].value is not None:
            schema["default"] = json_value(keys["default"], schema)
            if self._report.errors == errors:
                check_default(name, schema, keys["default"].at, self._report)
        return schema

    def _keys(self, name: str, node: Node) -> dict[str, Node]:
        keys = {}
        for typed, each in node.entries.items():
            key = _ALIASES.get(typed, to_snake(typed))
            keys[key] = each
            if key in _UNSUPPORTED:
                message = f"{quote(typed)} is not supported. Spell the field out with one type."
                self._report.error(each.at, "field", message)
            elif key in FLAG_KEYS and self._closed and self.top.get(name) is node:
                continue
            elif key not in _FIELD_KEYS:
                hint = suggestion(key, {*_FIELD_KEYS, *_ALIASES, *FLAG_KEYS} - {key})
                self._report.warning(each.at, "unknown-key", f"{quote(typed)} is not read.{hint}")
        return keys

    def _type(self, name: str, keys: dict[str, Node], node: Node) -> Schema:
        if (kind := keys.get("type")) and kind.text not in ("", "enum"):
            return vocabulary.type_schema(kind.text, kind.at, self._report)
        if "enum" in keys:
            values = keys["enum"].items
            whole = all(not v.quoted and re.fullmatch(r"0|-?[1-9][0-9]*", v.text) for v in values)
            return {"type": "integer" if whole else "string"}
        if "properties" in keys or "items" in keys:
            return {"type": "array" if "items" in keys else "object"}
        fix = "values: [a, b]" if kind and kind.text else "type: string"
        self._report.error(node.at, "type", f"{quote(name)} is incomplete. Add '{fix}'.")
        return {}

    def _enum(self, node: Node, schema: Schema) -> list[Any]:
        values = [json_value(each, schema) for each in node.items]
        if not values or not all(map(validator(schema).is_valid, values)):
            message = "Expected a list of values of the field's type, such as [short, long]."
            self._report.error(node.at, "field", message)
        return values

    def _constrain(self, schema: Schema, key: str, node: Node) -> None:
        if "type" in schema and schema["type"] not in _CONSTRAINTS[key]:
            message = f"{key} applies to {' or '.join(_CONSTRAINTS[key])}, not {schema['type']}."
            add = self._report.warning if key == "format" else self._report.error
            add(node.at, "constraint", message + " Remove it or change the type.")
            return
        kind = {"pattern": "string", "format": "string", "unique_items": "boolean"}.get(key)
        rule = {to_camel(key): json_value(node, {"type": kind or "number"})}
        try:
            validator(rule)
        except ValueError:
            fix = "Use a regular expression with no lookaround or backreference."
            fix = fix if key == "pattern" else f"Use a {kind or 'number in its range'}."
            self._report.error(node.at, "constraint", f"{quote(node.text)} is no {key}. {fix}")
            return
        if key == "format" and node.text not in _FORMATS:
            message = f"The format {quote(node.text)} is unknown, so it is not checked."
            self._report.warning(node.at, "constraint", message + suggestion(node.text, _FORMATS))
        schema |= rule
        low = to_camel(key.replace("max", "min"))
        if key.startswith("max") and low in schema and schema[low] > schema[to_camel(key)]:
            self._report.error(node.at, "constraint", f"{key} is below the minimum. Swap them.")

    def _flag(self, node: Node) -> bool:
        if node.text.lower() not in vocabulary.REQUIRED:
            self._report.error(node.at, "field", f"Expected true or false, not {quote(node.text)}.")
        return vocabulary.REQUIRED.get(node.text.lower(), False)
