"""How long an answer of the API server is trusted, and how often a caller may ask."""

import asyncio

import pytest

from skill_operator.api.platform import RateLimit
from skill_operator.base.errors import Failure
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.gateway.cluster.reviews import ReviewCache
from skill_operator.kube.client import ApiError


@pytest.mark.parametrize(
    "timeline",
    [
        # (seconds, what the API server would say, what the caller gets, reviews so far)
        [(0, True, True, 1), (19, False, True, 1)],
        [(0, True, True, 1), (25, False, True, 2), (26, False, False, 2)],
        [(0, True, True, 1), (41, False, False, 2)],
        [(0, False, False, 1), (1, True, False, 1), (4, True, True, 2)],
        [(0, True, True, 1), (100, None, True, 2), (299, None, True, 3), (301, None, None, 4)],
        [(0, True, True, 1), (100, None, True, 2), (120, False, False, 3)],
        [(0, None, None, 1)],
    ],
    ids=["cached", "renewed", "revoked", "granted", "outage", "outage ends", "stranger in outage"],
)
async def test_answers_over_time(timeline):
    moment, asked = {}, []
    answers = ReviewCache(clock=lambda: moment["now"])

    async def ask():
        asked.append(1)
        if moment["truth"] is None:
            raise ApiError(0, "unreachable")
        return moment["truth"]

    for moment["now"], moment["truth"], expected, reviews in timeline:
        try:
            got = await answers.get("question", ask)
        except Failure:
            got = None
        await asyncio.sleep(0)
        assert (got, len(asked)) == (expected, reviews)


def test_each_caller_has_its_own_budget():
    rates = RateLimiter([RateLimit(callers="slow-*", per_second=0.5, burst=2)])
    for caller in ("slow-a", "slow-a", "slow-b", *["other"] * 5):
        rates.spend(caller, 0)
    with pytest.raises(Failure) as refusal:
        rates.spend("slow-a", 0)
    assert (refusal.value.status, refusal.value.retry_after) == (429, 2)
    rates.spend("slow-a", 2)
