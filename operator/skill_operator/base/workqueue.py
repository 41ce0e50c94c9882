"""Queues the keys of objects to reconcile, as client-go's work queue does.

No key is handled by two workers at once, and a failed one is retried with backoff.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from skill_operator.base.object_key import ObjectKey

log = logging.getLogger(__name__)

Handler = Callable[[ObjectKey], Awaitable[float | None]]
"""Reconciles one object. It returns the seconds after which to be called again, or None."""


class Retry(Exception):
    """A failure that is expected now and then, and needs no traceback."""


class _Lane:
    """Holds waiting keys. Namespaces take turns, so that one team's sync holds up no other."""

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
        key = ObjectKey(namespace, next(iter(names)))
        self.remove(key)
        return key


class WorkQueue:
    def __init__(self, urgent: Callable[[ObjectKey], bool] = lambda _: False) -> None:
        self._is_urgent = urgent
        self._urgent_lane, self._normal_lane = _Lane(), _Lane()
        self._in_progress: dict[ObjectKey, bool] = {}
        """The keys that are being handled, and whether each has been added again meanwhile."""
        self._timers: dict[ObjectKey, asyncio.TimerHandle] = {}
        self._failures: dict[ObjectKey, int] = {}
        self._waiting = asyncio.Semaphore(0)
        self._turn = 0

    def __len__(self) -> int:
        return len(self._urgent_lane) + len(self._normal_lane) + len(self._in_progress)

    def add(self, key: ObjectKey) -> None:
        """Queues a key. One that is already waiting moves ahead if it has become urgent."""
        if key in self._in_progress:
            self._in_progress[key] = True
        elif key in self._normal_lane:
            if self._is_urgent(key):
                self._normal_lane.remove(key)
                self._urgent_lane.add(key)
        elif key not in self._urgent_lane:
            lane = self._urgent_lane if self._is_urgent(key) else self._normal_lane
            lane.add(key)
            self._waiting.release()

    async def run(self, handler: Handler, workers: int) -> None:
        await asyncio.gather(*(self._work(handler) for _ in range(workers)))

    def _next(self) -> ObjectKey:
        # The normal lane gets one turn in four, so that it never starves.
        self._turn += 1
        normal_lanes_turn = self._turn % 4 == 0
        if self._normal_lane and (normal_lanes_turn or not self._urgent_lane):
            return self._normal_lane.take()
        return self._urgent_lane.take()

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
                failures = self._failures.get(key, 0) + 1
                self._failures[key] = failures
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
