"""Checks a call's input against a contract, and turns it into the text that a runner is sent."""

import traceback
from dataclasses import dataclass

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.routes import Target
from skill_operator.contract import exact_json
from skill_operator.contract.schema.checker import SHELL_ADVICE, Checker, Mismatch


class Body(exact_json.Text):
    """A request's body that nothing has parsed yet. It is refused unless it is strict JSON."""

    __slots__ = ()

    def check(self) -> None:
        try:
            exact_json.check_strict(self.json)
        except ValueError as error:
            raise _not_json(error) from None


@dataclass(slots=True)
class ValidInput:
    """An input that a revision's contract has accepted, so that it need not be checked again."""

    json: bytes
    """The input with its defaults filled in."""


def validate(target: Target, input: object) -> ValidInput:
    """Raises a Failure unless the revision can run with this input, a value or its `Text`."""
    if not target.traits.has_code:
        message = f"{target.revision.skill} holds instructions; nothing runs"
        raise Failure(
            ErrorKind.NOT_CALLABLE, message, hint=f"{ErrorKind.NOT_CALLABLE.hint} {SHELL_ADVICE}"
        )
    text = None
    if isinstance(input, exact_json.Text) and target.traits.parses_its_input:
        text = target.checker.input_text(input.json)
    return ValidInput(text or checked_json(target.checker, input))


def checked_json(checker: Checker, input: object) -> bytes:
    """Checks a value or its `Text`, and returns it as JSON with its defaults filled in."""
    try:
        return exact_json.dumps(checker.input(parsed(input)), spaced=True)
    except (Mismatch, ValueError) as error:
        # The error's frames would keep the parsed value until the next collection of cycles.
        traceback.clear_frames(error.__traceback__)
        if isinstance(error, Mismatch):
            raise Failure(ErrorKind.INVALID_INPUT, str(error), details=error.problems) from None
        raise Failure(ErrorKind.MALFORMED_JSON, f"the input is not strict JSON: {error}") from None


def parsed(input: object) -> object:
    """Returns the value of a `Text`, and any other input as it is.

    A value takes far more memory than its text, so do not keep it across an `await`.
    """
    if not isinstance(input, exact_json.Text):
        return input
    if isinstance(input, Body):
        input.check()
    try:
        return exact_json.loads(input.json)
    except ValueError as error:
        raise _not_json(error) from None


def _not_json(error: ValueError) -> Failure:
    return Failure(ErrorKind.MALFORMED_JSON, f"the body is not strict JSON: {error}")
