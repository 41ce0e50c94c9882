"""Streamable HTTP by the SDK, with no session state, so that any gateway can take any request."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Self

import pydantic_core
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Send

from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.http import HttpFront, error_response
from skill_operator.gateway.mcp.protocol import MODERN
from skill_operator.gateway.mcp.server import McpFront


class Transport:
    def __init__(self, front: HttpFront, max_tools: int) -> None:
        self._front = McpFront(front, max_tools)
        self._sessions = StreamableHTTPSessionManager(self._front.server, stateless=True)

    async def started(self) -> Self:
        ready = asyncio.Event()

        async def run() -> None:
            async with self._sessions.run():
                ready.set()
                await asyncio.Future()

        self._running = asyncio.create_task(run())
        await ready.wait()
        return self

    async def serve(self, request: Request, call: Call, message: object, send: Send) -> None:
        if request.method == "GET" and call.headers.get("mcp-protocol-version", "") < MODERN:
            await self._announce(request, call, send)
            return
        method = message.get("method") if isinstance(message, dict) else None
        if method == "notifications/cancelled" and isinstance(message, dict):
            params = message.get("params")
            self._front.calls.cancel(call, isinstance(params, dict) and params.get("requestId"))
        headers = [(b"x-request-id", call.id.encode())]
        if method == "initialize":
            # Nothing is kept under it. It tells apart the request ids of one caller's clients.
            headers.append((b"mcp-session-id", os.urandom(16).hex().encode()))
        unread = [{"type": "http.request", "body": pydantic_core.to_json(message)}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async def reply(part: Message) -> None:
            if part["type"] == "http.response.start":
                part["headers"] = [*part.get("headers", []), *headers]
            await send(part)

        await self._sessions.handle_request({**request.scope, "call": call}, replay, reply)

    async def _announce(self, request: Request, call: Call, send: Send) -> None:
        """The stream on which older clients hear of changes. The SDK has it only with sessions."""

        async def events(changes: AsyncIterator[list[str]]) -> AsyncIterator[str]:
            yield ": listening\n\n"
            async for methods in changes:
                notices = (json.dumps({"jsonrpc": "2.0", "method": method}) for method in methods)
                yield "".join(f"data: {notice}\n\n" for notice in notices) or ": listening\n\n"

        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        try:
            async with self._front.changes.watched(call, request.scope["stopping"]) as changes:
                stream = StreamingResponse(events(changes), 200, headers, "text/event-stream")
                await stream(request.scope, request.receive, send)
        except Failure as failure:
            await error_response(failure)(request.scope, request.receive, send)
