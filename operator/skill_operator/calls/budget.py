"""Limits what requests hold at once, such as memory, so that one caller cannot take it all."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey

UNCOUNTED_BYTES = 2**16
"""Up to this many bytes are not counted, so small calls go on while large ones fill a budget."""
ROOM_SECONDS = 30
"""How long a request waits for room in its caller's share."""


def no_room() -> Failure:
    return Failure(
        ErrorKind.OVERLOADED, "this caller's large requests and unread replies fill its share"
    )


class Budget:
    """An amount that callers share.

    A claim is refused if its caller would then hold more than was free before it. So one caller
    can get half, and the next half of the rest. No list of callers is needed.
    """

    def __init__(self, size: int, uncounted: int = 0) -> None:
        """A claim of at most `uncounted` is always granted, and takes nothing."""
        self._free, self._uncounted = size, uncounted
        self._held: Counter[str] = Counter()
        self._claims: dict[Claim, int] = {}
        self._freed = asyncio.Event()

    def held(self, caller: str, skill: ObjectKey) -> int:
        """Returns how much this caller holds for its calls to this skill."""
        if caller not in self._held:
            return 0
        return sum(
            size
            for claim, size in self._claims.items()
            if claim.caller == caller and claim.skill == skill
        )

    def resize(self, claim: "Claim", size: int, force: bool) -> bool:
        counted = size if size > self._uncounted else 0
        more = counted - self._claims.get(claim, 0)
        if not more:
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
            # This wakes those who wait now, and leaves later ones waiting.
            self._freed.set()
            self._freed.clear()
        return True

    async def until(self, condition: Callable[[], bool]) -> None:
        """Waits until the condition holds, testing it whenever something is freed."""
        while not condition():
            await self._freed.wait()


class Claim:
    """The part of a budget that one request holds. With no budget, or once closed, it is free."""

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
        """Resizes the claim as soon as there is room. Returns False if none appears in time."""
        if not self.resize(size) and self._budget:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._budget.until(lambda: self.resize(size))
        return self.size == size

    def close(self) -> None:
        if self.size:
            self.resize(0)
        self._budget = None
