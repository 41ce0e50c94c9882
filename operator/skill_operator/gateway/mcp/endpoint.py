"""Serves MCP's Streamable HTTP at `/mcp`: admits each request, reads it, and has it answered.

It keeps no session state, so that any gateway can take any request.
"""

import asyncio
import contextlib
import importlib
import logging
import os
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Action, Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.validation import Body
from skill_operator.catalog.catalog import Catalog
from skill_operator.contract import exact_json
from skill_operator.gateway.bodies import read_body
from skill_operator.gateway.http.responses import error_response
from skill_operator.gateway.mcp import headers, protocol
from skill_operator.gateway.mcp.declaration import MODERN, OLDER
from skill_operator.gateway.mcp.exchange import Exchange
from skill_operator.gateway.mcp.parsing import parse_message
from skill_operator.gateway.mcp.protocol import Json, RpcError, RpcRequest
from skill_operator.gateway.requests import call_request

if TYPE_CHECKING:
    from skill_operator.gateway.mcp.server import McpFront

log = logging.getLogger(__name__)

_Answer = tuple[int, Json | None]
"""The HTTP status, and the message if there is one."""

_MAX_PARSED_BYTES = 4 * 2**20
"""The most memory that a parsed message may take, apart from a tool's arguments."""
_COPIES = 2
"""A message is held parsed, and its parameters as a model."""
_LIST_METHODS = ("tools/list", "resources/list", "skills/list", "skills/get")
"""These change nothing, so their replies can be refused if they find no room."""
_SEND_LESS = (
    "Send less. Write a large file in parts and join them with a command, or copy it into a "
    "workspace with copy_from_shared or `skillctl workspace cp`."
)


class McpEndpoint:
    def __init__(self, pipeline: Pipeline, catalog: Catalog, max_tools: int) -> None:
        self._pipeline, self._catalog, self._max_tools = pipeline, catalog, max_tools
        self._loaded: McpFront | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        try:
            call = await self._pipeline.admit(call_request(http), Action.MCP)
            with contextlib.closing(call):
                exchange = Exchange(http, call, send)
                await exchange.finish(*await self._serve(http, exchange))
        except Failure as failure:
            await error_response(failure, _over_a_limit(failure))(scope, receive, send)

    async def _serve(self, http: Request, exchange: Exchange) -> _Answer:
        """Raises a Failure only if it has sent nothing."""
        call, message = exchange.call, None
        version = call.request.headers.get(headers.VERSION, OLDER[-1])
        try:
            message = await self._read_message(http, call)
            if version != MODERN and version not in OLDER:
                raise protocol.unsupported_version(version)
            if http.method == "GET" and version in OLDER:
                await exchange.attend((await self._front()).announce_changes(exchange))
                return 200, None
            if refusal := _http_refusal(http, exchange):
                status, reason = refusal
                return status, RpcError(protocol.INVALID_REQUEST, reason).response(None)
            if version in OLDER and protocol.is_response(message):
                return 202, None
            request = RpcRequest.read(message)
            if version == MODERN and request.id is not None:
                request.read_envelope()
                headers.check_routing(request, call.request.headers, http.scope["headers"])
        except RpcError as error:
            return 400, error.response(protocol.request_id(message))
        if call.request.span:
            call.request.span.join(request.meta)
        if request.id is not None:
            return await self._answer(exchange, request)
        if request.method == protocol.CANCELLED and self._loaded:
            self._loaded.running_calls.cancel(call, request.params.get("requestId"))
        return 202, None

    async def _read_message(self, http: Request, call: Call) -> object:
        """Audits a body that is refused. For any other, the method's handler audits."""
        try:
            with self._pipeline.auditor.refusal(call.record):
                return _take_arguments((await read_body(http, call.memory.input)).json, call)
        except Failure as failure:
            if failure.kind == ErrorKind.MALFORMED_JSON:
                raise RpcError.of(failure) from None
            if failure.kind == ErrorKind.TOO_LARGE:
                failure.hint = _SEND_LESS
            raise

    async def _answer(self, exchange: Exchange, request: RpcRequest) -> _Answer:
        is_modern = request.version == MODERN
        if request.method == "initialize" and not is_modern:
            # Nothing is kept under this id. It tells apart the request ids of one caller's clients.
            exchange.headers.append((headers.SESSION.encode(), os.urandom(16).hex().encode()))
        exchange.may_refuse = request.method in _LIST_METHODS
        # Only the modern protocol cancels a call by closing its response.
        on_hang_up = None if is_modern or request.method != "tools/call" else exchange.call.hang_up
        response = await exchange.attend(self._response(exchange, request), on_hang_up)
        if not response:
            return 400, None  # Nobody is there to read it.
        code = response["error"]["code"] if "error" in response else None
        if code == protocol.METHOD_NOT_FOUND and is_modern:
            return 404, response
        return 400 if code == protocol.PARSE_ERROR else 200, response

    async def _response(self, exchange: Exchange, request: RpcRequest) -> Json:
        try:
            result = protocol.about_server(request)
            if result is None:
                result = await (await self._front()).result(exchange, request)
            return request.response(result)
        except Failure as failure:
            return request.error_response(RpcError.of(failure))
        except RpcError as error:
            return request.error_response(error)
        except Exception:
            id = exchange.call.request.id
            log.exception("a request failed", extra={"request_id": id})
            fault = Failure(ErrorKind.INTERNAL, f"request {id} met a fault in the gateway")
            return request.error_response(RpcError.of(fault))

    async def _front(self) -> "McpFront":
        """Loads MCP's models when they are first needed, in a thread, so that other calls go on."""
        if not self._loaded:
            name = "skill_operator.gateway.mcp.server"
            module = await asyncio.to_thread(importlib.import_module, name)
            if not self._loaded:
                self._loaded = module.McpFront(self._pipeline, self._catalog, self._max_tools)
        return self._loaded


def _over_a_limit(failure: Failure) -> Json | None:
    """Words a refusal of size or rate as a JSON-RPC error, since clients show no other body."""
    if failure.status not in (413, 429):
        return None
    error = RpcError.of(failure)
    error.message = f"{failure.message}. {failure.hint}"
    return error.response(None)


def _http_refusal(http: Request, exchange: Exchange) -> tuple[int, str] | None:
    """Returns the status and the reason, if the request is not one that can carry a message."""
    given = exchange.call.request.headers
    if http.method != "POST":
        exchange.headers.append((b"allow", b"POST"))
        return 405, "send each message with POST"
    if not given.get("content-type", "").lower().startswith("application/json"):
        return 400, "Content-Type must be application/json"
    if not headers.accepts_both(given.get("accept", "")):
        return 406, "Accept must allow both application/json and text/event-stream"
    return None


def _take_arguments(text: bytes, call: Call) -> object:
    """Makes a tool's arguments the call's input, and returns the parsed message without them."""
    arguments, weight = b"{}", exact_json.weight(text)
    try:
        message = parse_message(text)
        match message:
            case {"method": "tools/call", "params": {"arguments": exact_json.Text()} as params}:
                arguments = params.pop("arguments").json
                weight -= exact_json.weight(arguments)
            case {"method": "tools/call", "params": {"arguments": dict()} as params}:
                arguments = exact_json.dumps(params.pop("arguments"))
                weight = exact_json.weight(exact_json.dumps(message))
        call.request.input = Body(arguments)
        claim = call.memory.input
        if weight > _MAX_PARSED_BYTES:
            raise Failure(
                ErrorKind.TOO_LARGE, "apart from a tool's arguments, the message is too large"
            )
        if not claim.resize(max(claim.size, _COPIES * weight)):
            raise no_room()
        return message
    except ValueError as error:
        raise Failure(ErrorKind.MALFORMED_JSON, f"the body is not strict JSON: {error}") from None
    finally:
        # A failure's traceback would keep the parsed values in memory.
        message = params = {}
