"""Puts the fronts together as one ASGI application, and serves it."""

import asyncio
import contextlib
import ctypes
import socket
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_operator.api import defaults
from skill_operator.api.oidc import origin_of
from skill_operator.gateway.connection import ClientConnection
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.http.well_known import well_known_routes
from skill_operator.gateway.mcp.endpoint import McpEndpoint
from skill_operator.gateway.origins import OriginCheck, mcp_origin_rule
from skill_operator.gateway.router import PathRouter
from skill_operator.gateway.ui.page import page_routes

if TYPE_CHECKING:
    from skill_operator.gateway.oidc.people import People

_TCP_OPTIONS = {
    # The kernel would take megabytes for each slow reader, and they count as the pod's memory.
    "TCP_NOTSENT_LOWAT": 2**17,
    # Milliseconds after which a client that reads nothing is disconnected, and its reply freed.
    "TCP_USER_TIMEOUT": 60_000,
}


def application(
    front: HttpFront,
    *extra: Route,
    stale_seconds: Callable[[], float] = lambda: 0,
    max_mcp_tools: int = defaults.MAX_MCP_TOOLS,
    mcp_origins: Collection[str] = (),
    people: "People | None" = None,
) -> ASGIApp:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok", "stale_seconds": round(stale_seconds())})

    resource = None
    if people and people.issuers:
        from skill_operator.gateway.oidc.resource import ProtectedResource

        resource = ProtectedResource(people)
        mcp_origins = [*mcp_origins, origin_of(people.public_url)]
    mcp = McpEndpoint(front.pipeline, front.catalog, max_mcp_tools)
    routes = [
        Route("/mcp", OriginCheck(mcp, front.pipeline.auditor, mcp_origin_rule(mcp_origins))),
        *front.routes(),
        *(resource.routes() if resource else []),
        *page_routes(resource.token_origins if resource else set),
        *well_known_routes(front),
        *extra,
        Route("/healthz", healthz),
    ]
    app = PathRouter(routes)
    return resource.challenging(app) if resource else app


def listen(host: str, port: int) -> socket.socket:
    """Opens a listening socket. An empty host means every address, in IPv4 and IPv6."""
    dual_stack = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack or ":" in host else socket.AF_INET
    listener = socket.create_server(
        (host, port), family=family, dualstack_ipv6=dual_stack, backlog=2048
    )
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            with contextlib.suppress(OSError):  # Not every kernel has them.
                listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


def _return_freed_memory() -> None:
    """Makes glibc give large freed blocks back to the system.

    By default it keeps blocks of up to 32 MiB, so one load's peak adds to the next. The limit is
    below the size of Tantivy's buffers, of which each thread's heap would otherwise keep some.
    """
    trim_threshold, mmap_threshold = -1, -3  # The numbers of these options in malloc.h.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(mmap_threshold, 2**19)
        mallopt(trim_threshold, 8 * 2**20)


class Server(uvicorn.Server):
    """A uvicorn server that leaves signals to its owner, who may run several.

    A response that never ends by itself must end when the future `scope["stopping"]` is done.
    """

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        def with_stopping(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            scope["stopping"] = self._stopping
            return app(scope, receive, send)

        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        # Connections are kept longer than load balancers keep them, so that those close first.
        config = uvicorn.Config(
            with_stopping,
            interface="asgi3",
            http=ClientConnection,
            timeout_keep_alive=650,
            proxy_headers=False,
            ws="none",
            **{"lifespan": "off", **quiet, **options},
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        _return_freed_memory()
        self._stopping: asyncio.Future[None] = asyncio.Future()
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set_result(None)
        await super().shutdown(sockets)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
