"""Moves keep-alive connections off a gateway that is about to stop.

Closing an idle connection races with its next request, which the caller then sees fail. So for a
while every reply asks the caller to close, and to reconnect through the Service.
"""

import asyncio
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send


class ConnectionDrain:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._draining = app, False

    async def drain(self, seconds: float) -> None:
        """Asks for the connection to close in every reply from now on, and waits."""
        self._draining = True
        await asyncio.sleep(seconds)

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        def send_with_close(message: Message) -> Awaitable[None]:
            if self._draining and message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), (b"connection", b"close")]
            return send(message)

        return self._app(scope, receive, send_with_close)
