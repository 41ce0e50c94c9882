"""Streamable HTTP by the SDK, with no session state, so that any gateway can take any request."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from typing import Self

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Send

from skill_operator.base.errors import Failure
from skill_operator.calls.budget import SMALL, no_room
from skill_operator.calls.context import Call
from skill_operator.contract import exact_json
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.http.responses import error_response
from skill_operator.gateway.mcp.declaration import MODERN
from skill_operator.gateway.mcp.server import McpFront
from skill_operator.gateway.mcp.splices import McpCall

_LISTS = ("tools/list", "resources/list", "skills/list", "skills/get")


class _Reply:
    """Sends what the SDK writes, with the spliced values in place and within the caller's share."""

    def __init__(
        self,
        request: Request,
        call: McpCall,
        send: Send,
        headers: list[tuple[bytes, bytes]],
        *,
        may_refuse: bool,
    ) -> None:
        self._request, self._call, self._send = request, call, send
        self._headers, self._may_refuse = headers, may_refuse
        self._start: Message | None = None
        self._refused = False
        self._writing = asyncio.Lock()
        """The SDK's keep-alives must not fall between the pieces of a message."""

    async def send(self, part: Message) -> None:
        async with self._writing:
            if part["type"] != "http.response.start":
                await self._send_body(part)
                return
            headers = [*part.get("headers", []), *self._headers]
            if self._call.splices:
                headers = [header for header in headers if header[0] != b"content-length"]
            self._start = {**part, "headers": headers}
            if not self._may_refuse:
                await self._begin()

    async def _begin(self) -> None:
        start, self._start = self._start, None
        if start:
            await self._send(start)

    async def _send_body(self, part: Message) -> None:
        body, claim = part.get("body", b""), self._call.reply
        # The SDK also keeps the value that it serialised.
        size = max(claim.size, exact_json.weight(body) if len(body) > SMALL else 0)
        if not claim.resize(size, force=not self._start):
            self._refused, self._start = True, None
            await error_response(no_room())(self._request.scope, self._request.receive, self._send)
        if self._refused:
            return
        await self._begin()
        gathered = b""
        for piece in self._call.splices.filled(body):
            if len(gathered) + len(piece) > SMALL:
                await self._send({**part, "body": gathered, "more_body": True})
                gathered = b""
            gathered += piece
        await self._send({**part, "body": gathered})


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

    async def serve(self, request: Request, call: McpCall, body: bytes, send: Send) -> None:
        if request.method == "GET" and call.headers.get("mcp-protocol-version", "") < MODERN:
            await self._announce(request, call, send)
            return
        message = json.loads(body)
        method = message.get("method") if isinstance(message, dict) else None
        if method == "notifications/cancelled" and isinstance(message, dict):
            params = message.get("params")
            self._front.calls.cancel(call, isinstance(params, dict) and params.get("requestId"))
        headers = [(b"x-request-id", call.id.encode())]
        if method == "initialize":
            # Nothing is kept under it. It tells apart the request ids of one caller's clients.
            headers.append((b"mcp-session-id", os.urandom(16).hex().encode()))
        unread = [{"type": "http.request", "body": body}]
        is_older = call.headers.get("mcp-protocol-version", "") < MODERN

        async def replay() -> Message:
            received = unread.pop() if unread else await request.receive()
            if received["type"] == "http.disconnect" and method == "tools/call" and is_older:
                # Only the newer protocol cancels by closing. The SDK would stop this call too.
                call.hang_up()
                await asyncio.Future()
            return received

        reply = _Reply(request, call, send, headers, may_refuse=method in _LISTS)
        await self._sessions.handle_request({**request.scope, "call": call}, replay, reply.send)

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
