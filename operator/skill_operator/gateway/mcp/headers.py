"""Writes and checks the HTTP headers of a request to `/mcp`.

In the modern protocol they repeat parts of the body, so that a proxy can route or refuse a request
without parsing it. A request whose headers say something else must therefore not run.
"""

import base64
import functools
import re
from collections.abc import Mapping, Sequence

from skill_operator.gateway.mcp.protocol import HEADER_MISMATCH, RpcError, RpcRequest

VERSION, _METHOD, _NAME = "mcp-protocol-version", "mcp-method", "mcp-name"
SESSION = "mcp-session-id"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_PLAIN = re.compile(r"(?! |=\?base64\?.*\?=\Z)[ -~]*(?<! )")
"""Matches the text that can be a header's value as it is."""


def routing_headers(request: RpcRequest) -> dict[str, str]:
    headers = {VERSION: request.version, _METHOD: request.method}
    if (name := _name_in(request)) is not None:
        headers[_NAME] = name if _PLAIN.fullmatch(name) else _in_base64(name)
    return headers


def check_routing(
    request: RpcRequest, headers: Mapping[str, str], lines: Sequence[tuple[bytes, bytes]]
) -> None:
    """Raises unless the headers, which came as these lines, agree with the request."""
    if len(lines) > len(headers):
        names = [name.decode("latin-1") for name, _ in lines]
        for name in VERSION, _METHOD, _NAME:
            if names.count(name) > 1:
                raise RpcError(HEADER_MISMATCH, f"the header {name} appears more than once")
    for name, value in (VERSION, request.version), (_METHOD, request.method):
        if headers.get(name) != value:
            raise _mismatch(name)
    if (named := _name_in(request)) is not None:
        given = headers.get(_NAME, "")
        if not (given == named and _PLAIN.fullmatch(named)) and given != _in_base64(named):
            raise _mismatch(_NAME)


@functools.lru_cache(16)
def accepts_both(accept: str) -> bool:
    """Says whether an Accept header allows JSON and a stream of events, as MCP requires."""
    kinds = {kind.partition(";")[0].strip() for kind in accept.lower().split(",")}
    has_json = kinds & {"*/*", "application/*", "application/json"}
    return bool(has_json and kinds & {"*/*", "text/*", "text/event-stream"})


def _name_in(request: RpcRequest) -> str | None:
    name = request.params.get(_NAMED_BY[request.method]) if request.method in _NAMED_BY else None
    return name if isinstance(name, str) else None


def _in_base64(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _mismatch(name: str) -> RpcError:
    return RpcError(HEADER_MISMATCH, f"the header {name} is missing, or does not match the body")
