"""Asks a person to confirm a call, through the client. No argument of a tool can confirm it."""

import hashlib
import json

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.validation import parsed
from skill_operator.contract import exact_json

_MAX_FIELD_CHARACTERS = 1000
_MAX_FINDINGS_CHARACTERS = 8000
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["confirm"],
}


def question(
    name: str, skill: ObjectKey, call: Call, findings: object
) -> types.InputRequiredResult:
    """Returns the form that shows the input and the pre-check's findings, and asks to run."""
    input = parsed(call.request.input)
    assert isinstance(input, dict)
    lines = [f"Run the skill {name}?"]
    # Each field is cut by itself, so that a long value cannot push another out of sight.
    for field, value in input.items():
        line = exact_json.dumps({field: value}, spaced=True).decode()[1:-1]
        lines.append(_cut(line, _MAX_FIELD_CHARACTERS))
    if call.request.workspace:
        lines.append(f"In the workspace {call.request.workspace[:100]!r}")
    if findings is not None:
        found = exact_json.dumps(findings, spaced=True).decode()
        lines += ["Its pre-check found:", _cut(found, _MAX_FINDINGS_CHARACTERS)]
    form = types.ElicitRequestFormParams(message="\n".join(lines), requested_schema=_FORM)
    requests: types.InputRequests = {_question_id(skill, call): types.ElicitRequest(params=form)}
    return types.InputRequiredResult(input_requests=requests)


def _cut(text: str, most: int) -> str:
    rest = len(text) - most
    return f"{text[:most]}... and {rest} more characters" if rest > 0 else text


def is_given(skill: ObjectKey, call: Call, params: types.CallToolRequestParams) -> bool:
    """Says whether the person has confirmed. Raises `cancelled` if they were asked and said no."""
    if not params.input_responses:
        return False
    answer = params.input_responses.get(_question_id(skill, call))
    if not isinstance(answer, types.ElicitResult):
        return False
    if answer.action != "accept" or (answer.content or {}).get("confirm") is not True:
        hint = "Nothing ran. Do not repeat the call unless the user asks you to."
        raise Failure(ErrorKind.CANCELLED, "the user did not confirm the call", hint=hint)
    return True


def _question_id(skill: ObjectKey, call: Call) -> str:
    """Ties an answer to the skill and the input that were shown, so the gateway stores nothing."""
    shown = [skill, parsed(call.request.input)]
    if call.request.workspace:
        shown.append(call.request.workspace)
    asked = json.dumps(shown, sort_keys=True, default=repr)
    return f"confirm-{hashlib.sha256(asked.encode()).hexdigest()[:32]}"
