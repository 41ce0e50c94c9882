"""Turns outputs and failures into tool results, worded so that a model knows what to do next."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import mcp_types as types
from pydantic import BaseModel

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract import exact_json
from skill_operator.gateway.mcp.splices import Splices
from skill_operator.gateway.mcp.tools.shorten import shorten, size_of

MAX_TEXT = 50_000
"""The bytes of JSON, or of a file's page, in one result. Clients cut off or refuse much more."""
_FILES_PER_PAGE = 200
_HINTS = {
    ErrorKind.TOO_LARGE: "Send less at a time. Large data belongs in a workspace's files.",
    ErrorKind.WORKSPACE_FULL: "Free room with delete_workspace_file, or write less.",
    ErrorKind.NOT_SAVED: "The call ran. Look with list_workspace_files before you repeat it.",
    ErrorKind.NO_STORAGE: "Leave out `workspace`. Send files in a script's input `files`.",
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


def as_json(model: BaseModel) -> dict[str, Any]:
    """Returns one of MCP's models as it is sent."""
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def text(content: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=content)])


def json_text(fields: Mapping[str, object]) -> types.TextContent:
    """Writes fields for a model to read, shortened if they are over the limit."""
    written = exact_json.dumps(fields, spaced=True)
    if len(written) > MAX_TEXT:
        note = {"truncated": "Long texts and lists were cut."}
        written = exact_json.dumps(note | shorten(fields, MAX_TEXT - size_of(note)))
    return types.TextContent(text=written.decode())


def facts(**fields: object) -> types.CallToolResult:
    return types.CallToolResult(content=[json_text(fields)])


def plain_path(path: str) -> str:
    """Takes a path as models write it, such as `./parts/`. For the top folder it returns ""."""
    return "" if path == "." else re.sub(r"(?<=.)/$", "", path.removeprefix("./"))


def page_of_files(sizes: Mapping[str, int | None], offset: int) -> dict[str, object]:
    """Returns the fields that list a page of files with their sizes, and say how to go on."""
    listed = dict(islice(sizes.items(), min(offset, len(sizes)), None))
    page: dict[str, int | None] = shorten(
        dict(islice(listed.items(), _FILES_PER_PAGE)), MAX_TEXT // 2
    )
    fields: dict[str, object] = {"files": page}
    if more := len(listed) - len(page):
        fields["note"] = f"{more} more: read on with offset {offset + len(page)}."
    return fields


def output(splices: Splices, output: bytes) -> types.CallToolResult:
    """Takes JSON text, and gives it both as text and, if it is an object, as structured content."""
    content: list[types.ContentBlock] = [types.TextContent(text=splices.string(output))]
    if not output.lstrip().startswith(b"{"):
        return types.CallToolResult(content=content)
    if exact_json.without_lone_surrogates(output) == output:
        return types.CallToolResult(content=content, structured_content=splices.json_object(output))
    # Clients would refuse the whole message, and leave their user with no reason.
    message = "the call ran, but its output holds a lone surrogate; it follows as JSON text"
    refusal = error(Failure(ErrorKind.INVALID_OUTPUT, message))
    refusal.content += content
    return refusal


def hint_for(failure: Failure) -> str:
    usual = failure.kind.hint
    return failure.hint.replace(usual, _HINTS.get(failure.kind, usual))


def error(failure: Failure, workspace: str | None = None) -> types.CallToolResult:
    """Gives a failure as text only, since clients check structured content against the schema."""
    body = failure.to_json() | {"hint": hint_for(failure)}
    if any(detail.get("problem") == "missing" for detail in failure.details):
        body["hint"] += f" {_MISSING}"
    if workspace:
        body["workspace"] = workspace
    return types.CallToolResult(content=[json_text(body)], is_error=True)
