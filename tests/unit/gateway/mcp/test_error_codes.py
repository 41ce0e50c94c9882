"""Each fault gets the HTTP status and the JSON-RPC code that its version of MCP asks for."""

import json

import httpx
import pytest

from skill_operator.base.errors import ErrorKind, Failure
from tests.harness.gateway import gateway
from tests.harness.sockets import mcp_request

MODERN, OLDER = "2026-07-28", "2025-11-25"
both_versions = pytest.mark.parametrize("version", [MODERN, OLDER])


@pytest.fixture
async def site():
    async with gateway(None) as site, httpx.AsyncClient(trust_env=False, timeout=60) as http:
        site.http = http
        yield site


async def send(site, version, body, headers=None, verb="POST"):
    """Returns the HTTP status and the JSON-RPC message."""
    headers = {
        "Authorization": "Bearer caller",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": version,
    } | (headers or {})
    reply = await site.http.request(verb, f"{site.url}/mcp", content=body, headers=headers)
    message = json.loads(reply.text.rpartition("data: ")[2])
    assert message["jsonrpc"] == "2.0"
    return reply.status_code, message


async def ask(site, version, method, params, headers=None):
    if version >= MODERN:
        meta = {"protocolVersion": version, "clientCapabilities": {}}
        params = params | {"_meta": {f"io.modelcontextprotocol/{k}": v for k, v in meta.items()}}
    routing = {"Mcp-Method": method, "Mcp-Name": params.get("name") or params.get("uri", "none")}
    body = json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
    status, message = await send(site, version, body, routing | (headers or {}))
    assert message["id"] == 7
    return status, message


@both_versions
async def test_a_body_that_is_no_request_gets_400(site, version):
    for body, code in (b"{", -32700), (b"\xff", -32700), (b"[]", -32600), (b'{"id":7}', -32600):
        status, message = await send(site, version, body)
        assert (status, message["id"], message["error"]["code"]) == (400, None, code), body


async def test_a_request_over_a_limit_gets_an_error_that_clients_show(site, monkeypatch):
    status, message = await send(site, MODERN, b" " * (4 * 2**20 + 1))
    assert (status, message["error"]["data"]["kind"]) == (413, "too_large")
    assert "over the limit of 4 MiB. Send less" in message["error"]["message"]

    async def refuse(*_):
        raise Failure(ErrorKind.RATE_LIMITED, "too many calls")

    monkeypatch.setattr(site.pipeline, "admit", refuse)
    status, message = await send(site, MODERN, b"{}")
    assert status == 429 and "too many calls" in message["error"]["message"]


@both_versions
async def test_a_request_for_what_does_not_exist_is_invalid(site, version):
    for method, params in (
        ("tools/call", {"name": "absent"}),
        ("tools/call", {"name": "skill", "arguments": []}),
        ("prompts/get", {"name": "absent"}),
        ("resources/read", {}),
        ("resources/list", {"cursor": "junk"}),
        ("skills/list", {"cursor": "junk"}),
        ("tools/list", {"cursor": "junk"}),
        ("resources/templates/list", {"cursor": "default/skill"}),
    ):
        _, message = await ask(site, version, method, params)
        assert message["error"]["code"] == -32602, (method, params)


async def test_an_unknown_tool_is_audited_and_suggests_a_near_name(site):
    _, message = await ask(site, MODERN, "tools/call", {"name": "skil"})
    assert "Did you mean skill?" in message["error"]["message"]
    assert [line["outcome"] for line in site.audit] == ["not_found"]


@both_versions
async def test_what_a_model_can_correct_is_a_result(site, version):
    for name, arguments, kind in (
        ("skill", {"id": []}, "invalid_input"),
        ("call_skill", {"name": "absent", "input": {}}, "not_found"),
    ):
        _, message = await ask(site, version, "tools/call", {"name": name, "arguments": arguments})
        assert message["result"]["isError"]
        assert json.loads(message["result"]["content"][0]["text"])["kind"] == kind


@both_versions
async def test_a_fault_of_the_gateway_is_an_internal_error(site, monkeypatch, version):
    async def break_down(*_):
        raise Failure(ErrorKind.INTERNAL, "broken")

    monkeypatch.setattr(site.pipeline, "authorise", break_down)
    _, message = await ask(site, version, "tools/call", {"name": "skill"})
    assert message["error"]["code"] == -32603


@pytest.mark.parametrize(("version", "code"), [(MODERN, -32602), (OLDER, -32002)])
async def test_a_missing_resource_has_the_code_of_the_version(site, version, code):
    for uri in "skill://default/absent/SKILL.md", "file:///absent":
        error = (await ask(site, version, "resources/read", {"uri": uri}))[1]["error"]
        assert (error["code"], error["data"]["uri"]) == (code, uri)


@pytest.mark.parametrize(("version", "status"), [(MODERN, 404), (OLDER, 200)])
async def test_an_unknown_method_is_not_found(site, version, status):
    got, message = await ask(site, version, "absent/method", {})
    assert (got, message["error"]["code"]) == (status, -32601)


async def test_a_header_that_contradicts_the_body_is_a_mismatch(site):
    status, message = await ask(site, MODERN, "tools/list", {}, {"Mcp-Method": "prompts/list"})
    assert (status, message["error"]["code"]) == (400, -32020)


@pytest.mark.parametrize("version", ["1999-01-01", "2099-01-01", "junk"])
async def test_an_unsupported_version_gets_400_and_the_supported_ones(site, version):
    data = {"supported": [MODERN], "requested": version}
    for status, message in (
        await ask(site, version, "tools/list", {}),
        await send(site, version, b"", verb="GET"),
    ):
        assert (status, message["error"]["code"], message["error"]["data"]) == (400, -32022, data)


@both_versions
@pytest.mark.parametrize("tool", ["skill", "call_skill"])
async def test_arguments_that_are_not_strict_json_get_400_and_do_not_run(site, version, tool):
    for value in "NaN", '"\\ud800"', "[" * 300 + "]" * 300:
        arguments = {
            "skill": '{"id": "a", "n": ?}',
            "call_skill": '{"name": "skill", "input": {"n": ?}}',
        }
        text = arguments[tool].replace("?", value)
        _, body, headers = mcp_request("tools/call", tool, text, version)
        status, message = await send(site, version, body, headers)
        assert (status, message["error"]["code"]) == (400, -32700), value
    assert not site.ran
