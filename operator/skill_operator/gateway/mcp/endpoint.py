"""`/mcp` before the SDK: admits each request and reads its body, as the HTTP front would."""

import asyncio
import contextlib
import importlib
import json
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.validation import parsed
from skill_operator.contract import exact_json
from skill_operator.gateway.bodies import paced, read_json
from skill_operator.gateway.http.front import HttpFront, address_of
from skill_operator.gateway.http.responses import error_response
from skill_operator.gateway.mcp import declaration
from skill_operator.gateway.mcp.splices import McpCall

if TYPE_CHECKING:
    from skill_operator.gateway.mcp.transport import Transport

_MAX_WEIGHT = 4 * 2**20
_SDK_COPIES = 3


class McpEndpoint:
    def __init__(self, front: HttpFront, max_tools: int) -> None:
        self._front, self._max_tools = front, max_tools
        self._loading: asyncio.Task[Transport] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = McpCall(dict(request.headers.items()), action="mcp", address=address_of(request))
        with contextlib.closing(call):
            try:
                async with self._front.pipeline.admitted(call):
                    message = _without_arguments(await read_json(request, call.request), call)
                    loading = self._loading = self._loading or asyncio.create_task(self._load())
                    early = None if loading.done() else _discovery(call, message)
                    transport = None if early else await asyncio.shield(loading)
            except Failure as failure:
                early, transport = error_response(failure), None
            if transport:
                await transport.serve(request, call, message, paced(send))
            elif early:
                await early(scope, receive, send)

    async def _load(self) -> "Transport":
        try:
            # In a thread, so that calls over HTTP go on meanwhile.
            name = "skill_operator.gateway.mcp.transport"
            module = await asyncio.to_thread(importlib.import_module, name)
            transport: Transport = await module.Transport(self._front, self._max_tools).started()
        except Exception:
            self._loading = None
            raise
        return transport


def _discovery(call: Call, message: bytes) -> Response | None:
    """Answers a client's first question while the SDK loads, which is slow on a busy machine.

    A client that waits ten seconds falls back to the older protocol, and cannot confirm a call.
    """
    match json.loads(message), call.headers.get("mcp-protocol-version"):
        case {"method": "server/discover", "id": int() | str() as id}, declaration.MODERN:
            answer = {"jsonrpc": "2.0", "id": id, "result": declaration.discovery()}
            return JSONResponse(answer, headers={"X-Request-Id": call.id})
    return None


def _without_arguments(text: bytes, call: Call) -> bytes:
    """Moves a tool's arguments to `call.input`. The SDK would round and copy them."""
    arguments = b"{}"
    message = parsed(exact_json.Text(text))
    try:
        match message:
            case {"method": "tools/call", "params": {"arguments": dict()} as params}:
                arguments = exact_json.dumps(params.pop("arguments"))
                text = exact_json.dumps(message)
    except ValueError as error:
        raise Failure(ErrorKind.MALFORMED_JSON, f"the input is not strict JSON: {error}") from None
    finally:
        message = params = {}  # a failure's traceback would keep them
    call.input, weight = exact_json.Text(arguments), exact_json.weight(text)
    if weight > _MAX_WEIGHT:
        raise Failure(
            ErrorKind.TOO_LARGE, "apart from a tool's arguments, the message is too large"
        )
    if not call.request.resize(max(call.request.size, _SDK_COPIES * weight)):
        raise no_room()
    return text
