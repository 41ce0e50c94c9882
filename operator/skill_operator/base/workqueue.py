"""Queues the keys of objects to reconcile, as client-go's work queue does.

No key is handled by two workers at once, and a failed one is retried with backoff. Keys of each
urgency have a lane with workers of its own, so that none waits behind a less urgent one.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from skill_operator.base.object_key import ObjectKey

log = logging.getLogger(__name__)

Handler = Callable[[ObjectKey], Awaitable[float | None]]
"""Reconciles one object. It returns the seconds after which to be called again, or None."""

_LANES, _AWAITED = 4, 2
"""From this urgency on, someone is waiting for the key."""
_BACKLOG = 50
"""A lane with more keys than this gives way to a more urgent key for which someone waits."""
_GIVE_WAY_SECONDS = 0.3
"""It pauses for so long after each such key, since other processes carry on that key's work."""
_PAUSED_SHARE, _LONGEST_PAUSE = 1 / 3, 3
"""It is paused for at most this share of the time, and for at most these seconds on end."""


class Retry(Exception):
    """A failure that is expected now and then, and needs no traceback."""


class _Lane:
    """Holds waiting keys. Namespaces take turns, so that one team's sync holds up no other."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}
        self._length = 0
        self._filled = asyncio.Event()
        self._paused_until = 0.0
        self._rested_at = 0.0
        """The time by which it will have made up for its pauses so far."""

    def add(self, key: ObjectKey) -> None:
        self._names.setdefault(key.namespace, {})[key.name] = None
        self._length += 1
        self._filled.set()

    def remove(self, key: ObjectKey) -> None:
        names = self._names.pop(key.namespace)
        del names[key.name]
        self._length -= 1
        if names:
            self._names[key.namespace] = names

    def give_way(self) -> None:
        now = time.monotonic()
        seconds = now + _GIVE_WAY_SECONDS - max(now, self._paused_until)
        rested_at = max(now, self._rested_at) + seconds / _PAUSED_SHARE
        if self._length > _BACKLOG and rested_at - now <= _LONGEST_PAUSE / _PAUSED_SHARE:
            self._paused_until, self._rested_at = now + _GIVE_WAY_SECONDS, rested_at

    async def take(self) -> ObjectKey:
        while (pause := self._paused_until - time.monotonic()) > 0 or not self._names:
            self._filled.clear()
            await (asyncio.sleep(pause) if pause > 0 else self._filled.wait())
        namespace, names = next(iter(self._names.items()))
        key = ObjectKey(namespace, next(iter(names)))
        self.remove(key)
        return key


class WorkQueue:
    def __init__(self, urgent: Callable[[ObjectKey], int] = lambda _: 0) -> None:
        """`urgent` gives a key's urgency, from 0 to 3. True counts as 1."""
        self._urgency_of = urgent
        self._lanes = [_Lane() for _ in range(_LANES)]
        self._waiting: dict[ObjectKey, int] = {}
        """The lane of each key that waits."""
        self._in_progress: dict[ObjectKey, bool] = {}
        """The keys that are being handled, and whether each has been added again meanwhile."""
        self._timers: dict[ObjectKey, asyncio.TimerHandle] = {}
        self._failures: dict[ObjectKey, int] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._in_progress)

    def is_waiting(self, key: ObjectKey) -> bool:
        return key in self._waiting

    def add(self, key: ObjectKey) -> None:
        """Queues a key. One that is already waiting moves ahead if it has become more urgent."""
        if key in self._in_progress:
            self._in_progress[key] = True
            return
        urgency, before = self._urgency_of(key), self._waiting.get(key, -1)
        if urgency > before:
            if before >= 0:
                self._lanes[before].remove(key)
            self._lanes[urgency].add(key)
            self._waiting[key] = urgency
            for lane in self._lanes[:urgency] if urgency >= _AWAITED else ():
                lane.give_way()

    async def run(self, handler: Handler, workers: int) -> None:
        """Handles keys until it is cancelled. `workers` is the number for each lane."""
        await asyncio.gather(*(self._work(lane, handler) for lane in self._lanes[::-1] * workers))

    async def _work(self, lane: _Lane, handler: Handler) -> None:
        while True:
            key = await lane.take()
            del self._waiting[key]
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
