"""Turns the `inputs` or `outputs` of a manifest into a JSON Schema."""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from pydantic.alias_generators import to_camel, to_snake

from skill_operator.contract import exact_json
from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.limits import MAX_FIELDS
from skill_operator.contract.schema.json_schema import Schema, types_of, validator
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats import vocabulary
from skill_operator.loader.formats.strict_json import one_json_value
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
"""The keys that constrain a value, each with the types that it applies to."""
_FIELD_KEYS = {"name", "type", "title", "description", "required", "nullable", "default", "example"}
_FIELD_KEYS |= {"examples", "enum", "items", "properties", "additional_properties", *_CONSTRAINTS}
FLAG_KEYS = {"flag", "style"}
_FORMATS = jsonschema_rs.known_formats(jsonschema_rs.Draft202012)
_ALIASES = {"values": "enum", "choices": "enum", "min": "minimum", "max": "maximum"}
_UNSUPPORTED = {"$ref", "one_of", "any_of", "all_of", "not", "if", "const", "pattern_properties"}


def named_entries(node: Node, key: str, report: Report) -> Iterator[tuple[str, Node]]:
    """Yields each entry of a mapping with its key, or each item of a list with its own `key`."""
    if isinstance(node.value, str):
        message = f"Expected a list of entries with a {key}, not {quote(node.text)}."
        report.error(node.at, "field", message)
    yield from node.entries.items()
    for item in node.items:
        if name := item.child(key).text:
            yield name, item
        else:
            report.error(item.at, "field", f"This entry has no {key}. Add '{key}: ...'.")


def json_value(node: Node, schema: Schema, *, exact: bool = False) -> Any:
    """Returns a YAML value as JSON. The field's type decides what a bare `no` or `1.10` is.

    With `exact`, a number keeps all its digits.
    """
    if isinstance(node.value, dict):
        fields = schema.get("properties", {})
        return {
            key: json_value(each, fields.get(key, {}), exact=exact)
            for key, each in node.value.items()
        }
    if isinstance(node.value, list):
        return [json_value(each, schema.get("items", {}), exact=exact) for each in node.value]
    types = types_of(schema)
    if node.value is None or "string" in types or (node.quoted and not types):
        return node.value
    if "boolean" in types:
        return vocabulary.BOOLEANS.get(node.text.lower(), node.value)
    try:
        value = one_json_value(node.text)
        return exact_json.loads(node.text) if exact else value
    except ValueError:
        return node.value


class SchemaBuilder:
    """Builds one schema. That of the inputs is closed to unknown fields, that of outputs open."""

    def __init__(self, report: Report, *, closed: bool) -> None:
        self._report = report
        self._closed = closed
        self._count = 0
        self.top: dict[str, Node] = {}
        """The fields that are not nested in another."""

    def root(self, node: Node) -> Schema:
        """Reads a list of fields, a mapping of them by name, or a JSON Schema object."""
        is_json_schema = node.child("type").text == "object" and "properties" in node.entries
        fields = node.child("properties") if is_json_schema else node
        # Faults are dropped here, since reading the fields below reports them.
        self.top = dict(named_entries(fields, "name", Report()))
        if is_json_schema:
            return self._field("the object", node)
        return {"type": "object"} | self._properties(node, required=not self._closed)

    def _properties(self, node: Node, *, required: bool) -> Schema:
        """Reads an object's fields. `required` applies to those that do not say."""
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
            if self._is_required(each, default=required):
                schema.setdefault("required", []).append(name)
        if self._closed:
            schema["additionalProperties"] = False
        return schema

    def _is_required(self, field: Node, *, default: bool) -> bool:
        stated = field.entries.get("required")
        # A list under `required` is about the field's own properties.
        if stated is None or isinstance(stated.value, list):
            return default
        return self._boolean(stated)

    def _field(self, name: str, node: Node) -> Schema:
        errors_before = self._report.errors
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
            schema["additionalProperties"] = self._boolean(keys["additional_properties"])
        if "required" in keys:
            self._require(schema, keys["required"].items)
        if "enum" in keys:
            schema["enum"] = self._enum(keys["enum"], schema)
        for key in _CONSTRAINTS:
            if key in keys:
                self._constrain(schema, key, keys[key])
        if "nullable" in keys and self._boolean(keys["nullable"]) and "type" in schema:
            schema["type"] = [schema["type"], "null"]
            if "enum" in schema:
                schema["enum"].append(None)
        if "example" in keys:
            schema["examples"] = [json_value(keys["example"], schema)]
        if "default" in keys and keys["default"].value is not None:
            schema["default"] = json_value(keys["default"], schema)
            if self._report.errors == errors_before:
                check_default(name, schema, keys["default"].at, self._report)
        return schema

    def _require(self, schema: Schema, names: list[Node]) -> None:
        for name in names:
            if name.text not in schema.get("properties", {}):
                message = f"{quote(name.text)} is required but is not among the properties."
                self._report.error(name.at, "field", message)
            elif name.text not in schema.get("required", ()):
                schema.setdefault("required", []).append(name.text)

    def _keys(self, name: str, node: Node) -> dict[str, Node]:
        """Returns a field's keys by their canonical names, and reports those that are not read."""
        may_have_flag = self._closed and self.top.get(name) is node
        keys = {}
        for written, each in node.entries.items():
            key = _ALIASES.get(written, to_snake(written))
            keys[key] = each
            if key in _UNSUPPORTED:
                message = f"{quote(written)} is not supported. Spell the field out with one type."
                self._report.error(each.at, "field", message)
            elif key not in _FIELD_KEYS and not (key in FLAG_KEYS and may_have_flag):
                hint = suggestion(key, {*_FIELD_KEYS, *_ALIASES, *FLAG_KEYS} - {key})
                # A misspelt rule would let in the input that it was written to keep out.
                guards = (*_CONSTRAINTS, "required", "enum") if self._closed else ()
                message = f"{quote(written)} is not read.{hint}"
                self._report.unknown_key(each.at, key, guards, message)
        return keys

    def _type(self, name: str, keys: dict[str, Node], node: Node) -> Schema:
        """Returns the type that a field states, or else the one that its other keys imply."""
        if (kind := keys.get("type")) and kind.text not in ("", "enum"):
            return vocabulary.type_schema(kind.text, kind.at, self._report)
        if "enum" in keys:
            integers = all(
                not each.quoted and re.fullmatch(r"0|-?[1-9][0-9]*", each.text)
                for each in keys["enum"].items
            )
            return {"type": "integer" if integers else "string"}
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
            if key == "pattern":
                fix = "Use a regular expression with no lookaround or backreference."
            else:
                fix = f"Use a {kind or 'number in its range'}."
            self._report.error(node.at, "constraint", f"{quote(node.text)} is no {key}. {fix}")
            return
        if key == "format" and node.text not in _FORMATS:
            message = f"The format {quote(node.text)} is unknown, so it is not checked."
            self._report.warning(node.at, "constraint", message + suggestion(node.text, _FORMATS))
        schema |= rule
        low = to_camel(key.replace("max", "min"))
        if key.startswith("max") and low in schema and schema[low] > schema[to_camel(key)]:
            self._report.error(node.at, "constraint", f"{key} is below the minimum. Swap them.")

    def _boolean(self, node: Node) -> bool:
        if node.text.lower() not in vocabulary.REQUIRED:
            self._report.error(node.at, "field", f"Expected true or false, not {quote(node.text)}.")
        return vocabulary.REQUIRED.get(node.text.lower(), False)
