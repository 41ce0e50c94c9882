"""Writes the HTTP response to one MCP request.

The response is plain JSON, unless there is a notification to send first or the answer takes long.
Then it is a stream of events, whose last event is the answer.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain

from starlette.requests import Request
from starlette.types import Message, Send

from skill_operator.calls.budget import UNCOUNTED_BYTES, no_room
from skill_operator.calls.context import Call
from skill_operator.contract import exact_json
from skill_operator.gateway.connection import connection_of
from skill_operator.gateway.mcp.protocol import Json
from skill_operator.gateway.mcp.splices import Splices

_Headers = list[tuple[bytes, bytes]]

_KEEP_ALIVE_SECONDS = 15
_EVENT_START, _EVENT_END = b"event: message\ndata: ", b"\n\n"
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class Exchange:
    def __init__(self, http: Request, call: Call, send: Send) -> None:
        self.call, self.splices = call, Splices()
        self.headers = [(b"x-request-id", call.request.id.encode())]
        self.stopping: asyncio.Future[None] = http.scope["stopping"]
        """Done once the gateway is stopping."""
        self.may_refuse = False
        """True if `finish` may send nothing and raise a Failure, when the caller has no room."""
        self._is_stream = False
        self._connection, self._send = connection_of(http.scope), send
        self._writing = asyncio.Lock()
        """Keeps a keep-alive and a notification from both starting the stream."""

    async def attend(
        self, work: Awaitable[Json | None], on_hang_up: Callable[[], None] | None = None
    ) -> Json | None:
        """Awaits the work, and meanwhile keeps the connection alive.

        Unless there is `on_hang_up`, a client that hangs up cancels the work, and gets None.
        """
        keeping: asyncio.Task[None] | None = None

        async def keep_alive() -> None:
            while True:
                await self.comment(b"waiting")
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)

        def start_keeping() -> None:
            nonlocal keeping
            keeping = asyncio.create_task(keep_alive())

        timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, start_keeping)
        try:
            async with asyncio.timeout(None) as cancelling:
                self._connection.when_lost(on_hang_up or (lambda: cancelling.reschedule(0)))
                return await work
        except TimeoutError:
            if cancelling.expired():
                return None
            raise
        finally:
            timer.cancel()
            self._connection.when_lost(None)
            if keeping:
                keeping.cancel()

    async def notify(self, message: Json) -> None:
        await self._stream(_EVENT_START + exact_json.dumps(message) + _EVENT_END)

    async def comment(self, text: bytes) -> None:
        await self._stream(b": " + text + _EVENT_END)

    async def _stream(self, event: bytes) -> None:
        async with self._writing:
            if not self._is_stream:
                await self._start(200, _STREAM_HEADERS)
                self._is_stream = True
            await self._send(_part(event, more=True))

    async def finish(self, status: int, message: Json | None) -> None:
        """Sends the answer with the spliced values in place, in pieces if it is large."""
        if message is None:
            await (self._send(_part(b"")) if self._is_stream else self._send_whole(status, [], b""))
            return
        body, claim = exact_json.dumps(message), self.call.memory.reply
        if len(body) > UNCOUNTED_BYTES:
            # The weight is claimed, not the length, since the message stays in memory too.
            size = max(claim.size, exact_json.weight(body))
            if not claim.resize(size, force=self._is_stream or not self.may_refuse):
                raise no_room()
        pieces, has_started = self.splices.filled(body), self._is_stream
        if self._is_stream:
            pieces = chain([_EVENT_START], pieces, [_EVENT_END])
        headers, gathered = [(b"content-type", b"application/json")], b""
        for piece in pieces:
            if len(gathered) + len(piece) > UNCOUNTED_BYTES:
                if not has_started:
                    await self._start(status, headers)
                    has_started = True
                await self._send(_part(gathered, more=True))
                gathered = b""
            gathered += piece
        if has_started:
            await self._send(_part(gathered))
        else:
            await self._send_whole(status, headers, gathered)

    async def _send_whole(self, status: int, headers: _Headers, body: bytes) -> None:
        self._connection.output.cork()
        try:
            await self._start(status, [*headers, (b"content-length", b"%d" % len(body))])
            await self._send(_part(body))
        finally:
            self._connection.output.uncork()

    async def _start(self, status: int, headers: _Headers) -> None:
        start = {"type": "http.response.start", "status": status, "headers": headers + self.headers}
        await self._send(start)


def _part(body: bytes, *, more: bool = False) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": more}
