"""Reads and compiles JSON Schemas."""

from typing import Any

import jsonschema_rs

Schema = dict[str, Any]

_OPTIONS: dict[str, Any] = {
    "validate_formats": True,
    "pattern_options": jsonschema_rs.RegexOptions(),
    "offline": True,
}


def validator(schema: Schema, mask: str | None = None) -> jsonschema_rs.Validator:
    """Compiles a schema. It checks formats, matches patterns in linear time and fetches nothing."""
    return jsonschema_rs.Draft202012Validator(schema, mask=mask, **_OPTIONS)


def text_validator(schema: Schema) -> jsonschema_rs.JsonTextValidator:
    return jsonschema_rs.JsonTextValidator(schema, draft=jsonschema_rs.Draft202012, **_OPTIONS)


def types_of(schema: Schema) -> set[str]:
    """Returns the types that a schema declares, and none if it admits any type."""
    declared = schema.get("type", [])
    return {declared} if isinstance(declared, str) else set(declared)
