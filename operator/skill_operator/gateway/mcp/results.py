"""Outputs and failures, put so that a model knows what to do next."""

import json

from mcp import types

from skill_operator.gateway.errors import KINDS, Failure

_HINTS = {
    "not_found": "search_skills finds the skills that you may use.",
    "not_callable": "Read its instructions with read_skill, and follow them yourself.",
    "rate_limited": "Nothing ran. Try again shortly.",
    "confirmation_required": (
        "Nothing ran. This client cannot ask the user, and no argument can confirm for them. Tell "
        "the user to run it themselves with `skillctl call --confirm`, to use a client with "
        "elicitation, or to have their application send the header `X-Skill-Confirm: true`."
    ),
}
_MISSING = "If the user has not given a missing value, ask them for it. Do not guess."


def text(content: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=content)])


def output(value: object) -> types.CallToolResult:
    result = text(json.dumps(value, ensure_ascii=False))
    if isinstance(value, dict):
        result.structured_content = value
    return result


def error(failure: Failure) -> types.CallToolResult:
    """As text alone: clients check structured content against the output schema."""
    body = failure.to_json()
    if failure.hint == KINDS[failure.kind].hint:
        body["hint"] = _HINTS.get(failure.kind, failure.hint)
    if any(detail.get("problem") == "missing" for detail in failure.details):
        body["hint"] += f" {_MISSING}"
    result = text(json.dumps(body, ensure_ascii=False))
    result.is_error = True
    return result
