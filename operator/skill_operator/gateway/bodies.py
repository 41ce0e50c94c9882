"""Reads requests' JSON within one budget, which is what bounds the gateway's memory."""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncIterator

import pydantic_core
from starlette.requests import ClientDisconnect, Request

from skill_operator.gateway.errors import Failure

MAX_BODY = 4 * 2**20
BUDGET = 160 * 2**20
_SMALL = 2**16
_READ_SECONDS = 60


def _weight(text: bytes) -> int:
    """Roughly what it takes once parsed and checked: `[{},{}]` grows thirtyfold."""
    return 3 * len(text) + 200 * (text.count(b"{") + text.count(b"[")) + 40 * text.count(b",")


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    @contextlib.asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[object]:
        """The value counts against the budget until the block ends."""
        too_large = f"the body is over the limit of {MAX_BODY // 2**20} MiB"
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            raise Failure("too_large", too_large)
        body, weight = bytearray(), 0
        try:
            try:
                async with asyncio.timeout(_READ_SECONDS):
                    async for chunk in request.stream():
                        body += chunk
                        weight += (more := _weight(chunk))
                        self._held += more
                        if len(body) > MAX_BODY:
                            raise Failure("too_large", too_large)
                        if weight > BUDGET:
                            raise Failure("too_large", "the body holds too many objects and lists")
                        # Small calls go on while large ones fill the gateway.
                        if self._held > BUDGET and weight > _SMALL:
                            raise Failure("overloaded", "the gateway holds too many large calls")
                text = body.removeprefix(codecs.BOM_UTF8) or b"{}"
                value = pydantic_core.from_json(text, allow_inf_nan=False)
            except (ClientDisconnect, TimeoutError):
                raise Failure(
                    "malformed_json", "the body was cut off, or came too slowly"
                ) from None
            except ValueError as error:
                raise Failure("malformed_json", f"the body is not JSON: {error}") from None
            yield value
        finally:
            self._held -= weight
