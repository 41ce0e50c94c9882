"""`/mcp` before the SDK: admits each request and reads its body, as the HTTP front would."""

import asyncio
import contextlib
import importlib
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from skill_operator.contract import exact_json
from skill_operator.gateway.bodies import no_room, paced, read_json
from skill_operator.gateway.call import Call, parsed
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.http import HttpFront, address_of, error_response
from skill_operator.gateway.mcp.splices import McpCall

if TYPE_CHECKING:
    from skill_operator.gateway.mcp.transport import Transport

_MAX_WEIGHT = 4 * 2**20
_SDK_COPIES = 3


class Door:
    def __init__(self, front: HttpFront, max_tools: int) -> None:
        self._front, self._max_tools = front, max_tools
        self._transport: Transport | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = McpCall(dict(request.headers.items()), action="mcp", address=address_of(request))
        with contextlib.closing(call):
            try:
                async with self._front.pipeline.admitted(call):
                    message = _without_arguments(await read_json(request, call.request), call)
                    transport = self._transport or await self._load()
            except Failure as failure:
                await error_response(failure)(scope, receive, send)
            else:
                await transport.serve(request, call, message, paced(send))

    async def _load(self) -> "Transport":
        async with self._loading:
            if not self._transport:
                # In a thread, so that calls over HTTP go on meanwhile.
                name = "skill_operator.gateway.mcp.transport"
                module = await asyncio.to_thread(importlib.import_module, name)
                self._transport = await module.Transport(self._front, self._max_tools).started()
        assert self._transport
        return self._transport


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
        raise Failure("malformed_json", f"the input is not strict JSON: {error}") from None
    finally:
        message = params = {}  # a failure's traceback would keep them
    call.input, weight = exact_json.Text(arguments), exact_json.weight(text)
    if weight > _MAX_WEIGHT:
        raise Failure("too_large", "apart from a tool's arguments, the message is too large")
    if not call.request.resize(max(call.request.size, _SDK_COPIES * weight)):
        raise no_room()
    return text
