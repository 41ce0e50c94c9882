"""A response is plain JSON, unless its call takes so long that a proxy might cut it off."""

import json

import httpx
import pytest

from skill_operator.gateway.mcp import exchange
from tests.harness import sockets
from tests.harness.gateway import gateway, held

ways = pytest.mark.parametrize("way", [sockets.over_mcp, sockets.over_older_mcp])


@ways
async def test_a_quick_answer_is_json_of_a_known_length(way):
    go, answer = held()
    go.set()
    async with gateway(answer) as site:
        reply = await site.call("caller", "a", way)
    assert reply.json()["result"]["structuredContent"] == {}
    assert int(reply.headers["Content-Length"]) == len(reply.content)
    assert reply.headers["X-Request-Id"] == site.audit[0]["request_id"]


@ways
async def test_a_slow_call_is_kept_alive_and_ends_with_its_answer(way, monkeypatch):
    monkeypatch.setattr(exchange, "_KEEP_ALIVE_SECONDS", 0.01)
    go, answer = held()
    async with gateway(answer) as site, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        path, body, headers = way(site, "skill", '{"id": "a"}')
        headers["Authorization"] = "Bearer caller"
        async with http.stream("POST", site.url + path, content=body, headers=headers) as reply:
            lines = []
            async for line in reply.aiter_lines():
                lines += filter(None, [line])
                if len(lines) == 2:
                    go.set()
    *comments, event, data = lines
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert (set(comments), event) == ({": waiting"}, "event: message")
    assert json.loads(data.removeprefix("data: "))["result"]["structuredContent"] == {}
