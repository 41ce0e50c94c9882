"""Skills as MCP tools, for clients of both generations, over HTTP and over stdio."""

import asyncio
import json

import httpx
import pytest
from mcp import MCPError, types

from tests.harness.agents import (
    GUIDE,
    error_of,
    eventually,
    generations,
    named,
    over_http,
    over_stdio,
    person,
    two_steps,
)
from tests.harness.commands import SKILLCTL, run
from tests.harness.serve import ServeSite
from tests.harness.skills import echo, typed, write
from tests.harness.sockets import mcp_request

transports = pytest.mark.parametrize("connect", [over_http, over_stdio])
BUILT_IN = [
    "search_skills",
    "read_skill",
    "call_skill",
    "list_workspace_files",
    "read_workspace_file",
    "write_workspace_file",
    "edit_workspace_file",
    "delete_workspace_file",
]
# Makes the import of the SDK last until a file exists, as if the machine were very busy.
HOLD_THE_SDK = """
import os, sys, time

class Hold:
    def find_spec(name, path, target=None):
        while name == "mcp" and not os.path.exists({gate!r}):
            time.sleep(0.01)

sys.meta_path.insert(0, Hold)
"""


async def listed(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


@generations
@transports
async def test_a_typed_skill_is_a_tool_whose_errors_say_what_to_do(shared_site, connect, mode):
    value = {"none": None, "large": "é" * 20_000}
    shared_site.provide(
        {"echo": echo(), "odd": typed("return {'none': None, 'large': 'é' * 20_000}")}
    )
    name = named(shared_site, "echo")
    async with connect(shared_site, mode) as client:
        assert (client.protocol_version == "2026-07-28") == (mode != "legacy")
        result = await client.call_tool(name, {"id": "a"})
        assert result.structured_content == {"id": "a", "edition": 1}
        assert (await client.call_tool(named(shared_site, "odd"))).structured_content == value

        error = error_of(await client.call_tool(name, {}))
        assert (error["kind"], error["retryable"]) == ("invalid_input", False)
        assert error["details"][0]["field"] == "id" and "Do not guess" in error["hint"]
        with pytest.raises(MCPError, match=r"Unknown tool: .*search_skills") as unknown:
            await client.call_tool("nothing")
        assert unknown.value.code == types.INVALID_PARAMS
        with pytest.raises(MCPError) as missing:
            await client.read_resource("skill://a/b/SKILL.md")
        assert missing.value.code == (-32002 if mode == "legacy" else types.INVALID_PARAMS)
        assert error_of(await client.call_tool("call_skill", {}))["kind"] == "invalid_input"


async def test_a_tool_is_described_by_its_contract_and_its_permissions(serve):
    long = "a-very-" + "long-" * 10 + "name"
    serve.put("online", echo(network=True))
    serve.put("reader", echo(network=[{"host": "a.example", "methods": ["GET"]}]))
    serve.put(long, echo())
    serve.deploy("echo", echo(when_to_use="To test.", when_not_to_use="In earnest."))
    serve.wait_ready("online"), serve.wait_ready("reader"), serve.wait_ready(long)
    async with over_http(serve, "2026-07-28") as client:
        tools = await listed(client)
        tool = tools["echo"]
        assert "When to use: To test.\n\nWhen not to use: In earnest." in tool.description
        assert tool.input_schema["required"] == ["id"]
        assert set(tool.output_schema["properties"]) == {"id", "edition"}
        assert tool.annotations.read_only_hint and not tool.annotations.destructive_hint
        hints = tools["online"].annotations
        assert hints.destructive_hint and hints.open_world_hint and not hints.read_only_hint
        hints = tools["reader"].annotations
        assert hints.open_world_hint and not hints.destructive_hint

        [short] = (name for name in tools if tools[name].title == long)
        assert len(f"mcp__skills__{short}") <= 64
        assert (await client.call_tool(short, {"id": "a"})).structured_content["id"] == "a"


@generations
@transports
@pytest.mark.parametrize("runs_as", ["deployment", "job"])
async def test_progress_arrives_and_cancelling_stops_the_call(shared_site, connect, mode, runs_as):
    if (connect, mode) == (over_http, "legacy") and not isinstance(shared_site, ServeSite):
        pytest.skip("an older client's cancellation may reach the other gateway")
    shared_site.provide({runs_as: two_steps(mode=runs_as, concurrency=False)})
    name, steps = named(shared_site, runs_as), asyncio.Queue()

    async def progress(step, _, message):
        steps.put_nowait((step, message))

    async with connect(shared_site, mode) as client, asyncio.timeout(90):
        endless = asyncio.create_task(
            client.call_tool(name, {"seconds": 600}, progress_callback=progress)
        )
        assert await steps.get() == (1, 'started {"of": 2}')
        endless.cancel()
        # The skill takes one call at a time, so this one runs only if the first was stopped.
        result = await client.call_tool(name, {"seconds": 0}, progress_callback=progress)
        assert result.structured_content == {"done": True}
        assert [(await steps.get())[1] for _ in range(2)] == ['started {"of": 2}', "finished"]


@pytest.mark.parametrize(
    ("connect", "mode"),
    [(over_http, "2026-07-28"), (over_stdio, "2026-07-28"), (over_stdio, "legacy")],
)
async def test_a_person_confirms_each_call(shared_site, connect, mode):
    shared_site.provide({"wipe": echo(confirm=True)})
    name, user = (
        named(shared_site, "wipe"),
        person(("accept", True), ("decline", True), ("accept", False)),
    )
    async with connect(shared_site, mode, elicitation_callback=user) as client:
        assert error_of(await client.call_tool(name, {}))["kind"] == "invalid_input"
        result = await client.call_tool(name, {"id": "old"})
        assert result.structured_content == {"id": "old", "edition": 1}, result.content
        assert user.asked == [f'Run the skill {name}?\n"id": "old"']
        for _ in range(2):
            result = await client.call_tool("call_skill", {"name": name, "input": {"id": "old"}})
            assert error_of(result)["message"] == "the user did not confirm the call"


@generations
async def test_without_elicitation_only_the_header_confirms(shared_site, mode):
    shared_site.provide({"erase": typed("return {}", {"confirm": "boolean"}, confirm=True)})
    name = named(shared_site, "erase")
    async with over_http(shared_site, mode) as client:
        error = error_of(await client.call_tool(name, {"confirm": True}))
        assert error["kind"] == "confirmation_required" and "Nothing ran" in error["hint"]
    async with over_http(shared_site, mode, {"X-Skill-Confirm": "true"}) as client:
        assert not (await client.call_tool(name, {"confirm": True})).is_error


@generations
@transports
async def test_a_new_skill_is_announced(serve, connect, mode):
    serve.deploy("guide", GUIDE)
    heard = []

    async def hear(message):
        heard.append(type(message))

    async with connect(serve, mode, message_handler=hear) as client, asyncio.timeout(90):
        assert list(await listed(client)) == BUILT_IN
        if mode == "legacy":
            serve.put("echo", echo())
            await eventually(lambda: types.ToolListChangedNotification in heard)
        else:
            async with client.listen(tools_list_changed=True) as changes:
                serve.put("echo", echo())
                await anext(aiter(changes))
        assert list(await listed(client)) == [*BUILT_IN, "echo"]


async def test_open_streams_do_not_hold_a_stopping_gateway(serve):
    async with (
        over_http(serve, "2026-07-28") as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        with httpx.stream("GET", f"{serve.url}/mcp", trust_env=False) as older:
            assert older.status_code == 200
            serve.process.terminate()
            assert [change async for change in changes] == []
            await asyncio.to_thread(serve.process.wait, 30)


async def test_many_skills_are_reached_through_the_built_in_tools(adopt, tmp_path):
    for number in range(40):
        write(tmp_path / f"skills/guide-{number}", {"SKILL.md": f"# guide-{number}\n\nNotes.\n"})
    write(tmp_path / "skills/echo", echo(description="Repeats an identifier."))
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log"))
    async with over_http(site, "2026-07-28") as client:
        tools = await client.list_tools()
        assert [tool.name for tool in tools.tools] == BUILT_IN
        # No tokenizer gets fewer than two characters of such text into a token.
        assert len(tools.model_dump_json(exclude_none=True) + client.instructions) < 6000

        found = await client.call_tool("search_skills", {"query": "repeat an identifier"})
        assert found.structured_content["skills"][0]["name"] == "echo"
        about = await client.call_tool("read_skill", {"name": "echo"})
        assert json.loads(about.content[1].text)["input_schema"]["required"] == ["id"]
        result = await client.call_tool("call_skill", {"name": "echo", "input": {"id": "a"}})
        assert result.structured_content["id"] == "a"
        await client.call_tool("echo", {})

    def audited():
        lines = [json.loads(line) for line in site.log().splitlines() if '"audit"' in line]
        return [(line["action"], line["skill"], line["outcome"]) for line in lines]

    assert audited() == [
        ("search_skills", None, "ok"),
        ("read_skill", "default/echo", "ok"),
        ("call", "default/echo", "ok"),
        ("call", "default/echo", "invalid_input"),
    ]


def test_discovery_does_not_wait_for_the_sdk(adopt, tmp_path):
    gate = tmp_path / "gate"
    write(tmp_path / "hook", {"sitecustomize.py": HOLD_THE_SDK.format(gate=str(gate))})
    held = {"PYTHONPATH": str(tmp_path / "hook")}
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log", env=held))
    path, body, headers = mcp_request("server/discover", "")
    try:
        early = site.http.post(site.url + path, content=body, headers=headers).json()
    finally:
        gate.touch()
    _, listing, listing_headers = mcp_request("tools/list", "")
    site.http.post(site.url + path, content=listing, headers=listing_headers).raise_for_status()
    assert early == site.http.post(site.url + path, content=body, headers=headers).json()


def test_requests_are_admitted_as_over_http(adopt, tmp_path):
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log", "--token", "secret"))
    for method, path in [
        ("POST", "mcp"),
        ("GET", "mcp"),
        ("GET", ".well-known/agent-skills/index.json"),
    ]:
        reply = site.http.request(method, f"{site.url}/{path}")
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    site.http.headers["Authorization"] = "Bearer secret"
    url = f"{site.url}/mcp"
    large = site.http.post(url, content=b" " * (4 * 2**20 + 1))
    assert (large.status_code, large.json()["error"]["data"]["kind"]) == (413, "too_large")
    assert site.http.post(url, content=b"{").json()["error"]["code"] == types.PARSE_ERROR


async def test_a_caller_learns_nothing_of_skills_that_it_may_not_call(cluster):
    cluster.deploy("guide", GUIDE)
    name = named(cluster, "guide")
    async with over_http(cluster, "2026-07-28", cluster.caller("stranger")) as client:
        found = await client.call_tool("search_skills", {"query": "release notes"})
        for seen in (found, await client.list_tools(), await client.list_resources()):
            assert cluster.namespace not in seen.model_dump_json()
        for tool in ("read_skill", "call_skill"):
            assert error_of(await client.call_tool(tool, {"name": name}))["kind"] == "not_found"


def test_over_stdio_a_line_that_is_no_message_gets_an_error(tmp_path):
    write(tmp_path / "echo", echo())
    printed = run(SKILLCTL, "mcp", tmp_path, stdin="{oops\n\n[1]\n")
    assert [json.loads(line)["error"]["code"] for line in printed.splitlines()] == [-32700, -32600]


@transports
async def test_an_alias_is_a_prompt(serve, connect):
    serve.deploy("echo", echo(aliases=["/say"]))
    async with connect(serve, "legacy") as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["say"]
