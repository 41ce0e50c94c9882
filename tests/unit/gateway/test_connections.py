"""Requests get their replies however they are cut into packets, and whatever their path."""

import asyncio
import contextlib
import re

import httpx
import pytest

from skill_operator.gateway import bodies
from tests.harness.gateway import gateway, until


async def echo(id):
    return b'{"output":{"id":"%b"},"seconds":1}\n' % id.encode()


def request(id, *headers):
    body = f'{{"id":"{id}"}}'
    head = "POST /v1/skills/skill HTTP/1.1", "Host: gateway", "Authorization: Bearer one", *headers
    return "\r\n".join([*head, f"Content-Length: {len(body)}", "", body]).encode()


@contextlib.asynccontextmanager
async def connection(site):
    reader, writer = await asyncio.open_connection(*site.url.removeprefix("http://").split(":"))
    with contextlib.closing(writer):
        yield reader, writer


async def test_pipelined_requests_are_answered_in_order_and_before_the_close():
    async with gateway(echo) as site, connection(site) as (reader, writer):
        writer.write(request("a") + request("b") + request("c", "Connection: close"))
        assert re.findall(rb'\r\n\r\n{"id":"(.)"}', await reader.read()) == [b"a", b"b", b"c"]


async def test_a_body_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(bodies, "_READ_SECONDS", 0.01)
    async with gateway(echo) as site, connection(site) as (reader, writer):
        writer.write(request("a", "Connection: close")[:-1])
        assert b"came too slowly" in await reader.read()


async def test_a_hang_up_is_noticed_after_a_large_body():
    async with gateway(echo) as site:
        site.pool.update([])
        async with connection(site) as (_, writer):
            writer.write(request("a" * 2**17))
            await until(lambda: site.pool.waiting)
        await until(lambda: site.audit)
        assert (site.audit[0]["outcome"], site.pool.waiting, site.ran) == ("cancelled", 0, [])


@pytest.mark.parametrize("body", ['{"id": "a"', '{"id": NaN}', '{"id": "\\ud800"}', b"\xff"])
@pytest.mark.parametrize("canary", [None, "skill-2"])
async def test_a_body_that_is_not_strict_json_is_malformed(body, canary):
    settings = {"canary": {"enabled": True, "hash_field": "id"}}
    async with gateway(echo, **settings) as site, httpx.AsyncClient(trust_env=False) as http:
        site.route("skill-1", canary)
        reply = await http.post(f"{site.url}/v1/skills/skill", content=body)
        assert (reply.json()["kind"], site.ran) == ("malformed_json", [])


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed"),
    [
        ("PUT", "/v1/skills/skill", 405, "GET, HEAD, POST"),
        ("PUT", "/v1/skills/skill//", 405, "GET, HEAD, POST"),
        ("POST", "/.well-known/agent-skills/index.json", 405, "GET, HEAD"),
        ("GET", "/ui/absent.js", 404, None),
        ("GET", "/absent" * 100, 404, None),
    ],
    ids=lambda each: str(each)[:40],
)
async def test_a_wrong_method_or_path_gets_the_apis_error(method, path, status, allowed):
    async with gateway(echo) as site, httpx.AsyncClient(trust_env=False) as http:
        reply = await http.request(method, site.url + path)
        assert (reply.status_code, reply.headers.get("Allow")) == (status, allowed)
        assert reply.json()["message"] == f"there is no {method} route at this path"
