"""Per-caller rate limits, as a token bucket in each gateway."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from skill_operator.api.platform import RateLimit
from skill_operator.gateway.errors import Failure

_MAX_CALLERS = 50_000


class Rates:
    def __init__(self, limits: Sequence[RateLimit] = ()) -> None:
        self._limits = limits
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, caller: str, now: float) -> None:
        limit = next((limit for limit in self._limits if fnmatchcase(caller, limit.callers)), None)
        if not limit:
            return
        tokens, then = self._buckets.pop(caller, (limit.burst, now))
        tokens = min(limit.burst, tokens + (now - then) * limit.per_second)
        self._buckets[caller] = tokens - (tokens >= 1), now
        if len(self._buckets) > _MAX_CALLERS:
            self._buckets.popitem(last=False)
        if tokens < 1:
            message = f"{caller} is over its limit of {limit.per_second:g} requests a second"
            wait = math.ceil((1 - tokens) / limit.per_second)
            raise Failure("rate_limited", message, retry_after=wait)
