"""Reads and writes MCP's JSON-RPC messages, for the gateway and for the CLI's stdio bridge.

It is the one place that knows how the versions of the protocol differ. The SDK's server is not
used, since it spends several times as long on a request as the rest of a call takes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.gateway.mcp import declaration
from skill_operator.gateway.mcp.declaration import MODERN, OLDER

Json = dict[str, Any]
RequestId = int | str

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022
_OLDER_RESOURCE_NOT_FOUND = -32002

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_SERVER_KEY = "io.modelcontextprotocol/serverInfo"
_SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
_MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
TOOLS_CHANGED = "notifications/tools/list_changed"
RESOURCES_CHANGED = "notifications/resources/list_changed"
PROMPTS_CHANGED = "notifications/prompts/list_changed"
CHANGES = {
    TOOLS_CHANGED: "toolsListChanged",
    RESOURCES_CHANGED: "resourcesListChanged",
    PROMPTS_CHANGED: "promptsListChanged",
}
"""Maps the method of each notice of a change to the flag with which a client asks for it."""


class RpcError(Exception):
    """The error that a request is answered with."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    @staticmethod
    def of(failure: Failure) -> "RpcError":
        if failure.kind == ErrorKind.MALFORMED_JSON:
            return RpcError(PARSE_ERROR, failure.message, failure.to_json())
        is_callers_fault = failure.kind.status < 500 and not failure.retryable
        code = INVALID_PARAMS if is_callers_fault else INTERNAL_ERROR
        return RpcError(code, failure.message, failure.to_json())

    def response(self, id: RequestId | None) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": id, "error": error}


def unsupported_version(requested: str) -> RpcError:
    data = {"supported": [MODERN], "requested": requested}
    return RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)


def unknown_method(method: str) -> RpcError:
    return RpcError(METHOD_NOT_FOUND, "Method not found", method)


@dataclass(slots=True)
class RpcRequest:
    """A request from a client or, with no id, a notification."""

    id: RequestId | None
    method: str
    params: Json
    version: str = OLDER[-1]
    can_elicit: bool = False
    """True if the client can show its user a form."""

    @staticmethod
    def read(message: object) -> "RpcRequest":
        """Takes a parsed message, as an older client's. `read_envelope` makes it a modern one."""
        if isinstance(message, dict) and message.get("jsonrpc") == "2.0":
            id, method, params = request_id(message), message.get("method"), message.get("params")
            # Some clients give their notifications the id null.
            is_notice = "id" not in message or str(method).startswith("notifications/")
            is_sound = isinstance(method, str) and isinstance(params, dict | None)
            if is_sound and (id is not None or is_notice):
                return RpcRequest(id, str(method), params or {})
        raise RpcError(INVALID_REQUEST, "this is not one JSON-RPC request or notification")

    @property
    def meta(self) -> Json:
        meta = self.params.get("_meta")
        return meta if isinstance(meta, dict) else {}

    @property
    def progress_token(self) -> RequestId | None:
        return as_id(self.meta.get("progressToken"))

    def read_envelope(self) -> None:
        """Takes the version and the client's capabilities, which a modern request carries."""
        meta = self.meta
        version, capabilities = meta.get(VERSION_KEY), meta.get(CAPABILITIES_KEY)
        if not isinstance(version, str) or not isinstance(capabilities, dict):
            message = (
                f"params._meta needs the string {VERSION_KEY} and the object {CAPABILITIES_KEY}"
            )
            raise RpcError(INVALID_PARAMS, message)
        if meta.get("progressToken") is not None and self.progress_token is None:
            raise RpcError(INVALID_PARAMS, "progressToken must be a string or an integer")
        self.version, self.can_elicit = version, can_elicit(capabilities)

    def response(self, result: Json) -> Json:
        """Returns the message that holds the result, with the fields of the client's version."""
        if self.version == MODERN:
            meta = result.get("_meta", {}) | {_SERVER_KEY: declaration.server_info()}
            result = {"resultType": "complete", **result, "_meta": meta}
        else:
            result = {name: value for name, value in result.items() if name not in _MODERN_FIELDS}
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def error_response(self, error: RpcError) -> Json:
        """Names a missing resource, with the code of the client's version."""
        match self.method, error.data:
            case "resources/read", {"kind": ErrorKind.NOT_FOUND, **data}:
                code = INVALID_PARAMS if self.version == MODERN else _OLDER_RESOURCE_NOT_FOUND
                named = {"kind": ErrorKind.NOT_FOUND, **data, "uri": self.params.get("uri")}
                error = RpcError(code, error.message, named)
        return error.response(self.id)

    def progress(self, progress: float, **more: object) -> Json:
        return notification(PROGRESS, progressToken=self.progress_token, progress=progress, **more)


def as_id(value: object) -> RequestId | None:
    return value if isinstance(value, int | str) and not isinstance(value, bool) else None


def request_id(message: object) -> RequestId | None:
    """Returns the id to answer a message with, even if the rest of it is malformed."""
    return as_id(message.get("id")) if isinstance(message, dict) and "method" in message else None


def is_response(message: object) -> bool:
    if not isinstance(message, dict) or "method" in message:
        return False
    return "id" in message and ("result" in message or "error" in message)


def notification(method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def can_elicit(capabilities: Json) -> bool:
    """Says whether the client can show its user a form. An elicitation with no mode means forms."""
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and (modes.get("form") is not None or modes.get("url") is None)


def about_server(request: RpcRequest) -> Json | None:
    """Returns the result of a request that asks only about the server, and None for any other."""
    about = {"capabilities": declaration.CAPABILITIES, "instructions": declaration.INSTRUCTIONS}
    if request.version == MODERN:
        if request.method == "server/discover":
            return about | {"supportedVersions": [MODERN], "cacheScope": "private", "ttlMs": 0}
    elif request.method == "initialize":
        match request.params:
            case {"protocolVersion": str(wanted), "capabilities": dict(), "clientInfo": dict()}:
                version = wanted if wanted in OLDER else OLDER[-1]
                return about | {"protocolVersion": version, "serverInfo": declaration.server_info()}
        raise RpcError(
            INVALID_PARAMS, "initialize needs protocolVersion, capabilities and clientInfo"
        )
    elif request.method == "ping":
        return {}
    return None


class Subscription:
    """Words the messages that answer `subscriptions/listen`. Only changes to lists are sent."""

    def __init__(self, request: RpcRequest) -> None:
        if request.version != MODERN:
            raise unknown_method(request.method)
        wanted = request.params.get("notifications")
        if not isinstance(wanted, dict):
            raise RpcError(INVALID_PARAMS, "params.notifications must be an object")
        self._flags = {flag: True for flag in CHANGES.values() if wanted.get(flag)}
        self.result = {"_meta": {_SUBSCRIPTION_KEY: request.id}}

    def acknowledgement(self) -> Json:
        return notification(ACKNOWLEDGED, notifications=self._flags, **self.result)

    def notices(self, methods: Iterable[str]) -> list[Json]:
        wanted = (method for method in methods if CHANGES[method] in self._flags)
        return [notification(method, **self.result) for method in wanted]
