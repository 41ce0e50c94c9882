"""The stage that refuses a call which needs a person's confirmation and does not have it.

It needs one if its skill asks for that, or any skill that it may call.
"""

import contextlib

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.context import Call
from skill_operator.calls.stages.choose import Choice
from skill_operator.contract import exact_json

_MAX_FINDINGS = 64 * 2**10


def lacks_confirmation(choice: Choice, call: Call) -> bool:
    request = call.request
    if request.confirmed or request.precheck_only:
        return False
    if choice.target.traits.uses_others:
        return choice.route.graph.needs_confirmation(choice.target.revision)
    return choice.target.traits.needs_confirmation


def ask_for_confirmation(choice: Choice, precheck: Reply | None = None) -> Failure:
    """Returns the refusal, with what the pre-check found."""
    message = f"{choice.route.key.name} runs only once a person has confirmed"
    if not precheck or precheck.text == b"null":
        return Failure(ErrorKind.CONFIRMATION_REQUIRED, message)
    text = exact_json.without_lone_surrogates(precheck.text)
    findings: object = f"{text[:_MAX_FINDINGS].decode(errors='ignore')}... of {len(text)} bytes"
    if len(text) <= _MAX_FINDINGS:
        with contextlib.suppress(ValueError):
            findings = exact_json.loads(text)
    return Failure(ErrorKind.CONFIRMATION_REQUIRED, message, findings=findings)
