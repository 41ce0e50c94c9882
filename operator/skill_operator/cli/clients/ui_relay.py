"""Serves the web page on the user's computer for `skillctl ui`, and relays it to a gateway.

The gateway client adds the cluster's token, so the browser never holds that. The browser sends
the page token from the printed link instead. Other local users and other pages lack it, and it
ends with this process.
"""

import contextlib
import hmac
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from yarl import URL

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.cli.clients.gateway import GatewayClient
from skill_operator.gateway.http.responses import error_response, no_such_route
from skill_operator.gateway.ui.page import page_routes

_REQUEST_HEADERS = (
    *("accept", "content-type", "content-length", "prefer", "range"),
    *("x-skill-confirm", "x-skill-spill", "x-skill-workspace"),
)
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_RESPONSE_HEADER_PREFIXES = ("content-type", "retry-after", "x-")


def relay_application(gateway: GatewayClient, page_token: str) -> Starlette:
    async def endpoint(request: Request) -> Response:
        try:
            _check_token(request, page_token)
            return await _forward(request, gateway)
        except Failure as failure:
            return error_response(failure)

    routes = [*page_routes(), Route("/v1/{path:path}", endpoint, methods=_METHODS)]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_such_route})


def _check_token(request: Request, page_token: str) -> None:
    offered = request.headers.get("authorization", "")
    if not hmac.compare_digest(offered.encode(), f"Bearer {page_token}".encode()):
        hint = "Open the whole link that `skillctl ui` printed."
        raise Failure(ErrorKind.UNAUTHENTICATED, "the link's key is missing", hint=hint)


async def _forward(request: Request, gateway: GatewayClient) -> Response:
    path = URL.build(
        path=request.scope["raw_path"].decode(),
        query_string=request.scope["query_string"].decode(),
        encoded=True,
    )
    sent = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    body = request.stream() if request.method == "PUT" else await request.body() or None
    # The request stays open after this function returns, until `chunks` has passed on the reply.
    open_request = contextlib.AsyncExitStack()
    response = await open_request.enter_async_context(
        gateway.request(request.method, path, body, sent)
    )
    if response.status == 401:
        # The page would ask for a token, but it is the command's own that the gateway refused.
        async with open_request:
            refusal = await gateway.failure_in(response)
        message = f"the gateway refused the token of `skillctl ui`: {refusal.message}"
        raise Failure(ErrorKind.FORBIDDEN, message, hint="Start `skillctl ui` again.")

    async def chunks() -> AsyncIterator[bytes]:
        async with open_request:
            async for chunk in response.content.iter_any():
                yield chunk

    returned = {
        name: value
        for name, value in response.headers.items()
        if name.lower().startswith(_RESPONSE_HEADER_PREFIXES)
    }
    return StreamingResponse(chunks(), response.status, returned)
