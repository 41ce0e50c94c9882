"""Checks each call's input and output against the contract."""

import codecs
import contextlib
import copy
import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import islice, repeat
from operator import is_
from typing import Any, NamedTuple

import jsonschema_rs
from jsonschema_rs import ValidationErrorKind as Kind

from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.layout import is_safe
from skill_operator.contract.names import property_name

Schema = dict[str, Any]

SHELL_ADVICE = (
    "To turn commands on, set 'shell: true' in the Skill's spec or in values.yaml, and grant it "
    "with a SkillPolicy's 'shell: true' (locally, --shell)"
)

_MAX_PROBLEMS = 20
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,29})")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_OPTIONS: dict[str, Any] = {
    "validate_formats": True,
    "pattern_options": jsonschema_rs.RegexOptions(),
    "offline": True,
}


class Mismatch(Exception):
    """A value that the contract refuses."""

    def __init__(self, problems: list[dict[str, str]]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "; ".join(
            f"{each['field']}: {each['message']}" if each["field"] else each["message"]
            for each in self.problems
        )


class Checker:
    """Compiles a contract's schemas once, for use on every call."""

    def __init__(self, contract: Contract) -> None:
        self._schema = contract.input_schema or {"type": "object"}
        self._convert = _converter(self._schema).convert
        self._input = validator(self._schema)
        self._output = validator(contract.output_schema or {}, mask="the value")
        self._output_text = _text_validator(contract.output_schema or {})
        self._sends_files = contract.shape == Shape.SCRIPT
        # Parsers differ on which value of a repeated key counts. A runner writes a script's reply.
        self._minds_repeats = bool(contract.output_schema) and not self._sends_files
        self._refuses_commands = self._sends_files and not contract.takes_commands

    @cached_property
    def _input_text(self) -> jsonschema_rs.JsonTextValidator:
        return _text_validator(self._schema)

    def input(self, value: object) -> dict[str, Any]:
        """Returns the input as the skill receives it: with defaults, and with `"7"` made `7`.

        The result shares the parts that did not change with the argument.
        """
        converted: dict[str, Any] = self._convert(value)
        self._check_command(converted)
        _check(self._input, converted)
        self._check_files(converted)
        return converted

    def input_text(self, text: bytes) -> bytes | None:
        """Returns the caller's own text on one line, with the defaults that it left out added.

        Returns None if anything else must change, or may be wrong. `input` then decides.
        """
        try:
            value, is_exact = exact_json.skim(text)
            converted = self._convert(value)
            # Strict JSON has line breaks only between its tokens.
            text = text.strip().replace(b"\n", b" ").replace(b"\r", b" ")
            if converted is not value:
                text = _extended(text, value, converted)
            if not (
                self._input.is_valid(converted) if is_exact else self._input_text.is_valid(text)
            ):
                return None
            if self._sends_files:
                self._check_command(converted)
                self._check_files(converted)
        except (ValueError, Mismatch):
            return None
        return text

    def _check_command(self, input: object) -> None:
        if self._refuses_commands and isinstance(input, dict) and "command" in input:
            message = f"this skill runs only its scripts. {SHELL_ADVICE}"
            raise Mismatch([_problem(["command"], message, "unknown")])

    def _check_files(self, input: dict[str, Any]) -> None:
        for path in input.get("files", ()) if self._sends_files else ():
            if not is_safe(path.removeprefix("./")):
                message = "must be a relative path that stays in the workspace"
                raise Mismatch([_problem(["files", path], message, "invalid")])

    def output(self, value: object) -> None:
        """Checks an output. The messages quote no value, since they reach Events and logs."""
        _check(self._output, value)

    def is_plain_output(self, text: bytes) -> bool:
        """Says whether it meets the contract as strict JSON that every caller's parser can read."""
        if exact_json.may_hold_huge_integer(text) or not self._fits_output(text):
            return False
        return not self._minds_repeats or exact_json.has_unique_keys(text)

    def _fits_output(self, text: bytes) -> bool:
        try:
            return not text.startswith(codecs.BOM_UTF8) and self._output_text.is_valid(text)
        except ValueError:
            return False

    def output_text(self, text: bytes) -> bytes:
        """Checks an output, and returns the text that was checked, which repeats no key."""
        try:
            if self._minds_repeats:
                text = exact_json.without_repeated_keys(text)
            self._check_output_text(text)
        except ValueError as error:
            raise Mismatch([_problem([], f"it is not JSON: {error}", "invalid")]) from None
        return text

    def _check_output_text(self, text: bytes) -> None:
        # The text validator's errors are not used, since each holds a copy of the value at a
        # hundred times the size.
        if self._fits_output(text):
            return
        # It refuses lone surrogates, and to read more than 128 levels.
        written, text = text, exact_json.without_lone_surrogates(text)
        if text is not written and self._fits_output(text):
            return
        self.output(exact_json.loads(text.decode()))


def validator(schema: Schema, mask: str | None = None) -> jsonschema_rs.Validator:
    """Compiles a schema. It checks formats, matches patterns in linear time and fetches nothing."""
    return jsonschema_rs.Draft202012Validator(schema, mask=mask, **_OPTIONS)


def _text_validator(schema: Schema) -> jsonschema_rs.JsonTextValidator:
    return jsonschema_rs.JsonTextValidator(schema, draft=jsonschema_rs.Draft202012, **_OPTIONS)


def _extended(text: bytes, value: object, converted: dict[str, Any]) -> bytes:
    """Adds the new fields to an object's text. Raises ValueError if an old one has changed."""
    if not isinstance(value, dict) or any(
        converted.get(name, _ABSENT) is not each for name, each in value.items()
    ):
        raise ValueError("a field has changed")
    added = {name: each for name, each in converted.items() if name not in value}
    comma = b", " if value else b""
    return b"".join((memoryview(text)[:-1], comma, exact_json.dumps(added, spaced=True)[1:]))


def types_of(schema: Schema) -> set[str]:
    """Returns the types that a schema declares, and none if it admits any type."""
    declared = schema.get("type", [])
    return {declared} if isinstance(declared, str) else set(declared)


def _check(compiled: jsonschema_rs.Validator, value: Any) -> None:
    try:
        if compiled.is_valid(value):
            return
        problems = (
            each for error in compiled.iter_errors(value) for each in _problems(error, value)
        )
        found = list(islice(problems, _MAX_PROBLEMS))
    except ValueError:
        found = [_problem([], "the value is nested too deeply or is not valid JSON", "invalid")]
    raise Mismatch(found)


def _problems(error: jsonschema_rs.ValidationError, whole: Any) -> Iterator[dict[str, str]]:
    path, kind = error.instance_path, error.kind
    if _is_not_finite(whole, path):  # The validator takes it for null.
        yield _problem(path, exact_json.NOT_FINITE, "invalid")
    elif isinstance(kind, Kind.Required):
        yield _problem([*path, kind.property], "is required", "missing")
    elif isinstance(kind, Kind.AdditionalProperties):
        for name in kind.unexpected:
            yield _problem([*path, name], "is not a field of the contract", "unknown")
    elif isinstance(kind, Kind.Enum):
        options = ", ".join(map(str, kind.options[:50]))
        if len(kind.options) > 50:
            options += ", ..."
        yield _problem(path, f"must be one of: {options}", "invalid")
    else:
        # A long message loses its middle, since the value comes first in it and the rule last.
        text = error.message
        yield _problem(path, text if len(text) < 240 else f"{text[:60]}...{text[-160:]}", "invalid")


def _is_not_finite(value: Any, path: list[Any]) -> bool:
    with contextlib.suppress(LookupError, TypeError):
        for step in path:
            # A path gives a key such as "0" as a number.
            value = value[str(step) if isinstance(value, dict) else step]
    return isinstance(value, float) and not math.isfinite(value)


def _problem(path: list[Any], message: str, problem: str) -> dict[str, str]:
    return {"field": ".".join(map(str, path))[:200], "message": message, "problem": problem}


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
