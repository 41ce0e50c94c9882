"""Asks a person before a skill runs. The answer comes from the client, never in an argument."""

import hashlib
import json

from mcp import types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.contract import exact_json

_SHOWN = 1000
_FORM = {
    "type": "object",
    "properties": {"confirm": {"type": "boolean", "title": "Run it", "default": False}},
    "required": ["confirm"],
}


def question(name: str, call: Call) -> types.InputRequiredResult:
    input = call.value
    assert isinstance(input, dict)
    lines = [f"Run the skill {name}?"]
    # Cut field by field, so that a long value cannot push another out of sight.
    for field, value in input.items():
        line = exact_json.dumps({field: value}, spaced=True).decode()[1:-1]
        rest = len(line) - _SHOWN
        lines.append(f"{line[:_SHOWN]}... and {rest} more characters" if rest > 0 else line)
    form = types.ElicitRequestFormParams(message="\n".join(lines), requested_schema=_FORM)
    return types.InputRequiredResult(input_requests={_key(call): types.ElicitRequest(params=form)})


def is_given(call: Call, params: types.CallToolRequestParams) -> bool:
    """False if the person has not been asked yet. Raises if they said no."""
    answer = params.input_responses and params.input_responses.get(_key(call))
    if not isinstance(answer, types.ElicitResult):
        return False
    if answer.action != "accept" or (answer.content or {}).get("confirm") is not True:
        hint = "Nothing ran. Do not repeat the call unless the user asks you to."
        raise Failure(ErrorKind.CANCELLED, "the user did not confirm the call", hint=hint)
    return True


def _key(call: Call) -> str:
    """Ties an answer to the skill and the input that were shown, with nothing to remember."""
    asked = json.dumps([call.key, call.value], sort_keys=True, default=repr)
    return f"confirm-{hashlib.sha256(asked.encode()).hexdigest()[:32]}"
