"""`cache`, `fallback`, `precheck`, `aliases` and `summary`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.agents import error_of, named, over_http, person
from tests.harness.composition import audit_lines, calling, result_of
from tests.harness.site import body_of, refusal
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

CONFIRMED = {"X-Skill-Confirm": "true"}


def dice(**settings):
    body = "time.sleep(request['seconds']); return {'roll': os.urandom(8).hex()}"
    seconds = {"type": "number", "default": 0}
    return typed(body, {"id": "string", "seconds": seconds}, {"roll": "string"}, **settings)


@pytest.mark.parametrize("cache", [{"ttl": "1h"}, None])
def test_equal_calls_in_flight_share_a_run_only_with_a_cache(serve, cache):
    serve.deploy("dice", dice(cache=cache))
    with ThreadPoolExecutor(4) as threads:
        replies = list(threads.map(serve.call, ["dice"] * 4, [{"id": "a", "seconds": 1}] * 4))
    assert len({reply.text for reply in replies}) == (1 if cache else 4)
    said = [reply.headers.get("X-Skill-Cache") for reply in replies]
    assert said.count("miss") == 1 if cache else said == [None] * 4


def test_a_cache_ends_with_its_revision_and_yields_to_the_off_switch(site):
    site.deploy("dice", dice(cache={"ttl": "1h"}))
    first = site.call("dice", {"id": "a"})  # The client keeps to one connection, so one gateway.
    again = site.call("dice", {"seconds": 0, "id": "a"})
    assert (first.headers["X-Skill-Cache"], again.headers["X-Skill-Cache"]) == ("miss", "hit")
    assert again.text == first.text != site.call("dice", {"id": "b"}).text and again.headers["Age"]

    site.skillctl("disable", "dice")
    assert refusal(site.call("dice", {"id": "a"}))[1] == "disabled"
    site.skillctl("enable", "dice")
    first = site.wait_output("dice", {"id": "a"}, despite=(403, "disabled"))
    site.deploy("dice", dice(cache={"ttl": "1h"}, version="1.0.1"))
    wait_for(lambda: site.output("dice", {"id": "a"}) != first)


def test_a_cache_follows_the_canary_and_the_off_switch_of_a_skill_below(serve):
    def editions():
        code = "call('echo', id='a').get('edition')"
        return {result_of(serve, code, headers={"X-User": str(n)}) for n in range(16)}

    canary = {"enabled": True, "traffic_percent": 50, "hash_field": "header:X-User"}
    serve.provide({"echo": echo(1), "parent": calling("echo", cache={"ttl": "1h", "shared": True})})
    assert editions() == {1}
    serve.deploy("echo", echo(2, canary=canary))
    assert editions() == {1, 2}
    serve.skillctl("disable", "echo")
    assert editions() == {None}


def test_a_cache_is_each_callers_own_unless_it_is_shared(cluster):
    own, shared = (dice(cache={"ttl": "1h", "shared": s}, scope="public") for s in (False, True))
    cluster.provide({"own": own, "shared": shared})
    other = cluster.caller("other")
    for name, expected in (("own", "miss"), ("shared", "hit")):
        cluster.output(name, {"id": "a"})
        assert cluster.call(name, {"id": "a"}, other).headers["X-Skill-Cache"] == expected


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_fallback_answers_after_a_crash_only_if_a_second_call_is_safe(serve, idempotent):
    broken = dice(fallback="dice", idempotent=idempotent) | {"run.py": "1 / 0"}
    serve.provide({"dice": dice(), "broken": broken})
    reply = serve.call("broken", {"id": "a"})
    if idempotent:
        assert body_of(reply)["roll"] and reply.headers["X-Skill-Fallback"] == "dice"
        assert audit_lines(serve, "fell_back_from")[0]["fell_back_from"] == "crashed"
    else:
        assert refusal(reply) == (502, "crashed")
    assert refusal(serve.call("broken", {})) == (400, "invalid_input")


def test_a_fallback_must_have_a_compatible_contract(serve):
    serve.provide({"echo": echo()})
    serve.put("dice", dice(fallback="echo"))
    assert "roll" in serve.wait_stalled("dice", "DependencyMismatch")["message"]


CHECK = """
import json, os, sys
name = json.load(sys.stdin)["name"]
if not os.path.exists(name):
    print(json.dumps({"error": "E_NONE", "message": "There is nothing to delete."}))
    sys.exit(1)
try:
    os.remove(name)
except OSError:
    print(json.dumps({"would_delete": [name]}))
"""


def remover():
    return typed(
        "os.remove(request['name']); return {}",
        {"name": "string"},
        precheck="check.py",
        volumes=[{"claim": "data", "path": "/data"}],
        workdir="/data",
        filesystem={"write": True, "delete": True},
        errors=[{"code": "E_NONE", "meaning": "There is no such file"}],
    ) | {"check.py": CHECK}


async def test_a_person_is_asked_only_after_the_precheck_and_sees_what_it_found(site_with_volume):
    site, data = site_with_volume
    site.deploy("remove", remover())
    for headers in (None, CONFIRMED):
        assert body_of(site.call("remove", {"name": "none"}, headers), 422)["error"] == "E_NONE"
    asked = body_of(site.call("remove", {"name": "file"}), 428)
    assert asked["precheck"] == {"would_delete": ["file"]} and (data / "file").exists()

    answer = person(("accept", True))
    async with over_http(site, "2026-07-28", elicitation_callback=answer) as client:
        skill = {"name": named(site, "remove")}
        refused = await client.call_tool("call_skill", skill | {"input": {"name": "none"}})
        assert error_of(refused)["error"] == "E_NONE" and not answer.asked
        await client.call_tool("call_skill", skill | {"input": {"name": "file"}})
    assert "would_delete" in answer.asked[0] and not (data / "file").exists()


async def test_an_alias_is_a_route_and_a_prompt_unless_it_is_contested(serve):
    serve.provide({"two": echo(2, aliases=["/both"])})
    serve.put("broken", {"skill.yaml": "inputs: ["})
    serve.provide({"one": echo(1, aliases=["/first", "/two", "/both", "/broken"])})
    assert serve.call("broken", {"id": "a"}).status_code == 503
    assert serve.output("first", {"id": "a"})["edition"] == 1
    assert serve.output("two", {"id": "a"})["edition"] == 2
    assert refusal(serve.call("both", {"id": "a"})) == (404, "not_found")
    assert json.loads(serve.skillctl("call", "/first", "-i", '{"id": "a"}'))["edition"] == 1
    async with over_http(serve, "legacy") as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["first"]
        prompt = await client.get_prompt("first", {"request": "Echo a."})
        assert "skill one" in prompt.messages[0].content.text


def test_near_names_are_only_those_that_the_caller_may_see(cluster):
    cluster.provide({"report-v1": echo(scope="public"), "report-v2": echo()})
    assert "report-v2" in body_of(cluster.call("reprot-v2", {}), 404)["hint"]
    hint = body_of(cluster.call("reprot-v2", {}, cluster.caller("other")), 404)["hint"]
    assert "report-v1" in hint and "report-v2" not in hint


async def test_a_model_reads_the_summary_and_a_program_the_output(serve):
    serve.deploy("echo", echo(summary="Edition ${{ output.edition }} saw ${{ output.id }}."))
    assert serve.output("echo", {"id": "a"}) == {"id": "a", "edition": 1}
    assert serve.call("echo", {"id": "a"}, {"Accept": "text/plain"}).text == "Edition 1 saw a."
    async with over_http(serve, "legacy") as client:
        result = await client.call_tool("call_skill", {"name": "echo", "input": {"id": "a"}})
    assert [part.text for part in result.content] == ["Edition 1 saw a."]
