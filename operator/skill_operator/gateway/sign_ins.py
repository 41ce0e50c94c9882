"""Limits failed sign-ins by address, without holding up a caller who has signed in before."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from weakref import WeakValueDictionary

from skill_operator.api.platform import RateLimit
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Caller
from skill_operator.calls.stages.rate_limit import TokenBuckets

PER_ADDRESS = RateLimit(per_second=5, burst=100)
PER_TOKEN = RateLimit(per_second=1, burst=20)
"""This is lower, so that one client with a stale token does not use up a shared address."""
_MAX_KNOWN = 50_000
_CHECKS_AT_ONCE = 8
_QUEUE_SECONDS = 10


class SignInLimiter:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._known: OrderedDict[Hashable, None] = OrderedDict()
        """The identities that have signed in, the most recent last."""
        self._addresses, self._tokens = TokenBuckets(PER_ADDRESS), TokenBuckets(PER_TOKEN)
        self._checking: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def knows(self, identity: Hashable) -> bool:
        return identity in self._known

    async def attempt(
        self, identity: Hashable, address: str, check: Callable[[], Awaitable[Caller]]
    ) -> Caller:
        """Runs `check`, and counts its failure. A new identity that is over a limit is refused.

        `identity` stands for the token, which is not kept.
        """
        if identity in self._known:
            self._known.move_to_end(identity)
            return await self._check_and_count(identity, address, check)
        # A failure counts only once it is known, so an address may not have many checks open.
        checking = self._checking.setdefault(address, asyncio.Semaphore(_CHECKS_AT_ONCE))
        try:
            async with asyncio.timeout(_QUEUE_SECONDS), checking:
                self._refuse_if_over_limit(identity, address)
                caller = await self._check_and_count(identity, address, check)
        except TimeoutError:
            raise Failure(ErrorKind.UNAVAILABLE, "too many new tokens wait to be checked") from None
        self._known[identity] = None
        if len(self._known) > _MAX_KNOWN:
            self._known.popitem(last=False)
        return caller

    def _refuse_if_over_limit(self, identity: Hashable, address: str) -> None:
        now = self._clock()
        wait = max(self._addresses.wait(address, now), self._tokens.wait((address, identity), now))
        if wait and identity not in self._known:
            message = "too many sign-ins from this address have failed"
            hint = "Check the token, and wait for Retry-After."
            raise Failure(ErrorKind.RATE_LIMITED, message, hint=hint, retry_after=wait)

    async def _check_and_count(
        self, identity: Hashable, address: str, check: Callable[[], Awaitable[Caller]]
    ) -> Caller:
        try:
            return await check()
        except Failure as failure:
            if failure.kind == ErrorKind.UNAUTHENTICATED:
                self._known.pop(identity, None)
                self._addresses.take(address, self._clock())
                self._tokens.take((address, identity), self._clock())
            raise
