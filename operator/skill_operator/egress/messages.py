"""Reads and writes HTTP/1.1 on one side of the proxy."""

from collections.abc import Iterable
from typing import Any

import h11

from skill_operator.egress.stream import SocketStream

Headers = list[tuple[bytes, bytes]]

_LONGEST_HEAD = 128 << 10


class Side:
    """What is sent gathers until `flush`, so that a head and a short body leave together."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: SocketStream) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=_LONGEST_HEAD)
        self.stream = stream
        self._unsent: list[bytes] = []

    async def receive(self, passed_to: "Side | None" = None) -> Any:
        """Returns the next event. Before it waits, it flushes the side that gets the events."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            if passed_to:
                await passed_to.flush()
            self.http.receive_data(await self.stream.read())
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
            self._unsent = [b"".join(self._unsent)]
            await self.stream.write(self._unsent[0])
            self._unsent = []

    def is_silent(self) -> bool:
        """Says whether an idle connection is still open, and has been sent nothing unasked."""
        return not self.http.trailing_data[0] and self.stream.is_silent()

    def next_cycle(self) -> bool:
        """Gets ready for another request. Returns False if the connection cannot take one."""
        is_reusable = self.http.our_state is self.http.their_state is h11.DONE and not self._unsent
        if is_reusable:
            self.http.start_next_cycle()
        return is_reusable


def value_of(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    """Returns all values of a header, whose name is given in lower case."""
    return b", ".join(value for each, value in headers if each.lower() == name)


def without(headers: Headers, *names: bytes) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]
