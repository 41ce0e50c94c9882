"""The part of a contract that says what a call takes and gives. Each format fills one in."""

import re
from dataclasses import dataclass, field
from typing import Any

from skill_operator.contract.definition import Contract, ErrorCode, Example, Flag, Mocks
from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.limits import MAX_FIELDS
from skill_operator.contract.schema.checker import Checker, Mismatch
from skill_operator.contract.schema.json_schema import Schema, validator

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

    def add_example(
        self,
        value: Any,
        error: str | None,
        at: Place,
        report: Report,
        mocks: Mocks | None = None,
    ) -> None:
        if isinstance(value, dict):
            self.examples.append(
                Example(input=value, error=error, file=at.file, line=at.line, mocks=mocks)
            )
        else:
            message = 'An example must be an object of input fields, such as {"text": "hi"}.'
            report.error(at, "example", message)


def check_default(name: str, schema: Schema, at: Place, report: Report) -> None:
    """Reports a field whose default does not fit its own schema."""
    if error := next(validator(schema).iter_errors(schema["default"]), None):
        message = f"The default of {quote(name)} does not fit it: {error.message[:200]}."
        report.error(at, "default", message + " Change the default or the field.")


def check_examples(contract: Contract, report: Report) -> None:
    """Reports each example that the input schema refuses, unless it is meant to fail."""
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
