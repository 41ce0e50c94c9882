"""Serves the DNS queries of one process tree, and remembers the name behind each real address."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from ..addresses import Address
from ..traffic import Attempt, AttemptOutcome, CallTraffic, endpoint
from . import messages, resolver
from .resolver import Resolver

_KEPT_ADDRESSES = 4096
_AT_ONCE = 64
"""The queries and DNS connections that may wait in threads. A further one is dropped."""


class Lookups:
    def __init__(self, names: Resolver, traffic: Callable[[], CallTraffic]) -> None:
        self._resolver, self._traffic = names, traffic
        self._names: dict[Address, str] = {}
        self._lock = threading.Lock()
        self._room = threading.BoundedSemaphore(_AT_ONCE)

    def name_of(self, address: Address) -> str:
        """Returns the name that led to an address, or else the address as text."""
        return self._resolver.host_behind(address) or self._names.get(address) or str(address)

    def answer_datagram(
        self, query: messages.Query, message: bytes, server: Address, send: Callable[[bytes], None]
    ) -> None:
        if reply := self._own_reply(query):
            send(reply)
        else:
            self._in_thread(lambda: send(self._forward(query, message, server, stream=False)))

    def serve_stream(self, connection: socket.socket, server: Address) -> None:
        """Answers DNS over TCP until the call is silent or closes the connection."""

        def serve() -> None:
            with connection:
                connection.settimeout(resolver.TIMEOUT_SECONDS)
                while query := messages.read_query(message := resolver.receive_framed(connection)):
                    reply = self._own_reply(query)
                    reply = reply or self._forward(query, message, server, stream=True)
                    resolver.send_framed(connection, reply)

        if not self._in_thread(serve):
            connection.close()

    def refuse_datagram(self, target: tuple[Address, int] | None) -> None:
        host, port = (self.name_of(target[0]), target[1]) if target else ("", 0)
        where = f" to {endpoint(host, port)}" if target else ""
        note = f"A datagram{where} was refused. UDP is only for DNS, to the configured resolver."
        self._traffic().record(Attempt(host, port, AttemptOutcome.REFUSED, "udp", note))

    def _own_reply(self, query: messages.Query) -> bytes | None:
        return self._resolver.answer(query, mocked=self._traffic().mocks is not None)

    def _forward(
        self, query: messages.Query, message: bytes, server: Address, *, stream: bool
    ) -> bytes:
        reply = resolver.ask(server, message, stream=stream)
        with self._lock:
            if len(self._names) > _KEPT_ADDRESSES:
                self._names.clear()
            if query.name:
                self._names.update(dict.fromkeys(messages.addresses_in(reply), query.name))
        return reply

    def _in_thread(self, work: Callable[[], None]) -> bool:
        def run() -> None:
            with suppress(OSError):
                work()
            self._room.release()

        has_room = self._room.acquire(blocking=False)
        if has_room:
            threading.Thread(target=run, daemon=True).start()
        return has_room
