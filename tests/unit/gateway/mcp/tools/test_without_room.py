"""With no storage, or none to spare, calls still run and their results are still bounded."""

import json

import pytest

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.cli.clients.embedded_gateway import embedded_gateway
from skill_operator.cli.options import read_mounts
from skill_operator.local import server
from skill_operator.storage.objects import FolderStore
from skill_operator.storage.workspaces import Workspaces
from tests.harness.agents import error_of, facts_of, over_http
from tests.harness.gateway import gateway
from tests.harness.skills import write
from tests.harness.sockets import mcp_request
from tests.harness.workspaces import GUIDE

AS_ONE = {"Authorization": "Bearer one"}


async def long_output(_):
    return b'{"output":%b,"seconds":1}\n' % json.dumps({"text": "x" * 2**21}).encode()


async def test_without_storage_no_workspace_is_offered():
    async with gateway(long_output, workspace=True) as site:
        async with over_http(site, "2026-07-28", AS_ONE) as client:
            tools = (await client.list_tools()).tools
            names = ["search_skills", "read_skill", "call_skill", "skill"]
            assert [tool.name for tool in tools] == names
            assert not any("workspace" in tool.input_schema["properties"] for tool in tools)
            assert tools[-1].annotations.read_only_hint

            output = facts_of(await client.call_tool("skill", {"id": "a"}))
            assert len(output["text"]) < 50_000 and "has no storage" in output["truncated"]
            error = error_of(await client.call_tool("skill", {"id": "b", "workspace": "new"}))
            assert error["kind"] == "no_storage" and "Leave out `workspace`" in error["hint"]
        assert site.ran == ["a"]


async def test_without_storage_a_command_still_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "local_workspaces", lambda: Workspaces(None, WorkspaceLimits()))
    write(tmp_path, {"skills/guide/SKILL.md": GUIDE["SKILL.md"], "v": "defaults: {shell: true}"})
    mounts = read_mounts(None, None, [tmp_path / "v"], shell=True)
    arguments = json.dumps({"name": "guide", "command": "echo hi >a; seq 100000"})
    _, body, headers = mcp_request("tools/call", "run_skill_command", arguments)
    async with embedded_gateway(tmp_path / "skills", mounts, None) as client:
        [message] = [each async for each in client.mcp_messages(body.encode(), headers)]
    reply = message["result"]["structuredContent"]
    assert reply["files"] == {"a": "hi\n"} and reply["stdout"].endswith("\n100000\n")
    assert "has no storage" in reply["truncated"] and "workspace" not in reply


@pytest.mark.parametrize(
    ("arguments", "words"), [({"id": "a"}, "not kept, since a workspace holds"), ({}, "required")]
)
async def test_no_workspace_is_left_that_nobody_knows_of(tmp_path, arguments, words):
    async with gateway(long_output, workspace=True) as site:
        workspaces = Workspaces(FolderStore(tmp_path), WorkspaceLimits(max_size="1Mi"))
        site.pipeline.workspaces = workspaces
        async with over_http(site, "2026-07-28", AS_ONE) as client:
            assert not (await client.list_tools()).tools[-1].annotations.read_only_hint
            result = await client.call_tool("skill", arguments or {"workspace": "new"})
        assert words in result.content[0].text and "ws-" not in result.content[0].text
        assert not list(tmp_path.rglob("manifest.json"))
