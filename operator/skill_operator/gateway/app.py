"""Puts the fronts together as one ASGI application, and serves it."""

import asyncio
import contextlib
import ctypes
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_operator.api import defaults
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.http.responses import no_such_route
from skill_operator.gateway.http.well_known import well_known_routes
from skill_operator.gateway.mcp.endpoint import McpEndpoint
from skill_operator.gateway.ui.page import page_routes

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
) -> Starlette:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok", "stale_seconds": round(stale_seconds())})

    mcp = Route("/mcp", McpEndpoint(front.pipeline, front.catalog, max_mcp_tools))
    routes = [
        mcp,
        *front.routes(),
        *page_routes(),
        *well_known_routes(front),
        *extra,
        Route("/healthz", healthz),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_such_route})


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

    By default it keeps blocks of up to 32 MiB, so one load's peak adds to the next.
    """
    trim_threshold, mmap_threshold = -1, -3  # The numbers of these options in malloc.h.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(mmap_threshold, 2**20)
        mallopt(trim_threshold, 8 * 2**20)


class Server(uvicorn.Server):
    """A uvicorn server that leaves signals to its owner, who may run several.

    A response that never ends by itself must end when the future `scope["stopping"]` is done.
    """

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        async def with_stopping(scope: Scope, receive: Receive, send: Send) -> None:
            scope["stopping"] = self._stopping
            await app(scope, receive, send)

        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        # Connections are kept longer than load balancers keep them, so that those close first.
        config = uvicorn.Config(
            with_stopping,
            timeout_keep_alive=650,
            proxy_headers=False,
            ws="none",
            **quiet,
            **options,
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
