"""Refuses the requests that web pages of other origins make."""

import ipaddress
from collections.abc import Awaitable, Callable, Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.audit import Auditor
from skill_operator.calls.context import Action, CallRecord, CallRequest
from skill_operator.gateway.http.responses import error_response

OriginRule = Callable[[str, str | None], Failure | None]
"""Takes the Host and Origin headers, and says why the request is refused, or returns None."""


class OriginCheck:
    """Middleware that answers and audits the requests that its rule refuses."""

    def __init__(self, app: ASGIApp, auditor: Auditor, rule: OriginRule) -> None:
        self._app, self._auditor, self._rule = app, auditor, rule

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        host, origin = "", None
        for name, value in reversed(scope["headers"]):  # The first of a name counts.
            if name == b"host":
                host = value.decode("latin-1")
            elif name == b"origin":
                origin = value.decode("latin-1")
        if not (failure := self._rule(host, origin)):
            return self._app(scope, receive, send)
        request = CallRequest(Headers(scope=scope))
        self._auditor.write(CallRecord(request.id, Action.REQUEST), failure.kind)
        return error_response(failure)(scope, receive, send)


def mcp_origin_rule(allowed: Collection[str]) -> OriginRule:
    def rule(host: str, origin: str | None) -> Failure | None:
        if origin is None or origin in allowed or _is_own(origin, host):
            return None
        hint = "If the page or extension is yours, add its origin to the chart's mcpOrigins."
        return Failure(ErrorKind.FORBIDDEN, "the Origin header names another site", hint=hint)

    return rule


def _is_own(origin: str, host: str) -> bool:
    """After DNS rebinding, a foreign page's origin also equals the Host, but only without TLS."""
    if origin == f"https://{host.removesuffix(':443')}":
        return True
    if origin != f"http://{host}":
        return False
    try:
        name = urlsplit(origin).hostname or ""
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
