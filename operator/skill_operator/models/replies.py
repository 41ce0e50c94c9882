"""Reads a provider's reply, whole or as server-sent events, within limits of size and time."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from skill_operator.models.faults import ProviderFault

MAX_REPLY = 8 * 2**20
"""The most bytes of a whole reply, or of one event of a stream."""
_MAX_STREAM = 128 * 2**20
_END_OF_EVENT = re.compile(rb"\r?\n\r?\n")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")

Hold = Callable[[int], None]
"""Is told how many bytes of a reply are in memory. It raises if there is no room for them."""


def json_object(text: bytes) -> dict[str, Any]:
    """Returns an empty dict for anything but a JSON object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


class ReplyReader:
    def __init__(self, read: Callable[[], Awaitable[bytes]], seconds: float, hold: Hold) -> None:
        """`read` returns the next bytes, and none at the end. It may take `seconds` each time."""
        self._read, self._seconds, self._hold = read, seconds, hold
        self._buffer, self._size = bytearray(), 0

    async def whole(self) -> bytes:
        while await self._fill():
            pass
        return self._take(len(self._buffer))

    async def pieces(self, streamed: bool) -> AsyncGenerator[tuple[bytes, dict[str, Any]]]:
        """Yields the whole reply, or each event from the first that has data, with its JSON."""
        has_begun, is_whole = False, not streamed
        while piece := await (self._event() if streamed else self.whole()):
            reply = json_object(_data(piece) if streamed else piece)
            has_begun = has_begun or bool(reply)
            is_whole = is_whole or _is_last(piece, reply)
            is_cut_off = not (is_whole or _END_OF_EVENT.search(piece[-4:]))
            if has_begun and not is_cut_off:
                yield piece, reply
        if not has_begun:
            raise ProviderFault("invalid_reply")
        if not is_whole:
            raise ProviderFault("connection")

    async def _event(self) -> bytes:
        searched = 0
        while not (end := _END_OF_EVENT.search(self._buffer, searched)):
            searched = max(len(self._buffer) - 3, 0)
            if not await self._fill():
                return self._take(len(self._buffer))
        return self._take(end.end())

    async def _fill(self) -> bool:
        async with asyncio.timeout(self._seconds):
            chunk = await self._read()
        self._buffer += chunk
        self._size += len(chunk)
        if len(self._buffer) > MAX_REPLY or self._size > _MAX_STREAM:
            raise ProviderFault("reply_too_large")
        if chunk:
            self._hold(len(self._buffer))
        return bool(chunk)

    def _take(self, size: int) -> bytes:
        piece = bytes(self._buffer[:size])
        del self._buffer[:size]
        return piece


def _is_last(event: bytes, reply: dict[str, Any]) -> bool:
    """A provider that closes its connection has finished only if it has said so."""
    choices = reply.get("choices")
    for choice in choices if isinstance(choices, list) else ():
        if isinstance(choice, dict) and choice.get("finish_reason"):
            return True
    return reply.get("type") in _LAST_EVENTS or _data(event).strip() == b"[DONE]"


def _data(event: bytes) -> bytes:
    return b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
