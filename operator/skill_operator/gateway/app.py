"""Puts the fronts together as one ASGI application, and serves it."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from skill_operator.gateway.http import HttpFront, no_such_route


def application(
    front: HttpFront, *extra: Route, stale_seconds: Callable[[], float] = lambda: 0
) -> Starlette:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok", "stale_seconds": round(stale_seconds())})

    routes = [*front.routes(), *extra, Route("/healthz", healthz)]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_such_route})


def listen(host: str, port: int) -> socket.socket:
    """An empty host means every address, of both families."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=2048)


class Server(uvicorn.Server):
    """Leaves signals to its owner, who may run several."""

    def __init__(self, app: ASGIApp, **options: Any) -> None:
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False}
        # Longer than load balancers keep a connection, so that they are the ones to close it.
        config = uvicorn.Config(
            app, timeout_keep_alive=650, proxy_headers=False, ws="none", **quiet, **options
        )
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
