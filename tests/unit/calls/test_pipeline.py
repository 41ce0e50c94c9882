"""A call passes each stage once, and is given another revision only when its route changes."""

import asyncio
from collections import Counter

import httpx
import pytest

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls import pipeline
from skill_operator.calls.executors import pods
from skill_operator.calls.routes import Target
from skill_operator.calls.stages import choose
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.calls.validation import Body, validate
from skill_operator.catalog.tool_names import FUNCTION_NAME
from skill_operator.loader.load import load
from skill_operator.local.runners.processes import local_revision
from tests.harness import sockets
from tests.harness.gateway import gateway, held, until
from tests.harness.site import refusal
from tests.harness.skills import as_bytes, typed

WAYS = [sockets.over_http, sockets.as_events, sockets.over_mcp, sockets.over_older_mcp]
ONCE = {"admit": 1, "identify": 1, "spend": 1, "authorise": 1, "choose": 1, "validate": 1}
CANARY = {"enabled": True, "hash_field": "id"}


def count_stages(monkeypatch):
    """Counts from now on. `spend` is the rate limit."""
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counting(*args):
            counts[name] += 1
            return original(*args)

        monkeypatch.setattr(owner, name, counting)

    count(pipeline.Pipeline, "admit")
    count(RateLimiter, "spend")
    count(choose, "validate")
    for stage in ("identify", "authorise", "choose"):
        count(pipeline, stage)
    return counts


def audited(site):
    return [(line["action"], line["revision"], line["outcome"]) for line in site.audit]


async def succeed(_):
    return b'{"output":{},"seconds":1}\n'


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("id", "outcome"), [("a", "ok"), (1, "invalid_input")])
async def test_a_call_passes_each_stage_once(monkeypatch, way, id, outcome):
    async with gateway(succeed) as site:
        counts = count_stages(monkeypatch)
        await site.call("one", id, way)
        assert counts == ONCE
        assert audited(site) == [("call", "skill-1", outcome)]


@pytest.mark.parametrize("way", [sockets.over_http, sockets.over_mcp])
async def test_a_call_that_becomes_a_run_passes_each_stage_once(monkeypatch, way):
    async def execute(call, choice):
        return Reply(0, b'{"by":"a run"}')

    async with gateway(succeed, mode="job") as site:
        monkeypatch.setattr(site.pipeline.runs, "execute", execute)
        counts = count_stages(monkeypatch)
        assert "a run" in (await site.call("one", "a", way)).text
        assert (counts, site.ran) == (ONCE, [])


async def test_an_mcp_message_that_cannot_be_read_is_audited_once():
    def cut_off(*args):
        path, body, headers = sockets.over_mcp(*args)
        return path, body[:-1], headers

    async with gateway(succeed) as site:
        reply = await site.call("one", "a", cut_off)
        assert (reply.status_code, reply.json()["error"]["code"]) == (400, -32700)
        assert audited(site) == [("mcp", None, "malformed_json")]


async def test_a_lost_call_is_repeated_twice_on_its_first_choice(monkeypatch):
    async def go_away(_):
        return None

    async with gateway(go_away, idempotent=True) as site:
        counts = count_stages(monkeypatch)
        assert refusal(await site.call("one", "a")) == (502, "lost")
        assert (counts, site.ran) == (ONCE, ["a"] * 3)


async def test_a_new_status_with_the_same_routing_keeps_a_waiting_calls_choice(monkeypatch):
    async with gateway(succeed) as site:
        site.pool.update([])
        counts = count_stages(monkeypatch)
        call = asyncio.create_task(site.call("one", "a"))
        await until(lambda: site.pool.waiting)
        site.route("skill-1", warnings=["something new"])
        await until(lambda: site.pool.waiting)
        site.pool.update([site.pod])
        assert (await call).status_code == 200
        assert counts == ONCE


@pytest.mark.parametrize("way", [sockets.over_http, sockets.over_mcp])
async def test_a_swap_gives_a_waiting_call_the_new_revision(monkeypatch, way):
    async with gateway(succeed) as site:
        site.pool.update([])
        counts = count_stages(monkeypatch)
        call = asyncio.create_task(site.call("one", "a", way))
        await until(lambda: site.pool.waiting)
        site.route("skill-2").stable.pool.update([site.pod])
        await call
        assert counts == ONCE | {"authorise": 2, "choose": 2, "validate": 2}
        assert audited(site) == [("call", "skill-2", "ok")]


async def test_a_swap_takes_no_calls_place_in_the_queue(monkeypatch):
    # Once the second caller has joined, the first could not take its four places again.
    monkeypatch.setattr(pods, "PLACES_PER_SKILL", 8)
    async with gateway(succeed) as site:
        site.pool.update([])
        calls = []
        for caller in "aaaabb":
            calls.append(asyncio.create_task(site.call(caller, caller)))
            await until(lambda: site.pool.waiting == len(calls))
        site.route("skill-2").stable.pool.update([site.pod])
        assert {reply.status_code for reply in await asyncio.gather(*calls)} == {200}


async def test_a_call_that_waits_for_a_canary_moves_to_stable_if_the_canary_loses_its_pods():
    go, answer = held()
    async with gateway(answer, concurrency=1, canary=CANARY) as site:
        route = site.route("skill-1", "skill-2")
        route.canary.pool.update([site.pod])
        running = asyncio.create_task(site.call("one", "running"))
        await until(lambda: site.ran)
        waiting = asyncio.create_task(site.call("one", "waiting"))
        await until(lambda: route.canary.pool.waiting)
        site.routes.set_pods(route.key, lambda r: [site.pod] if r.name == "skill-1" else [])
        go.set()
        tracks = [(await call).headers["X-Skill-Track"] for call in (running, waiting)]
        assert tracks == ["canary", "stable"]


async def test_a_shortened_name_does_not_reveal_a_skill_that_the_caller_may_not_use():
    async with gateway(succeed) as site, httpx.AsyncClient(trust_env=False) as http:
        url = f"{site.url}/v1/skills/{FUNCTION_NAME.shorten('team__secret.plan')}"
        missing = await http.post(url, headers={"Authorization": "Bearer one"})
        site.routes.put(ObjectKey("team", "secret.plan"), SkillStatus(), [])
        hidden = await http.post(url, headers={"Authorization": "Bearer one"})
        assert (hidden.status_code, hidden.json()) == (404, missing.json())


@pytest.mark.parametrize(
    ("settings", "received"),
    [
        ({}, b'{"id":"\\u0041"}'),
        ({"entrypoint": "run.sh"}, b'{"id": "A"}'),
        ({"input": "argv"}, b'{"id": "A"}'),
    ],
)
def test_only_a_program_with_a_json_parser_gets_the_callers_spelling(settings, received):
    files = as_bytes(typed("return {}", {"id": "string"}, **settings) | {"run.sh": "cat\n"})
    target = Target(local_revision("skill", "skill-1", load(files, "skill").definition))
    assert validate(target, Body(b'{"id":"\\u0041"}')).json == received
