"""MCP over stdio, answered by a gateway's `/mcp`.

The gateway is always spoken to in the stateless protocol. An older client still gets
confirmation, cancellation and changes, because its session is held here.
"""

import asyncio
import base64
import contextlib
import json
import os
import re
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any, cast

import aiohttp
from mcp import MCPError, types
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.inbound import NAME_BEARING_METHODS, encode_header_value
from mcp.shared.subscriptions import event_to_notification

from skill_operator.contract import exact_json
from skill_operator.gateway.mcp import protocol
from skill_operator.gateway.mcp.declaration import MODERN
from skill_operator.gateway.mcp.protocol import Context
from skill_operator.kube.client import ApiError

Json = dict[str, Any]

_FORWARDED = (
    "tools/list",
    "tools/call",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "skills/list",
    "skills/get",
)
_RECONNECT_SECONDS = 1
_MARK = os.urandom(12).hex()
_WRAPPED = re.compile(rb'\{"%b":"([\w+/=]*)"\}' % _MARK.encode())


def _wrapped(text: bytes) -> Json:
    """Hides a JSON object from the SDK, which would round its numbers."""
    return {_MARK: base64.b64encode(text).decode()}


def _unwrapped(message: bytes) -> bytes:
    return _WRAPPED.sub(lambda found: base64.b64decode(found[1]), message)


class _Stdin:
    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            with contextlib.suppress(ValueError):  # the SDK or the gateway reports it
                match message := exact_json.loads(line):
                    case {"method": "tools/call", "params": {"arguments": dict()} as params}:
                        params["arguments"] = _wrapped(exact_json.dumps(params["arguments"]))
                        line = exact_json.dumps(message)
            yield line.decode(errors="replace")


class _Stdout:
    async def write(self, line: str) -> None:
        await asyncio.to_thread(sys.stdout.buffer.write, _unwrapped(line.encode()))

    async def flush(self) -> None:
        await asyncio.to_thread(sys.stdout.buffer.flush)


class McpBridge:
    def __init__(self, gateway: aiohttp.ClientSession) -> None:
        self._gateway = gateway
        self._bus = InMemorySubscriptionBus()
        self._older_client: ServerSession | None = None

    async def serve(self, *, starting: bool = False) -> None:
        """Until stdin closes. Raises MCPError if the gateway cannot be reached at the start.

        A gateway that is `starting` is not waited for, since a client gives up on a slow handshake.
        """
        server, listen = protocol.SkillServer(), ListenHandler(self._bus)
        for method in _FORWARDED:
            server.add_request_handler(method, types.RequestParams, self._forward)
        server.add_request_handler(
            "subscriptions/listen",
            types.SubscriptionsListenRequestParams,
            lambda context, params: listen(context, protocol.lists_only(params)),
        )
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._initialized
        )
        changes = self._changes()
        if not starting:
            await anext(changes)
        relaying = asyncio.create_task(self._relay(changes, acknowledged=not starting))
        try:
            async with stdio_server(cast(Any, _Stdin()), cast(Any, _Stdout())) as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options())
        finally:
            relaying.cancel()

    async def _initialized(self, context: Context, _: object) -> None:
        self._older_client = context.session

    def _changes(self) -> AsyncGenerator[Json]:
        wanted = {"toolsListChanged": True, "resourcesListChanged": True}
        return self._exchange("subscriptions/listen", {"notifications": wanted}, {})

    async def _relay(self, changes: AsyncGenerator[Json], *, acknowledged: bool) -> None:
        if not acknowledged:
            with contextlib.suppress(MCPError):
                await anext(changes, None)
        while True:
            with contextlib.suppress(MCPError):
                async for message in changes:
                    # After a gap, anything may have changed.
                    resumed = message.get("method") == "notifications/subscriptions/acknowledged"
                    for method, event in protocol.EVENTS.items():
                        if resumed or method == message.get("method"):
                            await self._bus.publish(event)
                            if self._older_client:
                                notice = event_to_notification(event, {})
                                await self._older_client.send_notification(notice)
            await asyncio.sleep(_RECONNECT_SECONDS)
            changes = self._changes()

    async def _forward(self, context: Context, _: object) -> Json:
        params = dict(context.params or {})
        result = await self._ask(context, params)
        while "inputRequests" in result and context.protocol_version < MODERN:
            answers = {}
            for key, request in result["inputRequests"].items():
                form = request["params"]
                answer = await context.session.elicit_form(
                    form["message"], form["requestedSchema"], context.request_id
                )
                answers[key] = answer.model_dump(by_alias=True, exclude_none=True)
            result = await self._ask(context, params | {"inputResponses": answers})
        if "structuredContent" in result:  # the first text holds the same, with all its digits
            result["structuredContent"] = _wrapped(result["content"][0]["text"].encode())
        return result

    async def _ask(self, context: Context, params: Json) -> Json:
        meta: Json = {"progressToken": 1} if protocol.wants_progress(context) else {}
        if protocol.can_elicit(context):
            meta[types.CLIENT_CAPABILITIES_META_KEY] = {"elicitation": {"form": {}}}
        # Leaving early hangs up, and that cancels the call.
        async with contextlib.aclosing(self._exchange(context.method, params, meta)) as messages:
            async for message in messages:
                if message.get("method") == "notifications/progress":
                    step = message["params"]
                    await context.session.report_progress(step["progress"], None, step["message"])
                elif "result" in message:
                    return dict(message["result"])
        raise _unreachable("it hung up")

    async def _exchange(self, method: str, params: Json, meta: Json) -> AsyncGenerator[Json]:
        """The messages that answer one request. An error is raised."""
        envelope = {
            types.PROTOCOL_VERSION_META_KEY: MODERN,
            types.CLIENT_CAPABILITIES_META_KEY: {},
        }
        params = params | {"_meta": envelope | meta}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        body = _unwrapped(json.dumps(request, separators=(",", ":")).encode())
        try:
            async with self._gateway.post(
                "/mcp", data=body, headers=_headers(method, params)
            ) as response:
                if response.content_type != "text/event-stream":
                    yield _checked(await response.json())
                    return
                # aiohttp's own line reader refuses lines as long as a result may be.
                pending = b""
                async for chunk in response.content.iter_any():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for line in lines:
                        if line.startswith(b"data:"):
                            yield _checked(json.loads(line.removeprefix(b"data:")))
        except (aiohttp.ClientError, ApiError) as error:
            raise _unreachable(str(error)) from None


def _headers(method: str, params: Mapping[str, Any]) -> dict[str, str]:
    headers = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": MODERN,
        "Mcp-Method": method,
    }
    if method in NAME_BEARING_METHODS:
        headers["Mcp-Name"] = encode_header_value(params[NAME_BEARING_METHODS[method]])
    return headers


def _checked(message: Json) -> Json:
    if "jsonrpc" not in message:  # refused at the door
        raise MCPError(types.INTERNAL_ERROR, f"{message['message']}. {message['hint']}", message)
    if "error" in message:
        raise MCPError.from_error_data(types.ErrorData.model_validate(message["error"]))
    return message


def _unreachable(cause: str) -> MCPError:
    advice = "If a call was under way, it may have run."
    return MCPError(types.INTERNAL_ERROR, f"the gateway did not answer: {cause}. {advice}")
