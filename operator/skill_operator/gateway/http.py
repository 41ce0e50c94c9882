"""The HTTP front."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from skill_operator.api.names import Key
from skill_operator.gateway import catalog, functions, openapi, runs
from skill_operator.gateway.bodies import Bodies
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.events import as_events
from skill_operator.gateway.listing import Listing
from skill_operator.gateway.pipeline import Pipeline
from skill_operator.gateway.search import Finder

Handler = Callable[[Request, Call], Awaitable[Response]]
Endpoint = Callable[[Request], Awaitable[Response]]


def new_call(request: Request, action: str, key: Key | None = None) -> Call:
    address = request.client.host if request.client else ""
    return Call(dict(request.headers.items()), key, action, address=address)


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
    def __init__(self, pipeline: Pipeline, finder: Finder | None = None) -> None:
        self.pipeline, self.finder = pipeline, finder or Finder()
        self._routes, self.bodies = pipeline.routes, Bodies()
        self._routes.listeners.append(self._route_changed)

    def _route_changed(self, key: Key) -> None:
        if not self._routes.get(key):
            self.finder.forget(key)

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
        paths: dict[str, dict[str, Endpoint]] = {
            "/openapi.json": {"GET": self.endpoint("list", self._openapi)}
        }
        for method, path, action, handler in table:
            for prefix in ("/v1/", "/v1/namespaces/{namespace}/"):
                paths.setdefault(prefix + path, {})[method] = self.endpoint(action, handler)
        return [_route(path, endpoints) for path, endpoints in paths.items()]

    def endpoint(self, action: str, handler: Handler) -> Endpoint:
        async def respond(request: Request) -> Response:
            name, namespace = map(request.path_params.get, ("name", "namespace"))
            key = functions.resolve(self._routes, name, namespace) if name else None
            call = new_call(request, action, key)
            responding = self._respond(request, call, handler)
            streamed = "text/event-stream" in call.headers.get("accept", "")
            if streamed and action in ("call", "follow"):
                responding = as_events(call, responding)
            response = await responding
            response.headers.update(self._reply_headers(call))
            return response

        return respond

    async def _respond(self, request: Request, call: Call, handler: Handler) -> Response:
        try:
            async with self.pipeline.admitted(call):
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

    async def _call(self, request: Request, call: Call) -> Response:
        async with self.bodies.read(request) as call.input:
            if "respond-async" not in call.headers.get("prefer", "").lower():
                return JSONResponse(await self.pipeline.invoke(call))
            run = await self.pipeline.submit(call)
            return self._shown(run, 202, {"Preference-Applied": "respond-async"})

    def _shown(
        self, run: runs.Run, status: int = 200, headers: dict[str, str] | None = None
    ) -> Response:
        return JSONResponse(run.to_json(self._routes.name_for(run.key)), status, headers)

    async def _own_run(self, request: Request, call: Call) -> runs.Run:
        id, namespace = request.path_params["id"], request.path_params.get("namespace")
        run = await runs.read(self.pipeline.runs, self._routes.key_for(id, namespace), call)
        call.run = run.key
        return run

    async def _run(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if call.progress:
            run = await runs.finished(self.pipeline.runs, run.key, call)
        return self._shown(run)

    async def _cancel(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if not run.status.finished:
            await self.pipeline.runs.cancel(run.key)
        return self._shown(await self._own_run(request, call), 202)

    async def _list(self, request: Request, call: Call) -> Response:
        asked = Listing.from_query(request.query_params)
        namespace = request.path_params.get("namespace")
        found = sorted(await self.pipeline.visible(call, namespace), key=lambda route: route.key)
        if asked.format:
            found = [route for route in found if catalog.shown(route, call).runs]
        if asked.request:
            found = await self.finder.find(asked.request, found, asked.limit)
        name_for = self._routes.name_for
        shown = [(route, catalog.shown(route, call)) for route in found]
        if asked.format:
            define = functions.FORMATS[asked.format]
            return JSONResponse({"tools": [define(name_for(r.key), each) for r, each in shown]})
        skills = [catalog.summary(name_for(r.key, namespace), r, each) for r, each in shown]
        return JSONResponse({"skills": skills})

    async def _openapi(self, _: Request, call: Call) -> Response:
        skills = {
            self._routes.name_for(route.key): revision
            for route in sorted(await self.pipeline.visible(call), key=lambda route: route.key)
            if (revision := catalog.shown(route, call)).runs
        }
        return JSONResponse(openapi.document(skills))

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


def _route(path: str, endpoints: dict[str, Endpoint]) -> Route:
    """One route for all methods of a path, so that the Allow header of a 405 names them all."""

    async def respond(request: Request) -> Response:
        return await endpoints["GET" if request.method == "HEAD" else request.method](request)

    return Route(path, respond, methods=list(endpoints))
