"""Cuts off JSON that is nested too deeply for Python.

The API server stores 10,000 levels. One such object would otherwise end the watch of its kind.
"""

import re
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

MAX_DEPTH = 500
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def cut_deep_values(data: bytes) -> bytes:
    """Returns the JSON with NaN in place of each value that lies deeper than MAX_DEPTH.

    Python parses NaN and no contract accepts it, so what is left never passes for a run's input.
    """
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return data
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(data):
        if data[token.start()] in b"[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                parts += [data[start : token.start()], b"NaN"]
        elif data[token.start()] in b"]}":
            if depth == MAX_DEPTH + 1:
                start = token.end()
            depth -= 1
    return b"".join([*parts, data[start:]])


class _CutStream:
    """Stands in for a response's body, where a library parses it."""

    def __init__(self, stream: aiohttp.StreamReader) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def read(self) -> bytes:
        return cut_deep_values(await self._stream.read())

    async def iter_chunked(self, _size: int) -> AsyncIterator[bytes]:
        while line := await self._stream.readuntil(max_size=2**26):
            yield cut_deep_values(line)


async def cut_deep_responses(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """An aiohttp middleware for lists and watches."""
    response = await send(request)
    response.content = _CutStream(response.content)  # type: ignore[assignment]
    return response
