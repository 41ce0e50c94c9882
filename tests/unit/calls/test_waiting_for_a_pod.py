"""Calls share a revision's pods evenly, and wait their turn when none has room."""

import asyncio

import pytest

from skill_operator.calls.pool import Pool
from tests.harness.gateway import KEY, gateway


async def waiting(pool, count):
    tasks = [asyncio.create_task(pool.acquire()) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def test_calls_go_to_the_least_busy_pod():
    pool = Pool(2)
    pool.update(["a", "b"])
    for _ in range(2):
        assert {await pool.acquire(), await pool.acquire()} == {"a", "b"}


async def test_gateways_do_not_all_choose_the_same_idle_pod():
    pools = [Pool(1) for _ in range(100)]
    for pool in pools:
        pool.update(["a", "b", "c"])
    assert {await pool.acquire() for pool in pools} == {"a", "b", "c"}


async def test_callers_take_turns():
    pool, served = Pool(1), []

    async def call(name):
        address = await pool.acquire(name[0])
        served.append(name)
        pool.release(address)

    calls = [asyncio.create_task(call(name)) for name in ("a1", "a2", "a3", "b1", "b2")]
    await asyncio.sleep(0)
    pool.update(["pod"])
    await asyncio.gather(*calls)
    assert served == ["a1", "b1", "a2", "b2", "a3"]


async def test_held_calls_are_served_in_order_as_room_appears():
    pool = Pool(1)
    first, second = await waiting(pool, 2)
    pool.update(["a"])
    assert (await first, second.done()) == ("a", False)
    pool.release("a")
    assert await second == "a"


async def test_a_pod_takes_as_many_calls_as_the_status_says_and_else_its_concurrency():
    async with gateway(None, concurrency=3) as site:
        route = site.routes.get(KEY)
        [share] = route.status.traffic
        traffic = [share.model_copy(update={"slots": 1})]
        site.routes.put(KEY, route.status.model_copy(update={"traffic": traffic}), [])
        assert [site.pool.acquire_now() for _ in range(2)] == [site.pod, None]
        site.routes.put(KEY, route.status, [])
        assert [site.pool.acquire_now() for _ in range(3)] == [site.pod, site.pod, None]


async def test_a_cancelled_call_gives_its_slot_back():
    pool = Pool(1)
    first, second = await waiting(pool, 2)
    pool.update(["a"])
    first.cancel()
    assert await second == "a"


async def test_a_pod_that_refuses_rests_and_is_then_tried_again():
    pool = Pool(1)
    pool.update(["a"])
    pool.release(await pool.acquire(), refused=True)
    assert not pool.alive
    assert await pool.acquire() == "a"


async def test_each_wait_has_its_own_deadline_whatever_their_order():
    pool, loop = Pool(1), asyncio.get_running_loop()
    late, soon, sooner = (
        asyncio.create_task(pool.wait(loop.create_future(), "caller", loop.time() + seconds))
        for seconds in (600, 0.02, 0.01)
    )
    for call in (sooner, soon):
        with pytest.raises(TimeoutError):
            await call
    assert pool.waiting == 1
    pool.update(["a"])
    assert await late == "a"


async def test_a_wait_ends_at_its_deadline_or_when_the_route_changes():
    pool = Pool(1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(pool.acquire(), 0.001)
    assert not pool.waiting
    (call,) = await waiting(pool, 1)
    pool.interrupt()
    assert await call is None
