"""Shares the pods of one revision among its calls. Callers whose calls must wait take turns."""

import asyncio
import math
import random
from collections import Counter, deque

_PAUSE_STEP_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.5
"""A pod that refuses a call gets none for a while, which grows with each refusal in a row."""

Turn = asyncio.Future[str | None]
"""A call's place among those that wait for a slot."""


class Pool:
    def __init__(self, slots: int) -> None:
        """`slots` is how many calls each pod takes at once."""
        self._slots = slots
        self.addresses: list[str] = []
        self._busy: dict[str, int] = {}
        self._paused: set[str] = set()
        self._refusals: Counter[str] = Counter()
        self._silent: set[str] = set()
        """The pods from which no packets come. They get calls only if there is no other pod."""
        self._waiters: dict[str, deque[Turn]] = {}
        """Each caller's waiting calls, in order. The caller whose turn is next comes first."""
        self._deadlines: dict[Turn, float] = {}
        self._alarm: asyncio.TimerHandle | None = None
        """The one timer for all deadlines. Most waits are too short to be worth their own."""
        self._alarm_at = math.inf

    @property
    def alive(self) -> bool:
        """True if some pod took its last call, or is due for another try."""
        if not self._paused and not self._silent:
            return bool(self.addresses)
        return any(each not in self._paused and each not in self._silent for each in self.addresses)

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._waiters.values())))

    def update(self, addresses: list[str]) -> None:
        self.addresses = addresses
        self._silent.intersection_update(addresses)
        self._refusals = Counter({address: self._refusals[address] for address in addresses})
        self._serve_waiters()

    def resize(self, slots: int) -> None:
        self._slots = slots
        self._serve_waiters()

    def is_silent(self, address: str) -> bool:
        return address in self._silent

    def set_silent(self, address: str, silent: bool) -> None:
        if not silent:
            self._silent.discard(address)
        elif address in self.addresses:
            self._silent.add(address)
        self._serve_waiters()

    def has_other_than(self, address: str) -> bool:
        """Says whether a call for this pod could go to another one, which is not silent."""
        if not self._silent:
            return len(self.addresses) > self.addresses.count(address)
        return any(each != address and each not in self._silent for each in self.addresses)

    def acquire_now(self) -> str | None:
        """Takes a free slot, unless other calls wait, and returns its pod's address."""
        return None if self._waiters else self._take_slot()

    async def acquire(self, caller: str = "") -> str | None:
        """Waits for a slot, and returns its pod's address, or None after `interrupt`."""
        turn = asyncio.get_running_loop().create_future()
        return self.acquire_now() or await self.wait(turn, caller, math.inf)

    async def wait(self, turn: Turn, caller: str, deadline: float) -> str | None:
        """Waits as `acquire` does, once `acquire_now` has found no slot.

        Raises TimeoutError at the deadline, and any exception that is set on the turn.
        """
        if (queue := self._waiters.get(caller)) is None:
            queue = self._waiters[caller] = deque()
        queue.append(turn)
        self._deadlines[turn] = deadline
        if deadline < self._alarm_at:
            self._set_alarm(deadline)
        try:
            return await turn
        except BaseException:
            if turn in queue:
                queue.remove(turn)
                if not queue:
                    del self._waiters[caller]
            elif not turn.cancelled() and not turn.exception() and (address := turn.result()):
                # The call was given a slot just before it was cancelled.
                self.release(address)
            raise
        finally:
            del self._deadlines[turn], turn  # It may form a cycle with its exception.

    def _set_alarm(self, at: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, at
        if at < math.inf:
            self._alarm = asyncio.get_running_loop().call_at(at, self._end_overdue_waits)

    def _end_overdue_waits(self) -> None:
        now = max(self._alarm_at, asyncio.get_running_loop().time())
        for turn, deadline in self._deadlines.items():
            if deadline <= now and not turn.done():
                turn.set_exception(TimeoutError())
        later = (deadline for deadline in self._deadlines.values() if deadline > now)
        self._set_alarm(min(later, default=math.inf))

    def release(self, address: str, *, refused: bool = False) -> None:
        """Frees a slot. A pod that `refused` the call is paused."""
        if (busy := self._busy.pop(address, 0)) > 1:
            self._busy[address] = busy - 1
        if not refused:
            self._refusals.pop(address, None)
        elif address not in self._paused:
            self._paused.add(address)
            self._refusals[address] += 1
            pause = min(_PAUSE_STEP_SECONDS * self._refusals[address], _LONGEST_PAUSE_SECONDS)
            asyncio.get_running_loop().call_later(pause, self._resume, address)
        self._serve_waiters()

    def interrupt(self) -> None:
        """Ends every wait, so that the calls can see whether their route has changed."""
        while self._waiters:
            waiter = self._next_waiter()
            if not waiter.done():
                waiter.set_result(None)

    def _resume(self, address: str) -> None:
        self._paused.discard(address)
        self._serve_waiters()

    def _take_slot(self) -> str | None:
        addresses = self.addresses
        if self._silent:
            addresses = [each for each in addresses if each not in self._silent] or addresses
        best, least, ties = None, self._slots, 0
        for address in addresses:
            busy = self._busy.get(address, 0)
            if busy > least or address in self._paused:
                continue
            if busy < least:
                best, least, ties = address, busy, 1
            elif best:
                # Ties are broken at random, or every gateway would choose the same pod.
                ties += 1
                if random.random() * ties < 1:
                    best = address
        if best:
            self._busy[best] = least + 1
        return best

    def _next_waiter(self) -> Turn:
        """Removes the call whose turn it is, and moves its caller to the back."""
        caller = next(iter(self._waiters))
        queue = self._waiters.pop(caller)
        waiter = queue.popleft()
        if queue:
            self._waiters[caller] = queue
        return waiter

    def _serve_waiters(self) -> None:
        while self._waiters:
            queue = next(iter(self._waiters.values()))
            if queue[0].done():  # Its wait has ended otherwise.
                self._next_waiter()
            elif address := self._take_slot():
                self._next_waiter().set_result(address)
            else:
                return
