"""Limits on what requests hold at once, divided so that one caller cannot take it all."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey

SMALL = 2**16
"""Bytes that are not counted, so that small calls go on while large ones fill the gateway."""
ROOM_SECONDS = 30
"""How long a request waits for room in its caller's share."""


def no_room() -> Failure:
    return Failure(
        ErrorKind.OVERLOADED, "this caller's large requests and unread replies fill its share"
    )


class Budget:
    """A caller may hold only as much as stays free.

    So one caller gets half, and the next gets half of the rest. No list of callers is needed.
    """

    def __init__(self, size: int, uncounted: int = 0) -> None:
        self.size, self._uncounted, self._free = size, uncounted, size
        self._held: Counter[str] = Counter()
        self._claims: dict[Claim, int] = {}
        self._freed = asyncio.Event()

    def held(self, caller: str, skill: ObjectKey) -> int:
        if caller not in self._held:
            return 0
        return sum(n for c, n in self._claims.items() if (c.caller, c.skill) == (caller, skill))

    def resize(self, claim: "Claim", size: int, force: bool) -> bool:
        counted = size if size > self._uncounted else 0
        if not (more := counted - self._claims.get(claim, 0)):
            return True
        if more > 0 and not force and self._held[claim.caller] + more > self._free:
            return False
        self._free -= more
        self._held[claim.caller] += more
        self._claims[claim] = counted
        if not counted:
            del self._claims[claim]
        if not self._held[claim.caller]:
            del self._held[claim.caller]
        if more < 0:
            self._freed.set()
            self._freed.clear()
        return True

    async def until(self, condition: Callable[[], bool]) -> None:
        """Tests the condition whenever something is freed."""
        while not condition():
            await self._freed.wait()


class Claim:
    """What one request holds of a budget. Without a budget, or once closed, it counts nothing."""

    def __init__(self, budget: Budget | None = None, caller: str = "") -> None:
        self._budget, self.caller, self.size = budget, caller, 0
        self.skill: ObjectKey | None = None

    def resize(self, size: int, *, force: bool = False) -> bool:
        """Returns False, and changes nothing, if the caller's share has no room for the size."""
        if self._budget and not self._budget.resize(self, size, force):
            return False
        self.size = size
        return True

    async def wait(self, size: int, seconds: float) -> bool:
        """Like `resize`, but waits for room."""
        if not self.resize(size) and self._budget:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._budget.until(lambda: self.resize(size))
        return self.size == size

    def close(self) -> None:
        if self.size:
            self.resize(0)
        self._budget = None
