"""A queue of skills to reconcile: each at most once at a time, and again after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from skill_operator.base.object_key import ObjectKey

log = logging.getLogger(__name__)

Handler = Callable[[ObjectKey], Awaitable[float | None]]
"""Returns the seconds after which to be called again, if it must be."""


class Retry(Exception):
    """A failure that is expected now and then, and needs no traceback."""


class _Lane:
    """Keys that wait. Namespaces take turns, so that one team's sync holds up no other."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._names.values()))

    def __bool__(self) -> bool:
        return bool(self._names)

    def __contains__(self, key: ObjectKey) -> bool:
        return key.name in self._names.get(key.namespace, ())

    def add(self, key: ObjectKey) -> None:
        self._names.setdefault(key.namespace, {})[key.name] = None

    def remove(self, key: ObjectKey) -> None:
        names = self._names.pop(key.namespace)
        del names[key.name]
        if names:
            self._names[key.namespace] = names

    def take(self) -> ObjectKey:
        namespace, names = next(iter(self._names.items()))
        self.remove(key := ObjectKey(namespace, next(iter(names))))
        return key


class WorkQueue:
    def __init__(self, urgent: Callable[[ObjectKey], bool] = lambda _: False) -> None:
        self._is_urgent = urgent
        self._urgent_lane, self._normal_lane = _Lane(), _Lane()
        self._in_progress: dict[ObjectKey, bool] = {}
        """Whether each was added again meanwhile."""
        self._timers: dict[ObjectKey, asyncio.TimerHandle] = {}
        self._failures: dict[ObjectKey, int] = {}
        self._waiting = asyncio.Semaphore(0)
        self._turn = 0

    def __len__(self) -> int:
        return len(self._urgent_lane) + len(self._normal_lane) + len(self._in_progress)

    def add(self, key: ObjectKey) -> None:
        """A key that waits in the slow lane moves to the fast one if it has become urgent."""
        if key in self._in_progress:
            self._in_progress[key] = True
        elif key in self._normal_lane:
            if self._is_urgent(key):
                self._normal_lane.remove(key)
                self._urgent_lane.add(key)
        elif key not in self._urgent_lane:
            (self._urgent_lane if self._is_urgent(key) else self._normal_lane).add(key)
            self._waiting.release()

    async def run(self, handler: Handler, workers: int) -> None:
        await asyncio.gather(*(self._work(handler) for _ in range(workers)))

    def _next(self) -> ObjectKey:
        # The slow lane gets one turn in four, so that it never starves.
        self._turn += 1
        fast, slow = self._urgent_lane, self._normal_lane
        return ((fast or slow) if self._turn % 4 else (slow or fast)).take()

    async def _work(self, handler: Handler) -> None:
        while True:
            await self._waiting.acquire()
            key = self._next()
            self._in_progress[key] = False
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
            if self._in_progress.pop(key):
                self.add(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            # A handler that never waits must not keep the event loop to itself.
            await asyncio.sleep(0)
