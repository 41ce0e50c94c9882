"""Tells a listening client when its lists of tools and resources change.

It compares each caller's own lists, so a client learns nothing of skills that it may not use.
"""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline

Lists = dict[str, object]
"""Maps the method of a notification to the list whose changes it announces, or to its hash."""

MAX_STREAMS_PER_CALLER = 256
_SETTLE_SECONDS = 0.25
"""The pause after a change of routes, so that several changes are announced as one."""
_RECHECK_SECONDS = 20
"""The lists are also compared this often, since a token or RBAC can change while no route does."""
_REST = 4
"""Comparisons are this many times their own cost apart, so that they leave most time to calls."""
_HIGHEST_COST = 0.05


class ListChanges:
    def __init__(self, pipeline: Pipeline, lists: Callable[[Call], Awaitable[Lists]]) -> None:
        self._pipeline, self._lists = pipeline, lists
        self._streams: Counter[str] = Counter()
        self._wakeups: set[asyncio.Event] = set()
        self._next_turn = 0.0
        pipeline.routes.listeners.append(self._wake_all)

    def _wake_all(self, _: object) -> None:
        for wakeup in self._wakeups:
            wakeup.set()

    async def _wait_for_turn(self, cost: float) -> None:
        now = time.monotonic()
        turn = max(self._next_turn, now + _SETTLE_SECONDS)
        self._next_turn = turn + _REST * min(cost, _HIGHEST_COST)
        await asyncio.sleep(turn - now)

    async def _lists_and_cost(self, call: Call) -> tuple[Lists, float]:
        """The cost is in seconds of CPU. It also counts what other requests did meanwhile."""
        started = time.thread_time()
        return await self._lists(call), time.thread_time() - started

    @contextlib.asynccontextmanager
    async def watch(
        self, call: Call, stopping: asyncio.Future[None]
    ) -> AsyncIterator[AsyncIterator[list[str]]]:
        """Gives a stream of the notifications due, which ends with the token or the gateway."""
        caller, wakeup = call.caller.name, asyncio.Event()

        def wake(_: object) -> None:
            wakeup.set()

        async def changes(known: Lists, cost: float) -> AsyncIterator[list[str]]:
            with contextlib.suppress(Failure):
                while not stopping.done():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(wakeup.wait(), _RECHECK_SECONDS)
                    await self._wait_for_turn(cost)
                    wakeup.clear()
                    await self._pipeline.identify_again(call)
                    latest, cost = await self._lists_and_cost(call)
                    yield [method for method in latest if latest[method] != known[method]]
                    known = latest

        if self._streams[caller] >= MAX_STREAMS_PER_CALLER:
            raise Failure(
                ErrorKind.OVERLOADED, f"this caller has {MAX_STREAMS_PER_CALLER} streams open"
            )
        self._streams[caller] += 1
        self._wakeups.add(wakeup)
        stopping.add_done_callback(wake)
        try:
            yield changes(*await self._lists_and_cost(call))
        finally:
            stopping.remove_done_callback(wake)
            self._wakeups.remove(wakeup)
            self._streams[caller] -= 1
            if not self._streams[caller]:
                del self._streams[caller]
