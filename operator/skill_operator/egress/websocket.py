"""Carries a WebSocket, and masks keys in the messages from the host."""

import asyncio
from contextlib import suppress

from skill_operator.egress.masking import KeyMask
from skill_operator.egress.messages import Side
from skill_operator.egress.stream import PIECE, SocketStream, cancel

_FINAL, _RESERVED, _CONTROL, _MASKED = 0x80, 0x70, 0x08, 0x80
_LENGTH_BYTES = {126: 2, 127: 8}


async def carry(client: Side, server: Side, mask: KeyMask) -> None:
    async def send() -> None:
        with suppress(OSError):
            await server.stream.write(client.http.trailing_data[0])
            while data := await client.stream.read():
                await server.stream.write(data)
        server.stream.abort()

    sending = asyncio.create_task(send())
    try:
        with suppress(EOFError):
            await _receive(_Source(server), client.stream, mask)
    finally:
        await cancel(sending)


class _Source:
    """What a host sends after its handshake, part of which may have come with that."""

    def __init__(self, server: Side) -> None:
        self._unread, self._stream = bytearray(server.http.trailing_data[0]), server.stream

    async def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            if not (more := await self._stream.read()):
                raise EOFError
            self._unread += more
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data


async def _receive(source: _Source, client: SocketStream, mask: KeyMask) -> None:
    """Cuts messages into frames anew, since a key may span two and its start is held back."""
    while True:
        first, length = await source.read(2)
        if first & _RESERVED or length & _MASKED:  # such a frame could hide a key
            return
        if length in _LENGTH_BYTES:
            length = int.from_bytes(await source.read(_LENGTH_BYTES[length]))
        if first & _CONTROL:
            await client.write(_frame(first, mask.whole(await source.read(min(length, 125)))))
            continue
        opcode = first & ~_FINAL
        while length > PIECE:
            await client.write(_frame(opcode, mask.feed(await source.read(PIECE))))
            opcode, length = 0, length - PIECE
        data = mask.feed(await source.read(length))
        if first & _FINAL:
            opcode, data = opcode | _FINAL, data + mask.finish()
        await client.write(_frame(opcode, data))


def _frame(first: int, data: bytes) -> bytes:
    if len(data) < 126:
        return bytes([first, len(data)]) + data
    code = 126 if len(data) < 1 << 16 else 127
    return bytes([first, code]) + len(data).to_bytes(_LENGTH_BYTES[code]) + data
