"""The HTTP front."""

import codecs
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import quote

import pydantic_core
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skill_operator.gateway import catalog, runs
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.events import as_events
from skill_operator.gateway.pipeline import Pipeline

MAX_BODY = 4 * 2**20
MAX_BODIES = 64 * 2**20
"""Of all calls in flight together, which is what bounds the gateway's memory."""

Handler = Callable[[Request, Call], Awaitable[Response]]


def error_response(failure: Failure) -> Response:
    headers = {"Retry-After": str(failure.retry_after)} if failure.retryable else {}
    if failure.kind == "unauthenticated":
        headers["WWW-Authenticate"] = "Bearer"
    return JSONResponse(failure.to_json(), failure.status, headers)


async def no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = "method_not_allowed" if error.status_code == 405 else "not_found"
    response = error_response(Failure(kind, f"there is no {request.method} route at this path"))
    response.headers.update(error.headers or {})
    return response


class HttpFront:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._routes = pipeline, pipeline.routes
        self._held_bytes = 0

    def routes(self) -> list[Route]:
        table: list[tuple[str, str, str, Handler]] = [
            ("POST", "skills/{name}", "call", self._call),
            ("GET", "skills", "list", self._list),
            ("GET", "skills/{name}", "read", self._describe),
            ("GET", "skills/{name}/health", "read", self._health),
            ("GET", "skills/{name}/files/{path:path}", "read", self._file),
            ("GET", "runs/{id}", "follow", self._run),
            ("DELETE", "runs/{id}", "cancel", self._cancel),
        ]
        return [
            Route(prefix + path, self.endpoint(action, handler), methods=[method])
            for method, path, action, handler in table
            for prefix in ("/v1/", "/v1/namespaces/{namespace}/")
        ]

    def endpoint(self, action: str, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            name, namespace = map(request.path_params.get, ("name", "namespace"))
            key = self._routes.key_for(name, namespace) if name else None
            call = Call(dict(request.headers.items()), key, action)
            responding = self._respond(request, call, handler)
            if action in ("call", "follow") and "text/event-stream" in call.headers.get(
                "accept", ""
            ):
                responding = as_events(call, responding)
            response = await responding
            response.headers.update(self._reply_headers(call))
            return response

        return respond

    async def _respond(self, request: Request, call: Call, handler: Handler) -> Response:
        try:
            async with self._pipeline.admitted(call):
                return await handler(request, call)
        except Failure as failure:
            return error_response(failure)

    def _reply_headers(self, call: Call) -> dict[str, str]:
        headers = {"X-Request-Id": call.id, "X-Content-Type-Options": "nosniff"}
        if call.run:
            headers["Location"] = f"/v1/runs/{self._routes.name_for(call.run)}"
        if call.target and call.track:
            revision = call.target.revision
            headers["X-Skill-Revision"] = revision.name
            headers["X-Skill-Version"] = quote(revision.contract.version or "", safe="+")
            headers["X-Skill-Track"] = call.track
        return headers

    @contextlib.asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[object]:
        too_large = f"the body is over the limit of {MAX_BODY // 2**20} MiB"
        if int(request.headers.get("content-length", 0)) > MAX_BODY:
            raise Failure("too_large", too_large)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._held_bytes += len(chunk)
                if len(body) > MAX_BODY:
                    raise Failure("too_large", too_large)
                # Small calls go on while large ones fill the gateway.
                if self._held_bytes > MAX_BODIES and len(body) > 2**14:
                    raise Failure("overloaded", "the gateway holds too many large calls")
            yield _parsed(body)
        except ClientDisconnect:
            raise Failure("malformed_json", "the body was cut off") from None
        finally:
            self._held_bytes -= len(body)

    async def _call(self, request: Request, call: Call) -> Response:
        async with self._body(request) as call.input:
            if "respond-async" not in call.headers.get("prefer", "").lower():
                return JSONResponse(await self._pipeline.invoke(call))
            run = await self._pipeline.submit(call)
            return self._shown(run, 202, {"Preference-Applied": "respond-async"})

    def _shown(
        self, run: runs.Run, status: int = 200, headers: dict[str, str] | None = None
    ) -> Response:
        return JSONResponse(run.to_json(self._routes.name_for(run.key)), status, headers)

    async def _own_run(self, request: Request, call: Call) -> runs.Run:
        id, namespace = request.path_params["id"], request.path_params.get("namespace")
        run = await runs.read(self._pipeline.runs, self._routes.key_for(id, namespace), call)
        call.run = run.key
        return run

    async def _run(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if call.progress:
            run = await runs.finished(self._pipeline.runs, run.key, call)
        return self._shown(run)

    async def _cancel(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if not run.status.finished:
            await self._pipeline.runs.cancel(run.key)
        return self._shown(await self._own_run(request, call), 202)

    async def _list(self, request: Request, call: Call) -> Response:
        namespace = request.path_params.get("namespace")
        skills = [
            catalog.summary(
                self._routes.name_for(route.key, namespace), route, catalog.shown(route, call)
            )
            for route in sorted(await self._pipeline.visible(call, namespace), key=lambda r: r.key)
        ]
        return JSONResponse({"skills": skills})

    async def _describe(self, request: Request, call: Call) -> Response:
        assert call.route
        name, revision = request.path_params["name"], catalog.shown(call.route, call)
        return JSONResponse(await catalog.details(self._routes, name, call.route, revision))

    async def _health(self, _: Request, call: Call) -> Response:
        assert call.route
        health = catalog.health(call.route)
        return JSONResponse(health, 200 if health["serving"] else 503)

    async def _file(self, request: Request, call: Call) -> Response:
        assert call.route
        revision = catalog.shown(call.route, call)
        content = await catalog.read_file(self._routes, revision, request.path_params["path"])
        # Never a type that a browser would run.
        return Response(content, media_type="application/octet-stream")


def _parsed(body: bytearray) -> object:
    try:
        text = body.removeprefix(codecs.BOM_UTF8) or b"{}"
        return pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise Failure("malformed_json", f"the body is not JSON: {error}") from None
