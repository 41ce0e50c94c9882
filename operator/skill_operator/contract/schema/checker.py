"""Checks each call's input and output against the contract."""

import codecs
import contextlib
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationErrorKind as Kind

from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.layout import is_safe
from skill_operator.contract.schema.conversion import converter, with_added_fields
from skill_operator.contract.schema.json_schema import text_validator, validator

SHELL_ADVICE = (
    "To turn commands on, set 'shell: true' in the Skill's spec or in values.yaml, and grant it "
    "with a SkillPolicy's 'shell: true' (locally, --shell)"
)

_MAX_PROBLEMS = 20
_TYPE_NAMES = {
    "string": "a string",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_RULES: dict[type, str] = {
    Kind.Minimum: "must be at least {0.limit}",
    Kind.Maximum: "must be at most {0.limit}",
    Kind.ExclusiveMinimum: "must be more than {0.limit}",
    Kind.ExclusiveMaximum: "must be less than {0.limit}",
    Kind.MultipleOf: "must be a multiple of {0.multiple_of}",
    Kind.MinLength: "must have a length of at least {0.limit}",
    Kind.MaxLength: "must have a length of at most {0.limit}",
    Kind.MinItems: "must have {0.limit} or more items",
    Kind.MaxItems: "must have {0.limit} or fewer items",
    Kind.UniqueItems: "must not repeat an item",
    Kind.Pattern: "must match the pattern {0.pattern}",
    Kind.Format: "must be a valid {0.format}",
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
        self._convert = converter(self._schema)
        self._input = validator(self._schema)
        self._output = validator(contract.output_schema or {}, mask="the value")
        self._output_text = text_validator(contract.output_schema or {})
        self._sends_files = contract.shape == Shape.SCRIPT
        # Parsers differ on which value of a repeated key counts. A runner writes a script's reply.
        self._minds_repeats = bool(contract.output_schema) and not self._sends_files
        self._refuses_commands = self._sends_files and not contract.takes_commands

    @cached_property
    def _input_text(self) -> jsonschema_rs.JsonTextValidator:
        return text_validator(self._schema)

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
                text = with_added_fields(text, value, converted)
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
        """Checks an output, and returns its text."""
        try:
            if self._minds_repeats:
                exact_json.check_unique_keys(text)
            self._check_output_text(text)
        except exact_json.RepeatedKey:  # The key is not named, since it may be the call's data.
            raise Mismatch([_problem([], "an object repeats a key", "invalid")]) from None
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
    elif isinstance(kind, Kind.Type):
        names = (words for name, words in _TYPE_NAMES.items() if name in kind.types)
        yield _problem(path, f"must be {' or '.join(names)}", "invalid")
    elif rule := _RULES.get(type(kind)):
        yield _problem(path, rule.format(kind)[:240], "invalid")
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
