"""Calls share a revision's pods evenly, and wait their turn when none has room."""

import asyncio

import pytest

from skill_operator.gateway.pool import Pool


async def waiting(pool, count):
    tasks = [asyncio.create_task(pool.acquire(1e9)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


async def test_calls_go_to_the_least_busy_pod():
    pool = Pool(2)
    pool.update(["a", "b"])
    assert [await pool.acquire(1e9) for _ in range(4)] == ["a", "b", "a", "b"]


async def test_held_calls_are_served_in_order_as_room_appears():
    pool = Pool(1)
    first, second = await waiting(pool, 2)
    pool.update(["a"])
    assert (await first, second.done()) == ("a", False)
    pool.release("a")
    assert await second == "a"


async def test_a_cancelled_call_gives_its_slot_back():
    pool = Pool(1)
    first, second = await waiting(pool, 2)
    pool.update(["a"])
    first.cancel()
    assert await second == "a"


async def test_a_pod_that_refuses_rests_and_is_then_tried_again():
    pool = Pool(1)
    pool.update(["a"])
    pool.release(await pool.acquire(1e9), refused=True)
    assert not pool.alive
    assert await pool.acquire(1e9) == "a"


async def test_a_wait_ends_at_its_deadline_or_when_the_route_changes():
    pool = Pool(1)
    with pytest.raises(TimeoutError):
        await pool.acquire(0)
    (call,) = await waiting(pool, 1)
    pool.interrupt()
    assert await call is None
