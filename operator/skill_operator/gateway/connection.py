"""Extends uvicorn's HTTP connection with what ASGI offers only at the cost of a task or a timer."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class CorkedTransport:
    """A transport that joins the writes between `cork` and `uncork`.

    Each write costs a system call, and wakes the client.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._held: list[bytes] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def cork(self) -> None:
        self._held = []

    def uncork(self) -> None:
        held, self._held = self._held, None
        if held and not self.is_closing():
            self._transport.write(b"".join(held))

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._transport.write(data)
        else:
            self._held.append(data)

    def close(self) -> None:
        self.uncork()
        self._transport.close()


class ClientConnection(HttpToolsProtocol):
    """The connection of one client. It serves one request at a time."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.output = CorkedTransport(transport)
        self._is_lost = False
        self._on_lost: Callable[[], object] | None = None
        self.app_state = {**self.app_state, "connection": self}
        super().connection_made(cast(asyncio.Transport, self.output))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # The requests' scopes refer to this object. In a cycle, their bodies would stay in memory.
        self.pipeline.clear()
        self._is_lost, self.app_state = True, {}
        self.scope = self.cycle = None  # type: ignore[assignment]
        if self._on_lost:
            self._on_lost()

    def has_whole_body(self) -> bool:
        """Says whether the request's body can be read without waiting."""
        return not self._is_lost and not self.cycle.more_body

    def when_lost(self, callback: Callable[[], object] | None) -> None:
        """Sets the one function that is called if the client disconnects, or has done so."""
        self._on_lost = callback
        if callback and self._is_lost:
            callback()
        elif callback:
            self.flow.resume_reading()  # Reading pauses after a large body, and sees no end then.


def connection_of(scope: Scope) -> ClientConnection:
    connection: ClientConnection = scope["state"]["connection"]
    return connection
