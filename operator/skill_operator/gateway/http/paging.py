"""Reads which page of a list a request asks for, and writes the page without holding up calls."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlencode

from pydantic_core import to_json
from starlette.requests import Request

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route
from skill_operator.catalog.pages import PAGE_SIZE, Page, page_of

MAX_PAGE_SIZE = 1000
_TURN_SECONDS = 0.001


@dataclass(frozen=True)
class PageQuery:
    cursor: str | None
    size: int | None
    """None for a client that knows nothing of pages. It gets the whole list."""

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        if "cursor" not in query and "page_size" not in query:
            return cls(None, None)
        return cls(query.get("cursor"), count_in(query, "page_size", PAGE_SIZE, MAX_PAGE_SIZE))

    def of(self, visible: list[Route], wanted: Callable[[Route], object] | None = None) -> Page:
        return page_of(visible, self.cursor, self.size, wanted)


def count_in(query: Mapping[str, str], field: str, default: int, most: int) -> int:
    text = query.get(field, str(default))
    if text not in map(str, range(1, most + 1)):
        raise invalid_parameter(field, f"must be a whole number from 1 to {most}")
    return int(text)


def invalid_parameter(field: str, message: str) -> Failure:
    details = [{"field": field, "message": message, "problem": "invalid"}]
    return Failure(ErrorKind.INVALID_INPUT, f"{field}: {message}", details=details)


def link_to_next(request: Request, page: Page) -> dict[str, str]:
    """Returns a Link header. It holds only a query, since a proxy may have changed the path."""
    if not page.next_cursor:
        return {}
    query = urlencode({**request.query_params, "cursor": page.next_cursor})
    return {"Link": f'<?{query}>; rel="next"'}


async def joined(call: Call, start: bytes, members: Iterable[bytes], end: bytes) -> bytes:
    """Writes a JSON array or object whose members are made one by one.

    Ten thousand take long, so other requests get turns meanwhile, and the memory is claimed early.
    """
    text, turn_ends = bytearray(start), time.monotonic() + _TURN_SECONDS
    for number, member in enumerate(members):
        text += b"," + member if number else member
        if time.monotonic() > turn_ends:
            if not call.memory.reply.resize(len(text)):
                text.clear()  # The failure's traceback would keep it in memory.
                raise no_room()
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
    text += end
    return bytes(text)


async def json_list(
    call: Call, page: Page, field: str, members: Iterable[bytes], **others: object
) -> bytes:
    """Writes an object with the members under `field`, and with the next cursor if there is one."""
    others |= {"next_cursor": page.next_cursor} if page.next_cursor else {}
    return await joined(call, to_json(others | {field: []}).removesuffix(b"]}"), members, b"]}")
