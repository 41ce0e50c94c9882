"""`/mcp` before the SDK: admits each request and reads its body, as the HTTP front would."""

import asyncio
import contextlib
import importlib
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from skill_operator.gateway.errors import Failure
from skill_operator.gateway.http import HttpFront, error_response, new_call

if TYPE_CHECKING:
    from skill_operator.gateway.mcp.transport import Transport


class Door:
    def __init__(self, front: HttpFront, max_tools: int) -> None:
        self._front, self._max_tools = front, max_tools
        self._transport: Transport | None = None
        self._loading = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        call = new_call(request, "mcp")
        async with contextlib.AsyncExitStack() as held:
            try:
                async with self._front.pipeline.admitted(call):
                    message = await held.enter_async_context(self._front.bodies.read(request))
                    transport = self._transport or await self._load()
            except Failure as failure:
                await error_response(failure)(scope, receive, send)
            else:
                await transport.serve(request, call, message, send)

    async def _load(self) -> "Transport":
        async with self._loading:
            if not self._transport:
                # In a thread, so that calls over HTTP go on meanwhile.
                name = "skill_operator.gateway.mcp.transport"
                module = await asyncio.to_thread(importlib.import_module, name)
                self._transport = await module.Transport(self._front, self._max_tools).started()
        assert self._transport
        return self._transport
