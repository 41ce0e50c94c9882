"""Reads and writes HTTP/1.1 on one side of the proxy."""

import asyncio
from collections.abc import Iterable
from typing import Any

import h11

from skill_operator.egress.upstream import Streams

Headers = list[tuple[bytes, bytes]]

PIECE = 256 << 10
_LONGEST_HEAD = 128 << 10


class Side:
    """What is sent gathers until `flush`, so that a head and a short body leave together."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=_LONGEST_HEAD)
        self.reader, self.writer = streams
        self._unsent: list[bytes] = []

    async def receive(self, passed_to: "Side | None" = None) -> Any:
        """Returns the next event. Before it waits, it flushes the side that gets the events."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if passed_to:
                await passed_to.flush()
            self.http.receive_data(await self.reader.read(PIECE))
        return event

    def send(self, event: h11.Event) -> None:
        self._unsent.append(self.http.send(event) or b"")

    def send_whole(self, head: h11.Request | h11.Response, body: bytes) -> None:
        self.send(head)
        if body:
            self.send(h11.Data(body))
        self.send(h11.EndOfMessage())

    async def flush(self) -> None:
        if self._unsent:
            data, self._unsent = b"".join(self._unsent), []
            await write(self.writer, data)

    async def is_silent(self) -> bool:
        """Says whether an idle connection is still open, and has been sent nothing unasked."""
        try:
            async with asyncio.timeout(0):
                await self.reader.read(1)
        except OSError as error:
            return isinstance(error, TimeoutError) and not self.http.trailing_data[0]
        return False

    def next_cycle(self) -> bool:
        """Gets ready for another request. Returns False if the connection cannot take one."""
        is_reusable = self.http.our_state is self.http.their_state is h11.DONE
        if is_reusable:
            self.http.start_next_cycle()
        return is_reusable


async def write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError
    writer.write(data)
    await writer.drain()


def value_of(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    """Returns all values of a header, whose name is given in lower case."""
    return b", ".join(value for each, value in headers if each.lower() == name)


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]
