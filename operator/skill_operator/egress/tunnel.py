"""Passes a connection's bytes through, for a host whose requests need not be read.

It works on the sockets themselves, which is quicker than asyncio's streams.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from skill_operator.egress.connection import HostConnection, Refused

TLS_HANDSHAKE = b"\x16"
_PIECE = 96 << 10  # below the size for which malloc maps memory anew
_LONGEST_HELLO = 64 << 10
_LINGER_SECONDS = 60
"""How long a host may stay silent once the call has finished sending, and so may be gone."""


class _HelloReader:
    """Finds the server name in a ClientHello, by letting OpenSSL begin a handshake."""

    def __init__(self) -> None:
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.sni_callback = self._note
        self._names: list[str | None] = []

    def _note(self, _socket: object, name: str | None, _context: object) -> int:
        self._names.append(name)
        return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE

    def names_in(self, data: bytes) -> list[str | None] | None:
        """Returns the one name, or no name for a faulty hello. None means that more must come."""
        incoming, self._names = ssl.MemoryBIO(), []
        incoming.write(data)
        try:
            self._context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
        except ssl.SSLWantReadError:
            return None
        except ssl.SSLError:
            pass
        return self._names


_HELLOS = _HelloReader()


class _Start:
    """Holds back what a call sends first. If that begins TLS, it must be for the granted host."""

    def __init__(self, connection: HostConnection) -> None:
        self._connection = connection
        self._held: bytes | None = b""

    def release(self, data: bytes) -> bytes:
        if self._held is None:
            return data
        data = self._held = self._held + data
        if data.startswith(TLS_HANDSHAKE):
            names = _HELLOS.names_in(data)
            if names is None and len(data) < _LONGEST_HELLO:
                return b""
            if not names:
                refused = f"The connection to {self._connection.endpoint} was refused"
                raise Refused("bad_request", f"{refused}: its TLS cannot be read.")
            self._connection.check_name(names[0] or self._connection.host, "TLS server name")
        self._held = None
        return data


class _Direction:
    """Copies from one socket to another, and reads no more while the second has no room."""

    def __init__(
        self,
        source: socket.socket,
        sink: socket.socket,
        on_end: Callable[[Exception], None],
        check: Callable[[bytes], bytes] = bytes,
    ) -> None:
        self._source, self._sink, self._on_end, self._check = source, sink, on_end, check
        self._loop = asyncio.get_running_loop()
        self._unsent = b""
        self.pieces = 0
        self._loop.add_reader(source, self._move)

    def stop(self) -> None:
        self._loop.remove_reader(self._source)
        self._loop.remove_writer(self._sink)

    def _move(self) -> None:
        was_waiting = bool(self._unsent)
        try:
            if not was_waiting:
                if not (data := self._source.recv(_PIECE)):
                    raise EOFError
                self._unsent = self._check(data)
            self.pieces += 1
            self._unsent = self._unsent[self._sink.send(self._unsent) :]
        except BlockingIOError:
            pass
        except (OSError, EOFError, Refused) as error:
            self.stop()
            with suppress(OSError):
                self._sink.shutdown(socket.SHUT_WR)
            self._on_end(error)
            return
        if was_waiting != bool(self._unsent):
            self.stop()
            if self._unsent:
                self._loop.add_writer(self._sink, self._move)
            else:
                self._loop.add_reader(self._source, self._move)


async def tunnel(connection: HostConnection, client: socket.socket, server: socket.socket) -> None:
    """Returns once the host has no more to say. Raises Refused if the call names another host."""
    endings: asyncio.Queue[tuple[socket.socket, Exception]] = asyncio.Queue()
    for each in (client, server):
        each.setblocking(False)
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    check = _Start(connection).release
    sending = _Direction(client, server, lambda error: endings.put_nowait((client, error)), check)
    receiving = _Direction(server, client, lambda error: endings.put_nowait((server, error)))
    try:
        source, error = await endings.get()
        if isinstance(error, Refused):
            raise error
        pieces = None
        while source is client and pieces != receiving.pieces:
            pieces = receiving.pieces
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    source, _ = await endings.get()
    finally:
        sending.stop()
        receiving.stop()
