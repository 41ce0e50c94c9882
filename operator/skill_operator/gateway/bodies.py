"""Reads requests' bodies and sends replies, without holding more than their claims allow."""

import asyncio
import codecs

import pydantic_core
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import ROOM_SECONDS, UNCOUNTED_BYTES, Claim, no_room
from skill_operator.contract import exact_json

MAX_BODY = 4 * 2**20
_MAX_PARSED_BYTES = 160 * 2**20
"""The most memory that a parsed body may take. Only one body is in that form at a time."""
_READ_SECONDS = 60
_COPIES = 2
"""A call holds its input as it came, and as it is sent to the runner."""


async def read_json(request: Request, claim: Claim) -> bytes:
    """Reads the body within the claim, and returns it once it is known to be strict JSON."""
    too_large = f"the body is over the limit of {MAX_BODY // 2**20} MiB"
    expected = int(request.headers.get("content-length", MAX_BODY))
    if expected > MAX_BODY:
        raise Failure(ErrorKind.TOO_LARGE, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(_READ_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY:
                    raise Failure(ErrorKind.TOO_LARGE, too_large)
                is_large = _COPIES * len(body) > UNCOUNTED_BYTES
                if is_large and not await claim.wait(_COPIES * expected, ROOM_SECONDS):
                    raise no_room()
    except (ClientDisconnect, TimeoutError):
        raise Failure(
            ErrorKind.MALFORMED_JSON, "the body was cut off, or came too slowly"
        ) from None
    text = bytes(body).removeprefix(codecs.BOM_UTF8) or b"{}"
    claim.resize(_COPIES * len(text))
    if exact_json.weight(text) > _MAX_PARSED_BYTES:
        raise Failure(ErrorKind.TOO_LARGE, "the body holds too many objects and lists")
    try:
        # Unlike `json`, this parser refuses NaN, lone surrogates and deep nesting.
        pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise Failure(ErrorKind.MALFORMED_JSON, f"the body is not JSON: {error}") from None
    return text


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
