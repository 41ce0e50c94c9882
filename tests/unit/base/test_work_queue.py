"""The order in which skills are reconciled."""

import asyncio
from collections import Counter

import pytest

from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from tests.simulation import clock


async def order_of(queue):
    done, count, finished = [], len(queue), asyncio.Event()

    async def handle(key):
        done.append(key)
        if len(done) == count:
            finished.set()

    running = asyncio.create_task(queue.run(handle, workers=1))
    await finished.wait()
    running.cancel()
    return done


async def test_a_waiting_skill_goes_ahead_once_it_is_called():
    called = set()
    queue = WorkQueue(urgent=called.__contains__)
    for number in range(3000):
        queue.add(ObjectKey("team", f"skill-{number}"))
    called.add(last := ObjectKey("team", "skill-2999"))
    queue.add(last)
    done = await order_of(queue)
    assert (done[0], len(set(done))) == (last, 3000)


async def test_one_teams_sync_does_not_hold_up_another():
    queue = WorkQueue()
    for number in range(100):
        queue.add(ObjectKey("big", f"skill-{number}"))
    queue.add(ObjectKey("small", "skill"))
    assert (await order_of(queue))[1] == ObjectKey("small", "skill")


def handled_in_a_minute(urgent_every):
    async def play():
        queue, done = WorkQueue(urgent=lambda key: 2 * (key.name == "urgent")), Counter()

        async def handle(key):
            await asyncio.sleep(0.01)
            done[key.name == "urgent"] += 1

        for number in range(7000):
            queue.add(ObjectKey("team", f"skill-{number}"))
        running = asyncio.create_task(queue.run(handle, workers=1))
        for _ in range(round(60 / urgent_every)):
            queue.add(ObjectKey("team", "urgent"))
            await asyncio.sleep(urgent_every)
        running.cancel()
        return done[True], done[False]

    return clock.run(play())


def test_a_backlog_gives_way_to_urgent_keys_for_at_most_a_third_of_the_time():
    assert handled_in_a_minute(urgent_every=10) == (6, pytest.approx(5820, abs=20))
    assert handled_in_a_minute(urgent_every=0.1) == (600, pytest.approx(3800, abs=100))
