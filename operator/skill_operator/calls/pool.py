"""The pods of one revision, and the calls that wait for one. Callers take turns."""

import asyncio
import random
from collections import Counter, deque

_REST_SECONDS = 0.02, 0.5


class Pool:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._addresses: list[str] = []
        self._busy: Counter[str] = Counter()
        self._resting: set[str] = set()
        self._refusals: Counter[str] = Counter()
        self._waiters: dict[str, deque[asyncio.Future[str | None]]] = {}
        """Each caller's calls in order, and first the caller whose turn is next."""

    @property
    def alive(self) -> bool:
        """Some pod took its last call, or is due for another try."""
        return any(address not in self._resting for address in self._addresses)

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._waiters.values())))

    def update(self, addresses: list[str]) -> None:
        self._addresses = addresses
        self._refusals = Counter({address: self._refusals[address] for address in addresses})
        self._serve()

    def acquire_now(self) -> str | None:
        return None if self._waiters else self._take()

    async def acquire(self, caller: str = "") -> str | None:
        """A pod with a free slot, or None if the call should choose its revision anew."""
        if address := self.acquire_now():
            return address
        waiter: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        queue = self._waiters.setdefault(caller, deque())
        queue.append(waiter)
        try:
            return await waiter
        except BaseException:
            if waiter in queue:
                queue.remove(waiter)
                if not queue:
                    del self._waiters[caller]
            elif not waiter.cancelled() and (address := waiter.result()):
                self.release(address)
            raise

    def release(self, address: str, *, refused: bool = False) -> None:
        self._busy[address] -= 1
        if not self._busy[address]:
            del self._busy[address]
        if not refused:
            self._refusals.pop(address, None)
        elif address not in self._resting:
            self._resting.add(address)
            self._refusals[address] += 1
            shortest, longest = _REST_SECONDS
            pause = min(shortest * self._refusals[address], longest)
            asyncio.get_running_loop().call_later(pause, self._wake, address)
        self._serve()

    def interrupt(self) -> None:
        """Has the waiting calls choose again, since their route changed."""
        while self._waiters:
            if not (waiter := self._next()).done():
                waiter.set_result(None)

    def _wake(self, address: str) -> None:
        self._resting.discard(address)
        self._serve()

    def _take(self) -> str | None:
        usable = (address for address in self._addresses if address not in self._resting)
        # Ties are drawn by lot, or every gateway would choose the same pod.
        address = min(usable, key=lambda each: (self._busy[each], random.random()), default=None)
        if address is None or self._busy[address] >= self._slots:
            return None
        self._busy[address] += 1
        return address

    def _next(self) -> asyncio.Future[str | None]:
        caller = next(iter(self._waiters))
        queue = self._waiters.pop(caller)
        waiter = queue.popleft()
        if queue:
            self._waiters[caller] = queue
        return waiter

    def _serve(self) -> None:
        while self._waiters:
            if next(iter(self._waiters.values()))[0].done():
                self._next()
            elif address := self._take():
                self._next().set_result(address)
            else:
                return
