"""Cuts a caller's skills into pages.

A cursor names the last skill given. So it means the same to every gateway, and a skill that is
there throughout comes exactly once, whatever is added or removed between two pages.
"""

import bisect
import itertools
import re
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.routes import Route

CURSOR = re.compile("([^/]+/[^/]+)?")
PAGE_SIZE = 100
LONG_PAGE_SIZE = 500
"""For MCP's tools and prompts, of which some clients read only the first page."""


class Page(NamedTuple):
    routes: list[Route]
    next_cursor: str | None
    """None on the last page."""


def invalid_cursor() -> Failure:
    hint = "Pass the cursor that the page before gave, or no cursor."
    return Failure(ErrorKind.INVALID_INPUT, "the cursor is invalid", hint=hint)


def page_of(
    visible: list[Route],
    cursor: str | None,
    size: int | None = PAGE_SIZE,
    wanted: Callable[[Route], object] | None = None,
) -> Page:
    """Returns the wanted routes that follow the cursor. They must come in the order of their keys.

    With no size, it returns them all.
    """
    if not CURSOR.fullmatch(cursor or ""):
        raise invalid_cursor()
    start = bisect.bisect(visible, tuple((cursor or "").split("/")), key=attrgetter("key"))
    rest = filter(wanted, itertools.islice(visible, start, None))
    routes = list(itertools.islice(rest, size))
    return Page(routes, str(routes[-1].key) if next(rest, None) else None)
