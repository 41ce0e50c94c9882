"""Two callers on a real gateway, in front of a runner that does what each test needs."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skill_operator.api.skill import SkillStatus
from skill_operator.calls import connection_pool, pipeline
from skill_operator.calls.context import Call, Caller, CallRequest
from skill_operator.calls.executors import pods
from skill_operator.calls.routes import RouteTable
from skill_operator.catalog.bundles import Bundles
from skill_operator.gateway import bodies
from tests.harness import sockets
from tests.harness.gateway import KEY, gateway, held, until
from tests.harness.site import refusal

MIB = 2**20
LARGE = b'{"output":{"text":"%b"},"seconds":1}\n' % (b"x" * MIB)


async def large(_):
    return LARGE


def over_mcp_uncut(*call):
    path, body, headers = sockets.over_mcp(*call)
    return path, body, headers | {"X-Skill-Whole-Output": "true"}


@pytest.mark.parametrize("way", [sockets.over_http, sockets.as_events, over_mcp_uncut])
async def test_unread_replies_hold_up_only_their_own_callers_calls(monkeypatch, way):
    monkeypatch.setattr(pods, "_MAX_UNREAD", 2.5 * MIB)
    async with gateway(large, concurrency=1) as site:
        connections = [site.unread("slow", "slow", way) for _ in range(8)]
        await until(lambda: len(site.ran) >= 3 and not site.in_flight())
        for _ in range(3):
            assert len((await site.call("other", "other")).json()["text"]) == MIB
        assert site.ran.count("slow") <= 4

        with ThreadPoolExecutor(len(connections)) as threads:
            replies = await asyncio.to_thread(list, threads.map(sockets.read, connections))
        assert all(status == 200 and b"x" * MIB in body for status, body in replies)


async def test_results_that_arrive_together_wait_for_room(monkeypatch):
    monkeypatch.setattr(pipeline, "REPLY_BYTES", 4 * MIB)
    together = asyncio.Barrier(8)

    async def answer(_):
        await together.wait()
        return LARGE

    async with gateway(answer, concurrency=8) as site:
        replies = await asyncio.gather(*(site.call("one", "a") for _ in range(8)))
        assert [len(reply.json()["text"]) for reply in replies] == [MIB] * 8


async def test_a_result_that_finds_no_room_is_not_retryable(monkeypatch):
    monkeypatch.setattr(pipeline, "REPLY_BYTES", 3 * MIB)
    monkeypatch.setattr(connection_pool, "_PAUSE_SECONDS", 0.05)
    async with gateway(large) as site:
        with contextlib.closing(site.unread("slow", "first")):
            await until(lambda: site.ran and not site.in_flight())
            reply = await site.call("slow", "second")
            assert refusal(reply) == (502, "output_too_large") and not reply.json()["retryable"]
            assert "the call ran" in reply.json()["message"]
            assert (await site.call("other", "third")).status_code == 200


async def test_one_caller_cannot_fill_a_skills_queue(monkeypatch):
    monkeypatch.setattr(pods, "PLACES_PER_SKILL", 8)
    go, answer = held()
    async with gateway(answer, concurrency=1) as site:
        calls = [asyncio.create_task(site.call("many", "many")) for _ in range(4)]
        await until(lambda: site.in_flight() == 4)
        assert refusal(await site.call("many", "refused")) == (429, "overloaded")
        calls.append(asyncio.create_task(site.call("other", "other")))
        await until(lambda: site.in_flight() == 5)
        go.set()
        assert {reply.status_code for reply in await asyncio.gather(*calls)} == {200}
        assert site.ran == ["many", "many", "other", "many", "many"]


async def test_a_lost_call_stays_lost_when_its_next_try_is_refused():
    async def answer(_):
        site.routes.put(KEY, SkillStatus(live=site.routes.get(KEY).live), [])

    async with gateway(answer, idempotent=True) as site:
        assert refusal(await site.call("one", "a")) == (502, "lost")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("new", "crashed"), ("overloaded", "crashed"), ("disk_full",) * 2, ("transient",) * 2],
)
async def test_only_the_skill_can_make_a_call_that_ran_retryable(kind, expected):
    async def answer(_):
        return b'{"error":{"kind":"%b","code":null,"message":"m"},"seconds":1}\n' % kind.encode()

    async with gateway(answer) as site:
        error = (await site.call("one", "a")).json()
        assert (error["kind"], error["retryable"]) == (expected, kind == "transient")


@pytest.mark.parametrize(
    "way", [sockets.over_http, sockets.as_events, sockets.over_older_mcp, sockets.over_mcp]
)
async def test_a_hang_up_drops_a_waiting_call_and_not_one_that_has_started(way):
    go, answer = held()
    cancels = way is sockets.over_mcp  # where closing is the cancellation

    async with gateway(answer, concurrency=1) as site:
        started = site.unread("gone", "started", way)
        await until(lambda: site.ran)
        waiting = [site.unread("gone", "waiting", way) for _ in range(5)]
        await until(lambda: site.pool.waiting == 5)
        for connection in waiting:
            connection.close()
        await until(lambda: not site.pool.waiting)
        started.close()
        await until(lambda: not site.in_flight() if cancels else site.withdrawn)
        following = asyncio.create_task(site.call("next", "next"))
        await until(lambda: "next" in site.ran or site.pool.waiting)
        go.set()
        assert (await following).status_code == 200
        assert (site.ran, site.killed) == (["started", "next"], [cancels, False])


async def test_bundles_are_unpacked_one_at_a_time_and_callers_take_turns():
    order, go = [], asyncio.Event()

    async def read_files(revision, upcoming):
        order.append(revision.skill)
        await go.wait()
        return {"file": revision.skill}

    bundles = Bundles(RouteTable("default", read_files))
    calls = {
        name: Call(CallRequest({}), Caller(name[0])) for name in ("a1", "a2", "a3", "a4", "b1")
    }
    reads = [
        asyncio.create_task(bundles.read(call, SimpleNamespace(namespace="a", skill=name), dict))
        for name, call in calls.items()
    ]
    await until(lambda: order)
    calls["a3"].hang_up()
    await asyncio.wait([reads[2]])
    assert order == ["a1"]
    go.set()
    results = await asyncio.gather(*reads, return_exceptions=True)
    assert order == ["a1", "b1", "a2", "a4"]
    assert (results[2].kind, results[4]["file"].read()) == ("cancelled", "b1")


async def test_large_requests_wait_for_their_callers_share(monkeypatch):
    monkeypatch.setattr(pipeline, "REQUEST_BYTES", 7 * MIB)
    monkeypatch.setattr(bodies, "ROOM_SECONDS", 0.05)
    go, answer = held()
    async with gateway(answer, concurrency=8) as site:
        calls = [asyncio.create_task(site.call("many", "x" * MIB)) for _ in range(2)]
        await until(lambda: len(site.ran) == 2)
        assert refusal(await site.call("many", "x" * MIB)) == (429, "overloaded")
        calls += [asyncio.create_task(site.call("other", "x" * MIB))]
        calls += [asyncio.create_task(site.call("many", "small"))]
        await until(lambda: len(site.ran) == 4)
        go.set()
        assert {reply.status_code for reply in await asyncio.gather(*calls)} == {200}
        assert (await site.call("many", "x" * MIB)).status_code == 200
