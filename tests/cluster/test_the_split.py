"""Two gateways send the same keys to a canary, and its share of them is as set."""

import asyncio
import math

import aiohttp
import httpx
import pytest

from tests.harness import platform
from tests.harness.site import PLAIN_HTTP
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


def canary_keys(cluster, address, keys, confirm=False):
    """Unconfirmed, a call is refused once its revision is chosen, which spares the runners."""
    url = f"http://{address}:8080{cluster.prefix}/skills/echo"
    headers = cluster.headers | {"X-Skill-Confirm": str(confirm)}
    pending, found = iter(keys), set()

    async def work(session):
        for key in pending:
            while (reply := await session.post(url, json={"id": str(key)})).status == 429:
                await reply.read()
            body = await reply.json()
            assert reply.status == (200 if confirm else 428), body
            if body["edition"] == 2 if confirm else reply.headers["X-Skill-Track"] == "canary":
                found.add(key)

    async def main():
        async with aiohttp.ClientSession(headers=headers) as session:
            await asyncio.gather(*(work(session) for _ in range(4)))

    asyncio.run(main())
    return found


@pytest.mark.repeats(400, bench=10_000)
def test_the_same_keys_on_every_gateway_and_only_more_as_it_grows(cluster, repeats):
    gateways = [pod["status"]["podIP"] for pod in platform.pods("gateway")]
    assert len(gateways) == 2

    def skill(edition, percent):
        canary = {"enabled": True, "traffic_percent": percent, "hash_field": "id"}
        return echo(edition, canary=canary, confirm=True, scaling={"max": 1})

    def on(address, path, port=8080):
        return httpx.get(f"http://{address}:{port}{path}", headers=cluster.headers, **PLAIN_HTTP)

    def pods():
        return {pod["metadata"]["uid"] for pod in cluster.children("pods", "echo")}

    cluster.deploy("echo", skill(1, 5))
    cluster.deploy("echo", skill(2, 5))
    before, earlier = pods(), set()
    for percent in (0.5, 5, 25, 50):
        cluster.put("echo", skill(2, percent))
        health = f"{cluster.prefix}/skills/echo/health"
        for address in gateways:
            wait_for(
                lambda a=address, p=percent, h=health: on(a, h).json()["traffic"][1]["percent"] == p
            )
        keys, others = (canary_keys(cluster, address, range(repeats)) for address in gateways)
        assert keys == others
        assert keys >= earlier
        assert abs(len(keys) / repeats - percent / 100) <= 1 / math.sqrt(repeats)
        earlier = keys

    assert canary_keys(cluster, gateways[0], range(300), confirm=True) == earlier & set(range(300))
    assert pods() == before
    metrics = on(gateways[0], "/metrics", 9090).text
    for track in ("stable", "canary"):
        labels = (
            f'{{outcome="ok",skill_id="{cluster.namespace}/echo",track="{track}",version="1.0.0"}}'
        )
        assert f"agent_skill_calls_total{labels}" in metrics
        assert f"agent_skill_duration_seconds_count{labels}" in metrics
