"""What a call takes and gives, whether Markdown, a manifest or the script shape declares it."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from skill_operator.contract.definition import Contract, ErrorCode, Example, Flag
from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.limits import MAX_DEPTH, MAX_FIELDS
from skill_operator.contract.schema import Checker, Mismatch, Schema, validator

_CODE = re.compile(r"[A-Za-z0-9](?:[-.:\w]{0,62}[A-Za-z0-9])?", re.A)


@dataclass
class Interface:
    input_schema: Schema | None = None
    output_schema: Schema | None = None
    examples: list[Example] = field(default_factory=list)
    errors: dict[str, ErrorCode] = field(default_factory=dict)
    flags: list[Flag] | None = None

    def add_error(self, code: str, meaning: str, hint: str, at: Place, report: Report) -> None:
        if not _CODE.fullmatch(code):
            report.error(at, "error-code", f"{quote(code)} is not a code such as E_SKILL_001.")
        elif code in self.errors:
            report.error(at, "error-code", f"The code {code} is listed twice. Keep one.")
        self.errors[code] = ErrorCode(meaning=meaning, hint=hint)

    def add_example(self, value: Any, error: str | None, at: Place, report: Report) -> None:
        if isinstance(value, dict):
            self.examples.append(Example(input=value, error=error, file=at.file, line=at.line))
        else:
            message = 'An example must be an object of input fields, such as {"text": "hi"}.'
            report.error(at, "example", message)


def script_interface(scripts: list[str]) -> Interface:
    def files(description: str) -> Schema:
        encoded = {
            "type": "object",
            "properties": {"base64": {"type": "string"}},
            "required": ["base64"],
            "additionalProperties": False,
        }
        return {
            "type": "object",
            "description": description + ', by relative path: text, or {"base64": ...}.',
            "additionalProperties": {"anyOf": [{"type": "string"}, encoded]},
        }

    inputs = {
        "script": {"type": "string", "enum": scripts, "description": "The script to run."},
        "args": {
            "type": "array",
            "items": {"type": "string"},
            "default": [],
            "description": "Its command-line arguments.",
        },
        "stdin": {"type": "string", "default": "", "description": "Its standard input."},
        "files": files("Files to put in its empty workspace") | {"default": {}},
    }
    outputs = {
        "exit_code": {"type": "integer"},
        "stdout": {"type": "string"},
        "stderr": {"type": "string"},
        "files": files("Files that it wrote in its workspace"),
    }
    return Interface(
        {
            "type": "object",
            "properties": inputs,
            "required": ["script"],
            "additionalProperties": False,
        },
        {"type": "object", "properties": outputs, "required": list(outputs)},
    )


def check_default(name: str, schema: Schema, at: Place, report: Report) -> None:
    if error := next(validator(schema).iter_errors(schema["default"]), None):
        message = f"The default of {quote(name)} does not fit it: {error.message[:200]}."
        report.error(at, "default", message + " Change the default or the field.")


def check_examples(contract: Contract, report: Report) -> None:
    if len(contract.examples) > MAX_FIELDS:
        message = f"There are over {MAX_FIELDS} examples. Keep the ones that matter."
        report.error(Place(contract.document), "limit", message)
        return
    checker = Checker(contract)
    for example in contract.examples:
        try:
            checker.input(example.input)
        except Mismatch as mismatch:
            if example.error is None:
                report.error(
                    Place(example.file, example.line),
                    "example",
                    f"The contract refuses this example ({mismatch}). Correct it or, if it is "
                    "meant to fail, name a code from the error table beside it.",
                )


def json_values(text: str) -> Iterator[tuple[Any, int]]:
    """Each JSON value in a text, with the count of lines above it. Raises ValueError."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
    )
    cursor = lines = 0
    while match := re.compile(r"\S").search(text, cursor):
        lines += text.count("\n", cursor, match.start())
        try:
            value, cursor = decoder.raw_decode(text, match.start())
            _check_nested(value, 0)
        except RecursionError:
            raise ValueError(f"it is nested over {MAX_DEPTH} levels deep") from None
        yield value, lines
        lines += text.count("\n", match.start(), cursor)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {quote(key)} appears twice")
        result[key] = value
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{quote(text)} is not a JSON number")
    return number


def _check_nested(value: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()  # Refuses half of a surrogate pair, which nothing downstream can store.
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_nested(each, depth + 1)
