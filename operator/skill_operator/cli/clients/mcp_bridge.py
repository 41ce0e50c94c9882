"""Serves MCP over stdio, and passes each request on to a gateway's `/mcp`.

The bridge always uses the modern protocol with the gateway. An older client still gets
confirmation, cancellation and notice of changes, because the bridge holds its session. The tools
for a shared folder are answered here.
"""

import asyncio
import contextlib
import functools
import itertools
import sys
import traceback
from collections.abc import AsyncGenerator, Collection
from typing import TYPE_CHECKING, Any

from skill_operator.base.errors import Failure
from skill_operator.cli.clients.gateway import GatewayClient, failure_message
from skill_operator.cli.clients.shared_folder import SharedFolder
from skill_operator.contract import exact_json
from skill_operator.gateway.mcp import protocol
from skill_operator.gateway.mcp.declaration import MODERN, WHOLE_OUTPUT
from skill_operator.gateway.mcp.headers import routing_headers
from skill_operator.gateway.mcp.parsing import parse_message
from skill_operator.gateway.mcp.protocol import Json, RequestId, RpcError, RpcRequest
from skill_operator.gateway.mcp.splices import on_one_line

if TYPE_CHECKING:
    from skill_operator.cli.clients.share_tools import ShareTools

_FORWARDED = (
    "tools/list",
    "tools/call",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "prompts/list",
    "prompts/get",
    "skills/list",
    "skills/get",
)
_RECONNECT_SECONDS = 1
_LONGEST_RECONNECT_SECONDS = 15


class McpBridge:
    def __init__(
        self, gateway: GatewayClient, share: SharedFolder | None, *, whole_output: bool
    ) -> None:
        self._gateway, self._share = gateway, share
        self._headers = {WHOLE_OUTPUT: "true"} if whole_output else {}
        self._older_client: Json | None = None
        """The capabilities of a client that began with `initialize`."""
        self._subscriptions: list[protocol.Subscription] = []
        self._answering: dict[RequestId, asyncio.Task[None]] = {}
        self._questions: dict[RequestId | None, asyncio.Future[Json]] = {}
        """The answers that an older client owes, by the id of the question."""
        self._question_ids = itertools.count(1)

    async def serve(self, *, starting: bool = False) -> None:
        """Serves until stdin closes. Raises RpcError if the gateway is out of reach at the start.

        It does not wait for a gateway that is `starting`, as clients give up on a slow handshake.
        """
        changes = self._subscribe()
        if not starting:
            await anext(changes)
        relaying = asyncio.create_task(self._relay_changes(changes, acknowledged=not starting))
        try:
            while line := await asyncio.to_thread(sys.stdin.buffer.readline):
                if line.strip():
                    await self._receive(line)
        finally:
            tasks = [relaying, *self._answering.values()]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    # What the client sends.

    async def _receive(self, line: bytes) -> None:
        message: Any = None
        try:
            message = _parsed(line)
            if protocol.is_response(message):
                if answer := self._questions.pop(protocol.as_id(message["id"]), None):
                    answer.set_result(message)
                return
            request = RpcRequest.read(message)
            if request.id is None:
                self._take_notice(request)
            elif (result := self._introduce(request)) is not None:
                await _write(request.response(result))
            elif request.id in self._answering:
                raise RpcError(protocol.INVALID_REQUEST, "a request with this id is under way")
            else:
                self._answering[request.id] = asyncio.create_task(self._answer(request))
        except RpcError as error:
            await _write(error.response(protocol.request_id(message)))

    def _take_notice(self, notice: RpcRequest) -> None:
        id = protocol.as_id(notice.params.get("requestId"))
        if notice.method == protocol.CANCELLED and id in self._answering:
            self._answering.pop(id).cancel()

    def _introduce(self, request: RpcRequest) -> Json | None:
        """Settles the request's version and capabilities, and answers it if it is a handshake."""
        if request.method == "initialize":
            result = protocol.about_server(request)
            self._older_client = request.params["capabilities"]
            return result
        if protocol.VERSION_KEY in request.meta:
            request.read_envelope()
            if request.version != MODERN:
                raise protocol.unsupported_version(request.version)
        elif self._older_client is not None:
            request.can_elicit = protocol.can_elicit(self._older_client)
        elif request.method in _FORWARDED:
            raise RpcError(protocol.INVALID_PARAMS, "this request came before `initialize`")
        return protocol.about_server(request)

    async def _answer(self, request: RpcRequest) -> None:
        try:
            response = request.response(await self._result(request))
        except RpcError as error:
            response = request.error_response(error)
        except Exception as error:
            traceback.print_exc()
            response = RpcError(protocol.INTERNAL_ERROR, repr(error)).response(request.id)
        assert request.id is not None
        self._answering.pop(request.id, None)
        await _write(response)

    async def _result(self, request: RpcRequest) -> Json:
        if request.method == "subscriptions/listen":
            await self._listen(protocol.Subscription(request))
        if request.method not in _FORWARDED:
            raise protocol.unknown_method(request.method)
        name = str(request.params.get("name"))
        if self._share and request.method == "tools/call" and name in self._share_tools.definitions:
            return await self._use_share_tool(request, name)
        result = await self._forward(request, request.params)
        if self._share and request.method == "tools/list" and "nextCursor" not in result:
            result["tools"] += self._share_tools.definitions.values()
        while "inputRequests" in result and request.version != MODERN:
            asked = result["inputRequests"]
            answers = {name: await self._ask_client(question) for name, question in asked.items()}
            result = await self._forward(request, request.params | {"inputResponses": answers})
        if "structuredContent" in result:  # The first text holds the same, with all its digits.
            text = result["content"][0]["text"].encode()
            result["structuredContent"] = exact_json.Text(on_one_line(text))
        return result

    @functools.cached_property
    def _share_tools(self) -> "ShareTools":
        """These are slow to import, so the handshake does not wait for them."""
        from skill_operator.cli.clients.share_tools import ShareTools
        from skill_operator.cli.clients.workspaces import WorkspaceClient

        assert self._share
        return ShareTools(self._share, WorkspaceClient(self._gateway))

    async def _use_share_tool(self, request: RpcRequest, name: str) -> Json:
        from skill_operator.gateway.mcp.tools.results import as_json

        async def report(copied: int) -> None:
            if request.progress_token is not None:
                await _write(request.progress(copied))

        arguments = _dumped(request.params.get("arguments") or {})
        return as_json(await self._share_tools.use(name, arguments, report))

    async def _ask_client(self, question: Json) -> Json:
        """Sends an older client the request that the gateway put into a result."""
        id = next(self._question_ids)
        answer = self._questions[id] = asyncio.get_running_loop().create_future()
        try:
            await _write({"jsonrpc": "2.0", "id": id, **question})
            return _result_in(await asyncio.shield(answer))
        finally:
            if self._questions.pop(id, None):
                await _write(protocol.notification(protocol.CANCELLED, requestId=id))

    # Changes to the lists.

    async def _listen(self, subscription: protocol.Subscription) -> None:
        """Lasts until the client cancels it."""
        await _write(subscription.acknowledgement())
        self._subscriptions.append(subscription)
        try:
            await asyncio.Future()
        finally:
            self._subscriptions.remove(subscription)

    def _subscribe(self) -> AsyncGenerator[Json]:
        """Asks the gateway for its changes. The first message is an acknowledgement."""
        wanted = dict.fromkeys(protocol.CHANGES.values(), True)
        return self._exchange("subscriptions/listen", {"notifications": wanted}, {})

    async def _relay_changes(self, changes: AsyncGenerator[Json], *, acknowledged: bool) -> None:
        """Passes the gateway's changes on to the client, and subscribes again after a break."""
        if not acknowledged:
            with contextlib.suppress(RpcError):
                await anext(changes, None)
        pause = _RECONNECT_SECONDS
        while True:
            asked = 0
            try:
                async for message in changes:
                    pause, method = _RECONNECT_SECONDS, message.get("method")
                    if method == protocol.ACKNOWLEDGED:
                        # A new subscription follows a gap, in which anything may have changed.
                        await self._announce(protocol.CHANGES)
                    elif method in protocol.CHANGES:
                        await self._announce([method])
            except RpcError as error:
                asked = error.__cause__.retry_after if isinstance(error.__cause__, Failure) else 0
            await asyncio.sleep(max(pause, min(asked, 3600)))
            pause = min(2 * pause, _LONGEST_RECONNECT_SECONDS)
            changes = self._subscribe()

    async def _announce(self, methods: Collection[str]) -> None:
        notices = [notice for each in self._subscriptions for notice in each.notices(methods)]
        if self._older_client is not None:
            notices += map(protocol.notification, methods)
        for notice in notices:
            await _write(notice)

    # What the gateway is sent.

    async def _forward(self, request: RpcRequest, params: Json) -> Json:
        """Sends one request, reports its progress to the client, and returns its result."""
        meta: Json = {} if request.progress_token is None else {"progressToken": 1}
        if request.can_elicit:
            meta[protocol.CAPABILITIES_KEY] = {"elicitation": {"form": {}}}
        # Leaving early hangs up, and that cancels the call.
        async with contextlib.aclosing(self._exchange(request.method, params, meta)) as messages:
            message = await anext(messages)
            while "result" not in message:
                if message.get("method") == protocol.PROGRESS:
                    step = message["params"]
                    await _write(request.progress(step["progress"], message=step["message"]))
                message = await anext(messages)
            return _result_in(message)

    async def _exchange(self, method: str, params: Json, meta: Json) -> AsyncGenerator[Json]:
        """Yields the messages that answer one request. Raises RpcError for any error."""
        envelope = {protocol.VERSION_KEY: MODERN, protocol.CAPABILITIES_KEY: {}}
        params = params | {"_meta": envelope | meta}
        body = _dumped({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = self._headers | routing_headers(RpcRequest(1, method, params, MODERN))
        try:
            async with contextlib.aclosing(self._gateway.mcp_messages(body, headers)) as messages:
                async for message in messages:
                    if "error" in message:
                        _result_in(message)
                    yield message
        except Failure as failure:
            code, text = protocol.INTERNAL_ERROR, failure_message(failure)
            raise RpcError(code, text, failure.to_json()) from failure


def _parsed(line: bytes) -> object:
    try:
        return parse_message(line)
    except ValueError as error:
        raise RpcError(protocol.PARSE_ERROR, f"the line is not JSON: {error}") from None


def _dumped(value: object) -> bytes:
    try:
        return exact_json.dumps(value)
    except (ValueError, RecursionError) as error:
        raise RpcError(protocol.PARSE_ERROR, f"the request is not strict JSON: {error}") from None


def _result_in(response: Json) -> Json:
    """Returns the result of a response, or raises its error."""
    match response:
        case {"result": dict(result)}:
            return result
        case {"error": {"code": int(code), "message": str(message), **rest}}:
            raise RpcError(code, message, rest.get("data"))
    raise RpcError(protocol.INTERNAL_ERROR, "a response holds neither a result nor an error")


async def _write(message: Json) -> None:
    """Sends the client a message. A thread does it, since the client may be slow to read."""

    def write() -> None:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()

    line = exact_json.dumps(message) + b"\n"
    await asyncio.to_thread(write)
