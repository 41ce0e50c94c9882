"""Limits what requests hold at once, such as memory, so that one caller cannot take it all."""

import asyncio
import contextlib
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
        self._free, self.uncounted = size, uncounted
        self._held: dict[str, int] = {}
        self._claims: dict[Claim, int] = {}
        self._freed, self._waiting = asyncio.Event(), 0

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
        counted, caller = size if size > self.uncounted else 0, claim.caller
        more = counted - self._claims.get(claim, 0)
        if not more:
            return True
        held = self._held.get(caller, 0) + more
        if more > 0 and not force and held > self._free:
            return False
        self._free -= more
        if counted:
            self._claims[claim] = counted
        else:
            del self._claims[claim]
        if held:
            self._held[caller] = held
        else:
            del self._held[caller]
        if more < 0 and self._waiting:
            # This wakes those who wait now, and leaves later ones waiting.
            self._freed.set()
            self._freed.clear()
        return True

    async def until(self, condition: Callable[[], bool]) -> None:
        """Waits until the condition holds, testing it whenever something is freed."""
        self._waiting += 1
        try:
            while not condition():
                await self._freed.wait()
        finally:
            self._waiting -= 1


class Claim:
    """The part of a budget that one request holds. With no budget, or once closed, it is free."""

    __slots__ = ("_budget", "caller", "size", "skill")

    def __init__(self, budget: Budget | None = None, caller: str = "") -> None:
        self._budget, self.caller, self.size = budget, caller, 0
        self.skill: ObjectKey | None = None

    def resize(self, size: int, *, force: bool = False) -> bool:
        """Returns False, and changes nothing, if the caller's share has no room for the size."""
        budget = self._budget
        matters = budget and (size > budget.uncounted or self.size > budget.uncounted)
        if budget and matters and not budget.resize(self, size, force):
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
        if self._budget and self.size > self._budget.uncounted:
            self._budget.resize(self, 0, force=True)
        self._budget, self.size = None, 0
