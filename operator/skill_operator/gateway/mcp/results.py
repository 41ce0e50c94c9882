"""Turns outputs and failures into tool results, worded so that a model knows what to do next."""

from mcp import types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract import exact_json
from skill_operator.gateway.mcp.splices import Splices

_HINTS = {
    ErrorKind.NOT_FOUND: "search_skills finds the skills that you may use.",
    ErrorKind.NOT_CALLABLE: "Read its instructions with read_skill, and follow them yourself.",
    ErrorKind.RATE_LIMITED: "Nothing ran. Try again shortly.",
    ErrorKind.CONFIRMATION_REQUIRED: (
        "Nothing ran. This client cannot ask the user, and no argument can confirm for them. Tell "
        "the user to run it themselves with `skillctl call --confirm`, to use a client with "
        "elicitation, or to have their application send the header `X-Skill-Confirm: true`."
    ),
}
"""These replace the error table's hints, which speak of HTTP."""
_MISSING = "If the user has not given a missing value, ask them for it. Do not guess."


def text(content: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=content)])


def output(splices: Splices, output: bytes) -> types.CallToolResult:
    """Takes JSON text, and gives it both as text and, if it is an object, as structured content."""
    # A model reads characters better than escapes, which are also up to three times as long.
    output = exact_json.unescaped(output)
    result = text(splices.string(output))
    if not output.lstrip().startswith(b"{"):
        return result
    if exact_json.without_lone_surrogates(output) == output:
        result.structured_content = splices.json_object(output)
        return result
    # Clients would refuse the whole message, and leave their user with no reason.
    message = "the call ran, but its output holds a lone surrogate; it follows as JSON text"
    refusal = error(Failure(ErrorKind.INVALID_OUTPUT, message))
    refusal.content += result.content
    return refusal


def error(failure: Failure) -> types.CallToolResult:
    """Gives a failure as text only, since clients check structured content against the schema."""
    body = failure.to_json()
    if failure.hint == failure.kind.hint:
        body["hint"] = _HINTS.get(failure.kind, failure.hint)
    if any(detail.get("problem") == "missing" for detail in failure.details):
        body["hint"] += f" {_MISSING}"
    result = text(exact_json.dumps(body, spaced=True).decode())
    result.is_error = True
    return result
