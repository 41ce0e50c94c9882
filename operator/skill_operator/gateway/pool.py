"""The pods of one revision, and the calls that wait for one, first come first served."""

import asyncio
from collections import Counter, deque

_REST_SECONDS = 0.02, 0.5


class Pool:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._addresses: list[str] = []
        self._busy: Counter[str] = Counter()
        self._resting: set[str] = set()
        self._refusals: Counter[str] = Counter()
        self._waiters: deque[asyncio.Future[str | None]] = deque()

    @property
    def alive(self) -> bool:
        """Some pod took its last call, or is due for another try."""
        return any(address not in self._resting for address in self._addresses)

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def update(self, addresses: list[str]) -> None:
        self._addresses = addresses
        self._refusals = Counter({address: self._refusals[address] for address in addresses})
        self._serve()

    async def acquire(self, deadline: float) -> str | None:
        """A pod with a free slot, or None if the call should choose its revision anew."""
        if not self._waiters and (address := self._take()):
            return address
        waiter: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            async with asyncio.timeout_at(deadline):
                return await waiter
        except BaseException:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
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
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(None)

    def _wake(self, address: str) -> None:
        self._resting.discard(address)
        self._serve()

    def _take(self) -> str | None:
        usable = (address for address in self._addresses if address not in self._resting)
        address = min(usable, key=self._busy.__getitem__, default=None)
        if address is None or self._busy[address] >= self._slots:
            return None
        self._busy[address] += 1
        return address

    def _serve(self) -> None:
        while self._waiters:
            if self._waiters[0].done():
                self._waiters.popleft()
            elif address := self._take():
                self._waiters.popleft().set_result(address)
            else:
                return
