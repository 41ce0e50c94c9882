"""Checks each call's input and output against the contract."""

import contextlib
import copy
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationErrorKind as Kind

from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.layout import is_safe
from skill_operator.contract.names import property_name

Schema = dict[str, Any]
_Convert = Callable[[Any], Any]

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
        self._convert = _converter(self._schema)
        self._input = validator(self._schema)
        self._output = validator(contract.output_schema or {}, mask="the value")
        self._output_text = jsonschema_rs.JsonTextValidator(
            contract.output_schema or {}, draft=jsonschema_rs.Draft202012, **_OPTIONS
        )
        self._sends_files = contract.shape == Shape.SCRIPT
        self._refuses_commands = self._sends_files and not contract.takes_commands

    def input(self, value: object) -> dict[str, Any]:
        """Returns the input as the skill receives it: with defaults, and with `"7"` made `7`."""
        converted: dict[str, Any] = self._convert(value)
        if self._refuses_commands and isinstance(converted, dict) and "command" in converted:
            message = f"this skill runs only its scripts. {SHELL_ADVICE}"
            raise Mismatch([_problem(["command"], message, "unknown")])
        _check(self._input, converted)
        if self._sends_files:
            for path in converted.get("files", ()):
                if not is_safe(path.removeprefix("./")):
                    message = "must be a relative path that stays in the workspace"
                    raise Mismatch([_problem(["files", path], message, "invalid")])
        return converted

    def output(self, value: object) -> None:
        """Checks an output. The messages quote no value, since they reach Events and logs."""
        _check(self._output, value)

    def output_text(self, text: bytes) -> None:
        """Checks an output as JSON text, which is parsed only if there is a fault to describe."""
        text = exact_json.without_lone_surrogates(text)
        # The text validator's errors are not used, since each holds a copy of the value at a
        # hundred times the size. It also refuses to read more than 128 levels.
        with contextlib.suppress(ValueError):
            if self._output_text.is_valid(text):
                return
        try:
            value = exact_json.loads(text.decode())
        except ValueError as error:
            raise Mismatch([_problem([], f"it is not JSON: {error}", "invalid")]) from None
        self.output(value)


def validator(schema: Schema, mask: str | None = None) -> jsonschema_rs.Validator:
    """Compiles a schema. It checks formats, matches patterns in linear time and fetches nothing."""
    return jsonschema_rs.Draft202012Validator(schema, mask=mask, **_OPTIONS)


def types_of(schema: Schema) -> set[str]:
    """Returns the types that a schema declares, and none if it admits any type."""
    declared = schema.get("type", [])
    return {declared} if isinstance(declared, str) else set(declared)


def _check(compiled: jsonschema_rs.Validator, value: Any) -> None:
    try:
        if compiled.is_valid(value):
            return
        problems = (each for error in compiled.iter_errors(value) for each in _problems(error))
        found = list(islice(problems, _MAX_PROBLEMS))
    except ValueError:
        found = [_problem([], "the value is nested too deeply or is not valid JSON", "invalid")]
    raise Mismatch(found)


def _problems(error: jsonschema_rs.ValidationError) -> Iterator[dict[str, str]]:
    path, kind = error.instance_path, error.kind
    if isinstance(kind, Kind.Required):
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


def _problem(path: list[Any], message: str, problem: str) -> dict[str, str]:
    return {"field": ".".join(map(str, path))[:200], "message": message, "problem": problem}


def _converter(schema: Schema) -> _Convert:
    """Builds a function that fills in defaults, and converts text to the schema's type.

    What cannot be converted is left as it is, for the validator to refuse.
    """
    types = types_of(schema) - {"null"}
    if len(types) != 1:
        return _keep
    [kind] = types
    if kind == "object" and "properties" in schema:
        return _object_converter(schema)
    if kind == "array" and (item := _converter(schema.get("items", {}))) is not _keep:
        return lambda value: [item(each) for each in value] if isinstance(value, list) else value
    return {"integer": _integer, "number": _number, "boolean": _boolean}.get(kind, _keep)


def _object_converter(schema: Schema) -> _Convert:
    fields: dict[str, Schema] = schema["properties"]
    converters = {name: _converter(field) for name, field in fields.items()}
    optional = fields.keys() - set(schema.get("required", ()))
    defaults = {
        name: field["default"]
        for name, field in fields.items()
        if name in optional and "default" in field
    }
    # Models send null for an optional field that they mean to leave out.
    null_is_absent = {name for name in optional if not _admits_null(fields[name])}

    # A model knows a field by its name in the tool's schema.
    renamed = {property_name(name): name for name in fields if property_name(name) not in fields}

    def convert(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if renamed:
            unsent = {alias: name for alias, name in renamed.items() if name not in value}
            value = {unsent.get(name, name): each for name, each in value.items()}
        result = {
            name: converters.get(name, _keep)(each)
            for name, each in value.items()
            if each is not None or name not in null_is_absent
        }
        for name, default in defaults.items():
            if name not in result:
                result[name] = converters[name](copy.deepcopy(default))
        return result

    return convert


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
