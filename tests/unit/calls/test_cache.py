"""The cache is bounded, expires, and never leaves a waiting call without an answer."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.stages.cache import MAX_BYTES, ResultCache
from skill_operator.graph.graph import NO_SKILLS
from tests.unit.loader.samples import good, manifest

DOWN = Reply(0, failure=Failure(ErrorKind.CRASHED, "It crashed."))
REFUSED = Reply(0, failure=Failure(ErrorKind.SKILL_ERROR, "It says no."))


class Cached:
    def __init__(self):
        self.now = 0
        loaded = good(manifest("inputs: []\ncache: {ttl: 60, stale_if_error: 30}"))
        self.target = SimpleNamespace(
            revision=SimpleNamespace(uid="u", namespace="n", **vars(loaded))
        )
        route = SimpleNamespace(targets=[self.target], enabled=True)
        routes = SimpleNamespace(listeners=[], graph=NO_SKILLS, get=lambda _: route)
        self.cache = ResultCache(routes, lambda: self.now)

    async def call(self, reply, id=0, skill="skill"):
        """Returns the reply and where it came from. `reply` may be a future."""

        async def execute():
            return reply if isinstance(reply, Reply) else await reply

        call = SimpleNamespace(
            request=SimpleNamespace(workspace=None, background=False, nesting=None),
            caller=SimpleNamespace(name="caller"),
            record=SimpleNamespace(),
            until_hang_up=contextlib.nullcontext,
        )
        route, input = SimpleNamespace(key=ObjectKey("n", skill)), b'{"id":%d}' % id
        choice = SimpleNamespace(route=route, target=self.target, input=SimpleNamespace(json=input))
        return await self.cache.answer(call, choice, execute, None), call.record.cache


@pytest.mark.parametrize(
    ("seconds", "new", "expected", "source"),
    [
        (59, DOWN, Reply(0, b"1"), "hit"),
        (60, Reply(0, b"2"), Reply(0, b"2"), "miss"),
        (89, DOWN, Reply(0, b"1"), "stale"),
        (89, REFUSED, REFUSED, "miss"),
        (90, DOWN, DOWN, "miss"),
    ],
)
async def test_a_success_is_reused_for_its_ttl_and_longer_in_an_outage(
    seconds, new, expected, source
):
    cached = Cached()
    await cached.call(DOWN)
    await cached.call(Reply(0, b"1"))
    cached.now = seconds
    assert await cached.call(new) == (expected, source)


async def test_it_is_bounded_and_one_skill_cannot_empty_it():
    cached, large = Cached(), Reply(0, b"1" * 2**20)
    await cached.call(Reply(0, b"1"), skill="modest")
    for number in range(200):
        await cached.call(large, number, f"greedy-{number % 8}")
        assert cached.cache.size <= MAX_BYTES
    assert (await cached.call(DOWN, skill="modest"))[1] == "hit"
    assert (await cached.call(DOWN, 199, "greedy-7"))[1] == "hit"
    assert (await cached.call(DOWN, 0, "greedy-0"))[1] == "miss"


async def test_a_waiting_call_takes_over_from_one_that_is_cancelled():
    cached, answer = Cached(), asyncio.Future()
    first, second, third = (
        asyncio.create_task(cached.call(reply)) for reply in (asyncio.Future(), answer, DOWN)
    )
    loop = asyncio.get_running_loop()
    loop.call_soon(first.cancel)
    await asyncio.wait([first])
    loop.call_later(0.01, answer.set_result, Reply(0, b"2"))
    assert [await second, await third] == [(Reply(0, b"2"), "miss"), (Reply(0, b"2"), "coalesced")]
