"""Keeps HTTP connections to runners open, and exchanges requests on them.

A general HTTP client would cost more than all the rest of a call.
"""

import asyncio
import math
import socket
import time
from collections.abc import Callable, Sequence
from typing import cast

import httptools

from skill_operator.calls.budget import UNCOUNTED_BYTES, Claim

CONNECT_SECONDS = 2
_TRUST_SECONDS = 0.5
"""A connection that answered this recently is taken as proof that its host is still there."""
_PAUSE_SECONDS = 20
"""How long reading may pause to wait for room. A runner gives up on its reader after 30 s."""
_USUAL_LINE = 4 * 2**20 + UNCOUNTED_BYTES
"""The room that is claimed for a line of unknown length. Only a script's result is longer."""
LONGEST_LINE = 64 * 2**20


class LineReader:
    """Splits a body into lines as it arrives.

    A long line is read only once its claim has room. One that is too long, or that finds no room
    in time, is dropped as it arrives.
    """

    def __init__(self, on_line: Callable[[bytes], object], longest: int, claim: Claim) -> None:
        self._on_line, self._longest, self._claim = on_line, longest, claim
        self._pieces: list[memoryview] = []
        self._length, self._dropping = 0, False
        self.found_no_room = False
        """True if the last dropped line found no room, and False if it was too long."""

    def feed(self, chunk: bytes) -> None:
        view, start = memoryview(chunk), 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._add(view[start:end])
            start = end + 1
            line = b"".join(self._pieces)
            self._pieces, self._length, self._dropping = [], 0, False
            self._claim.resize(len(line), force=True)
            if line:
                self._on_line(line)
        if start < len(chunk):
            self._add(view[start:])

    def _add(self, piece: memoryview) -> None:
        self._length += len(piece)
        if self._length > self._longest:
            self._drop(found_no_room=False)
        elif not self._dropping:
            self._pieces.append(piece)

    def _drop(self, *, found_no_room: bool) -> None:
        self._pieces.clear()
        self._dropping, self.found_no_room = True, found_no_room

    def missing_room(self, body_length: int) -> int:
        """Grows the claim to fit the line. Returns the size to wait for, or 0 if it fits."""
        if self._dropping or self._length <= max(UNCOUNTED_BYTES, self._claim.size):
            return 0
        # A known length is claimed at once, so that half-read lines never block each other.
        size = min(body_length or max(_USUAL_LINE, 2 * self._length), self._longest)
        return 0 if self._claim.resize(size) else size

    async def make_room(self, size: int) -> None:
        if not await self._claim.wait(size, _PAUSE_SECONDS):
            self._drop(found_no_room=True)


class Unreachable(Exception):
    """No connection could be made, so nothing was sent."""

    def __init__(self, *, refused: bool) -> None:
        self.refused = refused
        """True if the host answered that nothing listens, and False if it did not answer."""


class _Connection(asyncio.Protocol):
    """One connection, with one request at a time. The parser calls the `on_` methods."""

    def __init__(self, forget: Callable[["_Connection"], object]) -> None:
        self._forget = forget
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None
        self._lines: LineReader | None = None
        self._body, self._body_length = bytearray(), 0
        self._paused: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._timer_at = math.inf
        self.heard_at = time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Without TCP keep-alives, a connection to a node that vanished would stay for ever.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def connection_lost(self, exc: Exception | None) -> None:
        self.leave()
        if self._paused:
            self._paused.cancel()
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("the connection ended"))

    def leave(self) -> None:
        """Takes it out of the pool."""
        self._forget(self)
        # The parser refers to this object, and a steady process seldom collects cycles.
        self._parser = None  # type: ignore[assignment]
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self.transport.abort()
            return
        if not self._lines:
            return
        if size := self._lines.missing_room(self._body_length):
            self.transport.pause_reading()
            self._paused = asyncio.create_task(self._resume(self._lines, size))

    async def _resume(self, lines: LineReader, size: int) -> None:
        await lines.make_room(size)
        self.transport.resume_reading()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"content-length":
            self._body_length = int(value)

    def on_body(self, chunk: bytes) -> None:
        if self._lines and self._parser.get_status_code() == 200:
            self._lines.feed(chunk)
        elif len(self._body) < LONGEST_LINE:
            self._body += chunk
        else:
            self.transport.abort()

    def on_message_complete(self) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result((self._parser.get_status_code(), bytes(self._body)))
        self.heard_at = time.monotonic()
        # An idle connection must not keep its last call's result.
        self._body.clear()
        self._reply, self._lines, self._body_length = None, None, 0

    def send(
        self, request: Sequence[bytes], seconds: float, lines: LineReader | None
    ) -> asyncio.Future[tuple[int, bytes]]:
        self._reply, self._lines = self._loop.create_future(), lines
        self._deadline = self._loop.time() + seconds
        if self._deadline < self._timer_at:  # One timer serves many requests.
            self._set_timer()
        self.transport.writelines(request)
        return self._reply

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_at = self._deadline
        self._timer = self._loop.call_at(self._deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        if not self._reply:
            self._timer_at = math.inf
        elif self._deadline > self._timer_at:
            self._set_timer()
        else:
            self.transport.abort()


class ConnectionPool:
    def __init__(self) -> None:
        self._idle: dict[str, list[_Connection]] = {}

    def close(self) -> None:
        for connection in [each for idle in self._idle.values() for each in idle]:
            connection.transport.abort()

    async def exchange(
        self,
        address: str,
        request: Sequence[bytes],
        seconds: float,
        lines: LineReader | None = None,
        *,
        reach_within: float | None = None,
    ) -> tuple[int, bytes]:
        """Sends a request's pieces. Returns the status and the body, unless `lines` took the body.

        Raises Unreachable if nothing was sent, and ConnectionError if the reply did not come.

        What is written to a host that has vanished may have arrived, so it cannot be sent again.
        A request that could go elsewhere gives `reach_within`. It is then sent only to a host that
        has just answered, or that accepts a new connection within those seconds.
        """
        connection = self._reuse(address, if_recent=reach_within is not None)
        connection = connection or await self._connect(address, reach_within or CONNECT_SECONDS)
        try:
            reply = await connection.send(request, seconds, lines)
        except BaseException:
            connection.transport.abort()
            raise
        if not connection.transport.is_closing():
            self._idle.setdefault(address, []).append(connection)
        return reply

    def give_up(self, address: str) -> asyncio.Transport | None:
        """Returns an idle connection, for another protocol to take over."""
        if connection := self._reuse(address, if_recent=False):
            connection.leave()
            return connection.transport
        return None

    async def answers(self, address: str, seconds: float) -> bool:
        """Says whether packets come from this address. It sends no request."""
        try:
            connection = self._reuse(address, if_recent=True)
            connection = connection or await self._connect(address, seconds)
        except Unreachable as error:
            return error.refused
        self._idle.setdefault(address, []).append(connection)
        return True

    def _reuse(self, address: str, *, if_recent: bool) -> _Connection | None:
        idle = self._idle.get(address)
        while idle:
            connection = idle.pop()
            if connection.transport.is_closing():
                continue
            if if_recent and time.monotonic() - connection.heard_at > _TRUST_SECONDS:
                connection.transport.abort()  # A new one takes its place.
                return None
            return connection
        return None

    async def _connect(self, address: str, seconds: float) -> _Connection:
        def forget(connection: _Connection) -> None:
            others = [each for each in self._idle.pop(address, []) if each is not connection]
            if others:
                self._idle[address] = others

        host, _, port = address.rpartition(":")
        try:
            async with asyncio.timeout(seconds):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(forget), host.strip("[]"), int(port)
                )
        except OSError as error:
            raise Unreachable(refused=isinstance(error, ConnectionRefusedError)) from error
        return connection
