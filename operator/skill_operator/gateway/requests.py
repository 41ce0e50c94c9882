"""Connects an HTTP request to its call: hands in its headers, and notices its client hanging up."""

import asyncio
import contextlib
from collections.abc import Iterator

from starlette.requests import Request
from starlette.types import Receive

from skill_operator.calls.context import Call, CallRequest

_LISTEN_AFTER_SECONDS = 0.02
"""Most calls are over sooner than this, and are spared a task that listens."""


def call_request(request: Request) -> CallRequest:
    address = request.client.host if request.client else ""
    return CallRequest(dict(request.headers.items()), address)


async def hung_up(receive: Receive) -> None:
    """Returns once the client has disconnected. It discards what is left of the body."""
    while (await receive())["type"] != "http.disconnect":
        pass


@contextlib.contextmanager
def noticing_hang_up(request: Request, call: Call) -> Iterator[None]:
    """Tells the call if its client disconnects. Read the body first, or it will be discarded."""
    listener: asyncio.Task[None] | None = None

    async def listen() -> None:
        await hung_up(request.receive)
        call.hang_up()

    def start_listening() -> None:
        nonlocal listener
        listener = asyncio.create_task(listen())

    timer = asyncio.get_running_loop().call_later(_LISTEN_AFTER_SECONDS, start_listening)
    try:
        yield
    finally:
        timer.cancel()
        if listener:
            listener.cancel()
