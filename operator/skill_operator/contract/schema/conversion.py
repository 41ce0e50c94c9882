"""Fills in an input's defaults, and converts text to the types that its schema declares."""

import contextlib
import copy
import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import repeat
from operator import is_
from typing import Any, NamedTuple

from skill_operator.contract import exact_json
from skill_operator.contract.names import property_name
from skill_operator.contract.schema.json_schema import Schema, types_of

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,29})")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class _Absent:
    """The type of a field that was not sent."""


_ABSENT = _Absent()


class _Converter(NamedTuple):
    convert: Callable[[Any], Any]
    """Returns its argument itself if nothing in it changes."""
    concerns: frozenset[type]
    """The types that it may change. Looking at a type is far cheaper than a call."""
    fields: Sequence[tuple[str, frozenset[type]]] = ()
    """For an object, the only fields that it may change, each with the types that concern it."""

    def may_change(self, values: list[Any]) -> bool:
        """Looks at many values with no step in Python for each."""
        types = set(map(type, values))
        if not self.fields or types != {dict}:
            return not self.concerns.isdisjoint(types)
        for name, concerns in self.fields:
            column = map(dict.get, values, repeat(name), repeat(_ABSENT))
            if not concerns.isdisjoint(map(type, column)):
                return True
        return False


def converter(schema: Schema) -> Callable[[Any], Any]:
    """Builds a function that returns its argument itself if nothing in it must change."""
    return _converter(schema).convert


def with_added_fields(text: bytes, value: object, converted: dict[str, Any]) -> bytes:
    """Adds the new fields to an object's text. Raises ValueError if an old one has changed."""
    if not isinstance(value, dict) or any(
        converted.get(name, _ABSENT) is not each for name, each in value.items()
    ):
        raise ValueError("a field has changed")
    added = {name: each for name, each in converted.items() if name not in value}
    comma = b", " if value else b""
    return b"".join((memoryview(text)[:-1], comma, exact_json.dumps(added, spaced=True)[1:]))


def _converter(schema: Schema) -> _Converter:
    """Builds a function that fills in defaults, and converts text to the schema's type.

    What cannot be converted is left as it is, for the validator to refuse.
    """
    types = types_of(schema) - {"null"}
    if len(types) != 1:
        return _KEEP
    [kind] = types
    if kind == "object" and "properties" in schema:
        return _object_converter(schema)
    if kind == "array":
        return _array_converter(schema)
    return _SCALARS.get(kind, _KEEP)


def _array_converter(schema: Schema) -> _Converter:
    item = _converter(schema.get("items", {}))

    def convert(value: Any) -> Any:
        if not isinstance(value, list) or not item.may_change(value):
            return value
        items = list(map(item.convert, value))
        return value if all(map(is_, items, value)) else items

    return _Converter(convert, frozenset({list})) if item.concerns else _KEEP


def _object_converter(schema: Schema) -> _Converter:
    fields: dict[str, Schema] = schema["properties"]
    required = set(schema.get("required", ()))
    converters = {name: _field_converter(each, name in required) for name, each in fields.items()}
    watched = [(name, it.convert, it.concerns) for name, it in converters.items() if it.concerns]
    # A model knows a field by its name in the tool's schema.
    renamed = {property_name(name): name for name in fields if property_name(name) not in fields}

    def convert(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        result = value
        if renamed and not renamed.keys().isdisjoint(value):
            unsent = {alias: name for alias, name in renamed.items() if name not in value}
            result = {unsent.get(name, name): each for name, each in value.items()}
        for name, convert_field, concerns in watched:
            each = result.get(name, _ABSENT)
            if type(each) not in concerns or (new := convert_field(each)) is each:
                continue
            if result is value:
                result = dict(value)
            if new is _ABSENT:
                del result[name]
            else:
                result[name] = new
        return result

    columns = [] if renamed else [(name, concerns) for name, _, concerns in watched]
    return _Converter(convert, frozenset({dict}), columns) if watched or renamed else _KEEP


def _field_converter(schema: Schema, is_required: bool) -> _Converter:
    """Builds the converter of a field, which takes and gives `_ABSENT` for one that is left out."""
    sent = _converter(schema)
    if is_required:
        return sent
    # Models send null for an optional field that they mean to leave out.
    null_is_absent, has_default = not _admits_null(schema), "default" in schema

    def convert(value: Any) -> Any:
        if value is _ABSENT or (value is None and null_is_absent):
            return sent.convert(copy.deepcopy(schema["default"])) if has_default else _ABSENT
        return sent.convert(value)

    more: list[type] = [type(None)] * null_is_absent + [_Absent] * has_default
    return _Converter(convert, sent.concerns.union(more))


def _admits_null(schema: Schema) -> bool:
    types = types_of(schema)
    return not types or "null" in types


def _keep(value: Any) -> Any:
    return value


def _integer(value: Any) -> Any:
    if isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else value
    if isinstance(value, float) and value.is_integer():
        return int(Decimal(repr(value)))  # int(1e23) would be 99999999999999991611392
    return int(value) if isinstance(value, Decimal) and value == int(value) else value


def _number(value: Any) -> Any:
    if isinstance(value, str) and _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        with contextlib.suppress(ValueError):
            return exact_json.loads(value)
    return value


def _boolean(value: Any) -> Any:
    return value == "true" if value in ("true", "false") else value


_KEEP = _Converter(_keep, frozenset())
_SCALARS = {
    "integer": _Converter(_integer, frozenset({str, float, Decimal})),
    "number": _Converter(_number, frozenset({str})),
    "boolean": _Converter(_boolean, frozenset({str})),
}
