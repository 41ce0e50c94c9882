"""The stage that limits each caller's rate of requests. Each gateway counts by itself."""

import math
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase

from skill_operator.api.platform import RateLimit
from skill_operator.base.errors import ErrorKind, Failure

_MAX_BUCKETS = 50_000


class TokenBuckets:
    """Keeps a token bucket for each key. The bucket unused for longest is forgotten first."""

    def __init__(self, limit: RateLimit) -> None:
        self.limit = limit
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()
        """The tokens in each bucket, and the time at which they were counted."""

    def wait(self, key: Hashable, now: float) -> int:
        """Returns the whole seconds until the bucket holds a token, or 0 if it holds one now."""
        return max(0, math.ceil((1 - self._tokens(key, now)) / self.limit.per_second))

    def take(self, key: Hashable, now: float) -> None:
        self._buckets[key] = self._tokens(key, now) - 1, now
        self._buckets.move_to_end(key)
        if len(self._buckets) > _MAX_BUCKETS:
            self._buckets.popitem(last=False)

    def _tokens(self, key: Hashable, now: float) -> float:
        tokens, then = self._buckets.get(key, (self.limit.burst, now))
        return min(self.limit.burst, tokens + (now - then) * self.limit.per_second)


class RateLimiter:
    """Limits each caller's requests, by the first limit whose pattern matches its name."""

    def __init__(self, limits: Sequence[RateLimit] = ()) -> None:
        self._buckets = [TokenBuckets(limit) for limit in limits]

    def spend(self, caller: str, now: float) -> None:
        """Counts one request, or raises `rate_limited`."""
        buckets = next((b for b in self._buckets if fnmatchcase(caller, b.limit.callers)), None)
        if not buckets:
            return
        if wait := buckets.wait(caller, now):
            rate = buckets.limit.per_second
            message = f"{caller} is over its limit of {rate:g} requests a second"
            raise Failure(ErrorKind.RATE_LIMITED, message, retry_after=wait)
        buckets.take(caller, now)
