"""Reads requests' bodies and sends replies, without holding more than their claims allow."""

import asyncio
import codecs
import contextlib
import io
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import ROOM_SECONDS, UNCOUNTED_BYTES, Claim, no_room
from skill_operator.calls.validation import Body
from skill_operator.contract import exact_json
from skill_operator.gateway.connection import connection_of
from skill_operator.gateway.requests import hung_up
from skill_operator.runner.bundle.archive import CHUNK_BYTES, Member

MAX_BODY = 4 * 2**20
_MAX_PARSED_BYTES = 160 * 2**20
"""The most memory that a parsed body may take. Only one body is in that form at a time."""
_READ_SECONDS = 60
_COPIES = 2
"""A call holds its input as it came, and as it is sent to the runner."""


async def read_json(request: Request, claim: Claim) -> bytes:
    """Reads the body within the claim, and returns it once it is known to be strict JSON."""
    body = await read_body(request, claim)
    body.check()
    return body.json


async def read_body(request: Request, claim: Claim) -> Body:
    """Reads the body within the claim, and does not parse it."""
    try:
        if connection_of(request.scope).has_whole_body():
            text = await _receive(request, claim)
        else:
            async with asyncio.timeout(_READ_SECONDS):
                text = await _receive(request, claim)
    except (ClientDisconnect, TimeoutError):
        raise Failure(
            ErrorKind.MALFORMED_JSON, "the body was cut off, or came too slowly"
        ) from None
    claim.resize(_COPIES * len(text))
    if len(text) > UNCOUNTED_BYTES and exact_json.weight(text) > _MAX_PARSED_BYTES:
        raise Failure(ErrorKind.TOO_LARGE, "the body holds too many objects and lists")
    return Body(text.removeprefix(codecs.BOM_UTF8) or b"{}")


async def _receive(request: Request, claim: Claim) -> bytes:
    expected = MAX_BODY
    for name, value in request.scope["headers"]:
        if name == b"content-length":
            expected = int(value)
    body, receive = io.BytesIO(), request.receive
    while expected <= MAX_BODY:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        body.write(message.get("body", b""))
        if (length := body.tell()) > MAX_BODY:
            break
        is_large = _COPIES * length > UNCOUNTED_BYTES
        if is_large and not await claim.wait(_COPIES * expected, ROOM_SECONDS):
            raise no_room()
        if not message.get("more_body"):
            return body.getvalue()  # This makes no copy.
    raise Failure(ErrorKind.TOO_LARGE, f"the body is over the limit of {MAX_BODY // 2**20} MiB")


async def read_chunks(request: Request) -> AsyncIterator[bytes]:
    """Yields a body of any size as it arrives. Only a pause is limited, not the whole."""
    chunks = request.stream()
    try:
        while True:
            async with asyncio.timeout(_READ_SECONDS):
                chunk = await anext(chunks, b"")
            if not chunk:
                return
            yield chunk
    except (ClientDisconnect, TimeoutError):
        raise _cut_off() from None


def _cut_off() -> Failure:
    message = "the body was cut off, or came too slowly"
    return Failure(ErrorKind.INVALID_INPUT, message, hint="Nothing was saved. Send it again.")


class BodyReader:
    """Reads a body that is made of pieces whose sizes are known."""

    def __init__(self, request: Request) -> None:
        self._chunks, self._rest = read_chunks(request), b""

    async def chunks(self, size: int) -> AsyncIterator[bytes]:
        while size:
            chunk = self._rest or await anext(self._chunks, b"")
            if not chunk:
                raise _cut_off()
            chunk, self._rest = chunk[:size], chunk[size:]
            size -= len(chunk)
            yield chunk

    async def read(self, size: int) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(size)])


class ChunkedBody(Response):
    """Sends bytes as they are read. If reading fails, the client sees a body that is too short."""

    media_type = "application/octet-stream"
    _first: bytes
    _rest: AsyncGenerator[bytes]

    @classmethod
    async def started(
        cls,
        chunks: AsyncGenerator[bytes],
        size: int,
        status: int = 200,
        headers: dict[str, str] | None = None,
    ) -> "ChunkedBody":
        """Reads the first chunk now, so that a store which is down still gets its own status."""
        response = cls(None, status, (headers or {}) | {"Content-Length": str(size)})
        response._first, response._rest = await anext(chunks, b""), chunks
        return response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        listening, chunk = asyncio.create_task(hung_up(receive)), self._first
        try:
            async with contextlib.aclosing(self._rest):
                while chunk and not listening.done():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await anext(self._rest, b"")
            await send({"type": "http.response.body"})
        except Failure:
            pass  # The server closes a connection whose response is left unfinished.
        finally:
            listening.cancel()


async def chunks_of(file: Member) -> AsyncGenerator[bytes]:
    for chunk in file.chunks():
        yield chunk


async def file_response(file: Member, media_type: str, headers: Mapping[str, str] = {}) -> Response:
    """Sends a file of a skill, piece by piece if it is large and on disk."""
    if file.is_in_memory or file.size <= CHUNK_BYTES:
        return Response(file.read(), 200, headers, media_type)
    typed = {**headers, "Content-Type": media_type}
    return await ChunkedBody.started(chunks_of(file), file.size, 200, typed)


async def send_response(request: Request, response: Response, send: Send) -> None:
    """Sends a small response in one write, and any other as fast as its client reads."""
    if type(response) is not Response or len(response.body) > UNCOUNTED_BYTES:
        await response(request.scope, request.receive, paced(send))
        return
    output = connection_of(request.scope).output
    output.cork()
    try:
        await response(request.scope, request.receive, send)
    finally:
        output.uncork()


def paced(send: Send) -> Send:
    """Wraps `send`, so that a large body goes in pieces, each once the client has read the last.

    Otherwise the server would copy all of it to a buffer that no claim counts.
    """

    async def send_in_pieces(message: Message) -> None:
        body, start = message.get("body", b""), 0
        while len(body) - start > UNCOUNTED_BYTES:
            await send(
                {**message, "body": body[start : start + UNCOUNTED_BYTES], "more_body": True}
            )
            start += UNCOUNTED_BYTES
        await send({**message, "body": body[start:]} if start else message)

    return send_in_pieces
