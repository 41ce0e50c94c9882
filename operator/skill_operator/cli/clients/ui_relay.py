"""The page on a person's own machine, in front of a gateway elsewhere.

The session adds the gateway's token, so the browser never holds it. The browser shows a key
instead, which other local users and other pages lack, and which dies with this process.
"""

import hmac
from collections.abc import AsyncIterator

import aiohttp
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from yarl import URL

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.gateway.http.responses import error_response, no_such_route
from skill_operator.gateway.ui.page import page_routes
from skill_operator.kube.client import ApiError

_SENT = ("accept", "content-type", "x-skill-confirm")
_RETURNED = ("content-type", "x-")


def relay(gateway: aiohttp.ClientSession, key: str) -> Starlette:
    async def forward(request: Request) -> Response:
        offered = request.headers.get("authorization", "")
        if not hmac.compare_digest(offered.encode(), f"Bearer {key}".encode()):
            hint = "Open the whole link that `skillctl ui` printed."
            return error_response(
                Failure(ErrorKind.UNAUTHENTICATED, "the link's key is missing", hint=hint)
            )
        try:
            reply = await gateway.request(
                request.method,
                URL.build(
                    path=request.scope["raw_path"].decode(),
                    query_string=request.scope["query_string"].decode(),
                    encoded=True,
                ),
                data=await request.body() or None,
                headers={name: request.headers[name] for name in _SENT if name in request.headers},
                allow_redirects=False,
            )
        except (ApiError, aiohttp.ClientError) as error:
            kind = ErrorKind.LOST if request.method == "POST" else ErrorKind.UNAVAILABLE
            return error_response(Failure(kind, f"the gateway did not answer: {error}"))

        async def body() -> AsyncIterator[bytes]:
            async with reply:
                async for chunk in reply.content.iter_any():
                    yield chunk

        headers = {
            n: value for n, value in reply.headers.items() if n.lower().startswith(_RETURNED)
        }
        return StreamingResponse(body(), reply.status, headers)

    routes = [*page_routes(), Route("/v1/{path:path}", forward, methods=["GET", "POST"])]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_such_route})
