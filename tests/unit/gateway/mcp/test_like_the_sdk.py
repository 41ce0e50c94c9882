"""The gateway's transport is held against the official SDK's, which is the protocol's reference."""

import json

import httpx
import pytest
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import encode_header_value
from mcp_types import CallToolRequestParams, CallToolResult
from mcp_types.methods import serialize_server_result
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from skill_operator.gateway.mcp.declaration import MODERN, OLDER
from skill_operator.gateway.mcp.headers import routing_headers
from skill_operator.gateway.mcp.protocol import CAPABILITIES_KEY, VERSION_KEY, RpcRequest
from tests.harness.gateway import gateway

ENVELOPE = {VERSION_KEY: MODERN, CAPABILITIES_KEY: {}}
CALL = {"name": "skill", "arguments": {"id": "a"}}
HELLO = {"protocolVersion": "1", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}

CHANGES = [
    {},
    {"verb": "DELETE"},
    {"fields": {"id": "text"}},
    {"fields": {"id": 0}},
    {"fields": {"id": None}},
    {"fields": {"id": 1.5}},
    {"fields": {"id": True}},
    {"fields": {"jsonrpc": "1.0"}},
    {"fields": {"method": 1}},
    {"fields": {"params": []}},
    {"body": [{"jsonrpc": "2.0", "id": 1, "method": "ping"}]},
    {"body": {"jsonrpc": "2.0", "id": 1, "result": {}}},
    {"body": {"jsonrpc": "2.0", "method": "notifications/initialized"}},
    {"body": {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": []}}},
    {"params": {}},
    {"params": {"name": 1}, "only": OLDER[-1]},
    {"params": CALL | {"arguments": []}},
    {"params": CALL | {"inputResponses": 1}, "only": MODERN},
    {"meta": ENVELOPE | {"progressToken": 0}, "only": MODERN},
    {"meta": ENVELOPE | {"progressToken": []}, "only": MODERN},
    {"meta": {VERSION_KEY: MODERN}, "only": MODERN},
    {"meta": {CAPABILITIES_KEY: {}}, "only": MODERN},
    {"meta": ENVELOPE | {CAPABILITIES_KEY: []}, "only": MODERN},
    {"meta": ENVELOPE | {VERSION_KEY: OLDER[-1]}, "only": MODERN},
    {"method": "ping", "params": {}},
    {"method": "initialize", "params": HELLO},
    {"method": "initialize", "params": {}},
    {"method": "server/discover", "params": {}},
    {"method": "absent", "params": {}},
    {"headers": {"Accept": "*/*"}},
    {"headers": {"Accept": "application/*;q=0.5, TEXT/*"}},
    {"headers": {"Accept": "application/json"}},
    {"headers": {"Accept": "text/event-stream"}},
    {"headers": {"Content-Type": "application/json; charset=utf-8"}},
    {"headers": {"Content-Type": "text/plain"}},
    {"headers": {"Mcp-Method": "tools/list"}},
    {"headers": {"Mcp-Method": None}},
    {"headers": {"Mcp-Name": "other"}},
    {"headers": {"Mcp-Name": None}},
    {"headers": {"Mcp-Name": "=?base64?c2tpbGw=?="}},
    {"headers": {"Mcp-Name": "=?base64?c2tpbGx=?="}},
    {"headers": {"mcp-name": "skill"}},
    {"headers": {"mcp-method": "tools/call"}},
    {"headers": {"MCP-Protocol-Version": None}, "only": OLDER[-1]},
]
"""Each changes a sound `tools/call`. A header in lower case is sent as well as its namesake."""


async def output(_):
    return b'{"output":{},"seconds":1}\n'


async def ask(http, version, method="tools/call", params=CALL, **change):
    """Returns the HTTP status and the JSON-RPC message, which is empty if there is none."""
    if version == MODERN:
        params = params | {"_meta": change.get("meta", ENVELOPE)}
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    headers = {
        "Authorization": "Bearer caller",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": version,
        "Mcp-Method": method,
        "Mcp-Name": "skill",
    } | change.get("headers", {})
    reply = await http.request(
        change.get("verb", "POST"),
        "/mcp",
        content=json.dumps(change.get("body", body | change.get("fields", {}))),
        headers=[(name, value) for name, value in headers.items() if value],
    )
    text = reply.text.rpartition("data: ")[2]
    return reply.status_code, json.loads(text) if text.startswith("{") else {}


def outcome(status, message):
    """What a client acts on. The SDK gives no message with a refusal that is HTTP's own."""
    code = message.get("error", {}).get("code")
    if status in (405, 406) or (status == 400 and code in (None, -32600)):
        return status
    return status, message.get("id"), code


@pytest.mark.parametrize("version", [MODERN, OLDER[-1]])
async def test_each_request_has_the_outcome_that_the_sdk_gives_it(version):
    async def call_tool(*_):
        return CallToolResult(content=[])

    server = Server("reference")
    server.add_request_handler("tools/call", CallToolRequestParams, call_tool)
    sdk = StreamableHTTPSessionManager(server, stateless=True)
    transport = httpx.ASGITransport(sdk.handle_request)
    async with (
        gateway(output) as site,
        sdk.run(),
        httpx.AsyncClient(base_url=site.url, trust_env=False, timeout=60) as ours,
        httpx.AsyncClient(base_url="http://sdk", transport=transport) as theirs,
    ):
        changes = {str(each): each for each in CHANGES if each.get("only", version) == version}
        got = {name: outcome(*await ask(ours, version, **it)) for name, it in changes.items()}
        expected = {
            name: outcome(*await ask(theirs, version, **it)) for name, it in changes.items()
        }
    assert got == expected


@pytest.mark.parametrize("version", [MODERN, *OLDER])
async def test_each_result_has_just_the_fields_of_its_version(version):
    lists = "tools/list", "prompts/list", "resources/list", "resources/templates/list"
    requests = {"tools/call": CALL, **{method: {} for method in lists}}
    requests |= {"server/discover": {}} if version == MODERN else {"initialize": HELLO, "ping": {}}
    async with (
        gateway(output) as site,
        httpx.AsyncClient(base_url=site.url, trust_env=False, timeout=60) as http,
    ):
        for method, params in requests.items():
            result = (await ask(http, version, method, params))[1]["result"]
            assert serialize_server_result(method, version, result) == result


def test_the_versions_are_those_of_the_sdk():
    assert ((MODERN,), OLDER) == (MODERN_PROTOCOL_VERSIONS, HANDSHAKE_PROTOCOL_VERSIONS)


@pytest.mark.parametrize(
    "name", ["a b", "", " a", "a ", "é", "a\n", "=?base64?YQ==?=", "=?base64?"]
)
def test_a_name_is_encoded_as_the_sdk_encodes_it(name):
    headers = routing_headers(RpcRequest(1, "tools/call", {"name": name}, MODERN))
    assert headers["mcp-name"] == encode_header_value(name)
