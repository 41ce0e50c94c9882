"""Reads and writes a socket, with or without TLS, and buffers nothing.

asyncio's TLS transports read ahead by nearly 1 MiB for each connection whose reader is slow.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

PIECE = 64 << 10
_RECORD = 16 << 10  # the most that TLS gives at once
_LINGER_SECONDS = 2
_Result = TypeVar("_Result")


class SocketStream:
    """One task may read while another writes."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self._loop = connected, asyncio.get_running_loop()

    async def start_tls(self, context: ssl.SSLContext, host: str | None) -> None:
        """Shakes hands as the client of `host` or, without one, as a server."""
        context.options |= ssl.OP_NO_RENEGOTIATION  # for which a write would have to read
        self.socket = secured = context.wrap_socket(
            self.socket, server_side=not host, server_hostname=host, do_handshake_on_connect=False
        )
        await self._when_ready(secured.do_handshake)

    async def first_byte(self) -> bytes:
        """Waits for the first byte, and leaves it unread."""
        return await self._when_ready(lambda: self.socket.recv(1, socket.MSG_PEEK))

    async def read(self, most: int = PIECE) -> bytes:
        """Returns what has come, or nothing at the end."""
        data = last = await self._when_ready(lambda: self.socket.recv(most))
        with suppress(BlockingIOError, ssl.SSLWantReadError):
            while len(last) >= _RECORD and len(data) < most:
                data += (last := self.socket.recv(most - len(data)))
        if len(data) >= _RECORD:
            await asyncio.sleep(0)  # or a fast transfer would hold up all others
        return data

    async def write(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            sent = await self._when_ready(partial(self.socket.send, unsent), writes=True)
            unsent = unsent[sent:]

    def is_silent(self) -> bool:
        """Says whether an idle connection is still open, and has been sent nothing."""
        try:
            self.socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def abort(self) -> None:
        """Ends the connection, and so any wait for it."""
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    async def finish(self) -> None:
        """Says that all is sent, and reads on for a moment. A reset could lose the last reply."""
        if isinstance(self.socket, ssl.SSLSocket):
            with suppress(OSError):
                self.socket.unwrap()
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.read():
                    pass

    def close(self) -> None:
        """No task may still wait for the stream."""
        self.socket.close()

    async def _when_ready(self, attempt: Callable[[], _Result], writes: bool = False) -> _Result:
        loop = self._loop
        while True:
            try:
                return attempt()
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
                for_room = writes or isinstance(error, ssl.SSLWantWriteError)
            add = loop.add_writer if for_room else loop.add_reader
            remove = loop.remove_writer if for_room else loop.remove_reader
            ready, fd = asyncio.Event(), self.socket.fileno()
            add(fd, ready.set)
            try:
                await ready.wait()
            finally:
                remove(fd)


async def cancel(task: asyncio.Task[None]) -> None:
    """Ends a task that uses a stream, after which that may be closed."""
    task.cancel()
    await asyncio.wait([task])
