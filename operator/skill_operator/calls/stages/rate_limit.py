"""The stage that limits each caller's rate of requests. Each gateway counts by itself."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from skill_operator.api.platform import RateLimit
from skill_operator.base.errors import ErrorKind, Failure

_MAX_BUCKETS = 50_000


class TokenBuckets:
    """Keeps a token bucket for each key. The bucket unused for longest is forgotten first."""

    def __init__(self, limit: RateLimit) -> None:
        self.limit, self._rate, self._burst = limit, limit.per_second, limit.burst
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()
        """The tokens in each bucket, and the time at which they were counted."""

    def wait(self, key: Hashable, now: float) -> int:
        """Returns the whole seconds until the bucket holds a token, or 0 if it holds one now."""
        return self._seconds_until_one(self._tokens(key, now))

    def take(self, key: Hashable, now: float) -> None:
        self._store(key, self._tokens(key, now) - 1, now)

    def take_or_wait(self, key: Hashable, now: float) -> int:
        """Takes a token if the bucket holds one, and returns what `wait` would have."""
        tokens = self._tokens(key, now)
        if tokens < 1:
            return self._seconds_until_one(tokens)
        self._store(key, tokens - 1, now)
        return 0

    def _seconds_until_one(self, tokens: float) -> int:
        return max(0, math.ceil((1 - tokens) / self._rate))

    def _store(self, key: Hashable, tokens: float, now: float) -> None:
        self._buckets[key] = tokens, now
        self._buckets.move_to_end(key)
        if len(self._buckets) > _MAX_BUCKETS:
            self._buckets.popitem(last=False)

    def _tokens(self, key: Hashable, now: float) -> float:
        tokens, then = self._buckets.get(key) or (self._burst, now)
        return min(self._burst, tokens + (now - then) * self._rate)


class RateLimiter:
    """Limits each caller's requests, by the first limit whose pattern matches its name."""

    def __init__(self, limits: Sequence[RateLimit] = ()) -> None:
        self._buckets = [TokenBuckets(limit) for limit in limits]
        self._buckets_of = lru_cache(_MAX_BUCKETS)(self._match)

    def spend(self, caller: str, now: float) -> None:
        """Counts one request, or raises `rate_limited`."""
        buckets = self._buckets_of(caller)
        if buckets and (wait := buckets.take_or_wait(caller, now)):
            rate = buckets.limit.per_second
            message = f"{caller} is over its limit of {rate:g} requests a second"
            raise Failure(ErrorKind.RATE_LIMITED, message, retry_after=wait)

    def _match(self, caller: str) -> TokenBuckets | None:
        return next((b for b in self._buckets if fnmatchcase(caller, b.limit.callers)), None)
