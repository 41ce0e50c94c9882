"""A queue of skills to reconcile: each at most once at a time, and again after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from skill_operator.api.names import Key

log = logging.getLogger(__name__)

Handler = Callable[[Key], Awaitable[float | None]]
"""Returns the seconds after which to be called again, if it must be."""


class Retry(Exception):
    """A failure that is expected now and then, and needs no traceback."""


class WorkQueue:
    def __init__(self, urgent: Callable[[Key], bool] = lambda _: False) -> None:
        self._urgent = urgent
        self._lanes: tuple[dict[Key, None], dict[Key, None]] = {}, {}
        self._active: dict[Key, bool] = {}
        """Whether each was added again meanwhile."""
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self._waiting = asyncio.Semaphore(0)
        self._turn = 0

    def __len__(self) -> int:
        return sum(map(len, self._lanes)) + len(self._active)

    def add(self, key: Key) -> None:
        if key in self._active:
            self._active[key] = True
        elif not any(key in lane for lane in self._lanes):
            self._lanes[not self._urgent(key)][key] = None
            self._waiting.release()

    async def run(self, handler: Handler, workers: int) -> None:
        await asyncio.gather(*(self._work(handler) for _ in range(workers)))

    def _next(self) -> Key:
        # The slow lane gets one turn in four, so that it never starves.
        self._turn += 1
        fast, slow = self._lanes
        lane = (fast or slow) if self._turn % 4 else (slow or fast)
        key = next(iter(lane))
        del lane[key]
        return key

    async def _work(self, handler: Handler) -> None:
        while True:
            await self._waiting.acquire()
            key = self._next()
            self._active[key] = False
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                delay = await handler(key)
                self._failures.pop(key, None)
            except Exception as error:
                failures = self._failures[key] = self._failures.get(key, 0) + 1
                delay = min(0.05 * 2 ** min(failures, 10), 10)
                if not isinstance(error, Retry):
                    log.exception("cannot reconcile", extra={"skill": "/".join(key)})
                elif failures > 1:
                    log.warning("must wait: %s", error, extra={"skill": "/".join(key)})
            if self._active.pop(key):
                self.add(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            # A handler that never waits must not keep the event loop to itself.
            await asyncio.sleep(0)
