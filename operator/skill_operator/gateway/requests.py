"""Connects an HTTP request to its call: hands in its headers, and notices its client hanging up."""

from contextlib import AbstractContextManager

from starlette.requests import Request
from starlette.types import Receive

from skill_operator.calls.context import Call, CallRequest
from skill_operator.gateway.connection import connection_of


def call_request(request: Request) -> CallRequest:
    scope, headers = request.scope, {}
    for name, value in scope["headers"]:
        headers[name.decode("latin-1")] = value.decode("latin-1")
    client = scope.get("client")
    return CallRequest(headers, client[0] if client else "")


async def hung_up(receive: Receive) -> None:
    """Returns once the client has disconnected. It discards what is left of the body."""
    while (await receive())["type"] != "http.disconnect":
        pass


class noticing_hang_up(AbstractContextManager[None]):
    """Tells the call if its client disconnects during the block. Read the body first."""

    def __init__(self, request: Request, call: Call) -> None:
        self._connection, self._call = connection_of(request.scope), call

    def __enter__(self) -> None:
        self._connection.when_lost(self._call.hang_up)

    def __exit__(self, *_: object) -> None:
        self._connection.when_lost(None)
