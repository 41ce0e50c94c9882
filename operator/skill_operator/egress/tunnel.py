"""Passes a connection's bytes through, for a host whose requests need not be read."""

import asyncio
import ssl
from collections.abc import Awaitable

from skill_operator.egress.connection import HostConnection, Refused
from skill_operator.egress.upstream import Streams

PIECE = 256 << 10
TLS_HANDSHAKE = b"\x16"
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


async def tunnel(connection: HostConnection, client: Streams, server: Streams) -> None:
    is_sending = True

    async def send() -> None:
        nonlocal is_sending
        data = await _checked_start(connection, client[0])
        while data:
            await write(server[1], data)
            data = await client[0].read(PIECE)
        is_sending = False
        server[1].write_eof()

    async def receive() -> None:
        while True:
            try:
                async with asyncio.timeout(_LINGER_SECONDS):
                    data = await server[0].read(PIECE)
            except TimeoutError:
                if is_sending:
                    continue
                return
            if not data:
                return
            await write(client[1], data)

    await duplex(send(), receive())


async def duplex(sending: Awaitable[None], receiving: Awaitable[None]) -> None:
    """Runs both directions until the host has no more to say, or the call breaks a rule."""
    sender, receiver = asyncio.ensure_future(sending), asyncio.ensure_future(receiving)
    try:
        await asyncio.wait([sender, receiver], return_when=asyncio.FIRST_COMPLETED)
        if sender.done():
            sender.result()
        await receiver
    finally:
        sender.cancel()
        receiver.cancel()


async def write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(data)
    await writer.drain()


async def _checked_start(connection: HostConnection, reader: asyncio.StreamReader) -> bytes:
    """Returns what the call sends first. If that begins TLS, it must be for the granted host."""
    data = await reader.read(PIECE)
    if not data.startswith(TLS_HANDSHAKE):
        return data
    while (names := _HELLOS.names_in(data)) is None and len(data) < _LONGEST_HELLO:
        if not (more := await reader.read(PIECE)):
            raise ConnectionResetError
        data += more
    if not names:
        message = f"The connection to {connection.endpoint} was refused: its TLS cannot be read."
        raise Refused("bad_request", message)
    connection.check_name(names[0] or connection.host, "TLS server name")
    return data
