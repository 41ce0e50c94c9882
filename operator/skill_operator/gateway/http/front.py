"""The HTTP front."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from skill_operator.base.errors import Failure
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.executors import runs
from skill_operator.calls.pipeline import Pipeline
from skill_operator.catalog.catalog import Catalog
from skill_operator.catalog.search.ranking import SkillSearch
from skill_operator.contract import exact_json
from skill_operator.gateway.bodies import paced, read_json
from skill_operator.gateway.events import as_events
from skill_operator.gateway.http.catalog_handlers import CatalogHandlers
from skill_operator.gateway.http.responses import error_response, json_response, run_response

Handler = Callable[[Request, Call], Awaitable[Response]]
Endpoint = Callable[[Request], Awaitable[Response]]

_LISTEN_AFTER_SECONDS = 0.02
_CHANGES = ("call", "cancel", "control")


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


class HttpFront:
    def __init__(self, pipeline: Pipeline, search: SkillSearch | None = None) -> None:
        self.pipeline, self._routes = pipeline, pipeline.routes
        self.catalog = Catalog(pipeline.routes, search)

    def routes(self) -> list[Route]:
        catalog = CatalogHandlers(self.pipeline, self.catalog)
        table: list[tuple[str, str, str, Handler]] = [
            ("POST", "skills/{name}", "call", self._call),
            ("GET", "skills", "list", catalog.list_skills),
            ("GET", "skills/{name}", "read", catalog.describe),
            ("GET", "skills/{name}/health", "read", catalog.health),
            ("GET", "skills/{name}/files/{path:path}", "read", catalog.file),
            ("GET", "runs/{id}", "follow", self._run),
            ("DELETE", "runs/{id}", "cancel", self._cancel),
        ]
        paths: dict[str, dict[str, Endpoint]] = {
            "/openapi.json": {"GET": self.endpoint("list", catalog.openapi)}
        }
        for method, path, action, handler in table:
            for prefix in ("/v1/", "/v1/namespaces/{namespace}/"):
                paths.setdefault(prefix + path, {})[method] = self.endpoint(action, handler)
        return [_route(path, endpoints) for path, endpoints in paths.items()]

    def endpoint(self, action: str, handler: Handler) -> Endpoint:
        async def respond(request: Request) -> Response:
            return _Exchange(partial(self._exchange, request, action, handler))

        return respond

    async def _exchange(self, request: Request, action: str, handler: Handler, send: Send) -> None:
        name, namespace = map(request.path_params.get, ("name", "namespace"))
        key = self.catalog.function_names.resolve(name, namespace) if name else None
        call = Call(dict(request.headers.items()), key, action, address=address_of(request))
        with contextlib.closing(call):
            responding = self._respond(request, call, handler)
            streamed = "text/event-stream" in call.headers.get("accept", "")
            if streamed and action in ("call", "follow"):
                responding = as_events(call, responding)
            response = await responding
            response.headers.update(self._reply_headers(call))
            if isinstance(response, StreamingResponse):
                # Its own `__call__` would listen for a hang-up, and swallow an unread body.
                await response.stream_response(paced(send))
            else:
                await response(request.scope, request.receive, paced(send))

    async def _respond(self, request: Request, call: Call, handler: Handler) -> Response:
        try:
            async with self.pipeline.admitted(call):
                if call.action == "call":
                    call.input = exact_json.Text(await read_json(request, call.request))
                with _noticing_hang_up(request, call):
                    response = await handler(request, call)
                # Only a request that changed nothing may still be refused.
                if not call.reply.resize(len(response.body), force=call.action in _CHANGES):
                    del response
                    raise no_room()
                return response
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
        if "respond-async" not in call.headers.get("prefer", "").lower():
            return json_response(await self.pipeline.invoke(call))
        run = await self.pipeline.submit(call)
        return self._shown(run, 202, {"Preference-Applied": "respond-async"})

    def _shown(
        self, run: runs.Run, status: int = 200, headers: dict[str, str] | None = None
    ) -> Response:
        return run_response(self._routes.name_for(run.key), run, status, headers)

    async def _own_run(self, request: Request, call: Call) -> runs.Run:
        id, namespace = request.path_params["id"], request.path_params.get("namespace")
        await self.pipeline.reserve_result(call)
        run = await runs.read(self.pipeline.runs, self._routes.key_for(id, namespace), call)
        call.run = run.key
        return run

    async def _run(self, request: Request, call: Call) -> Response:
        if not call.progress:
            return self._shown(await self._own_run(request, call))
        key = (await self._own_run(request, call)).key
        call.reply.resize(0)
        async with call.while_wanted():
            return self._shown(await self.pipeline.finished(call, key))

    async def _cancel(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if not run.status.finished:
            await self.pipeline.runs.cancel(run.key)
        return self._shown(await self._own_run(request, call), 202)


class _Exchange(Response):
    """Makes its reply when it is asked to send it, so that one block spans both steps."""

    def __init__(self, exchange: Callable[[Send], Awaitable[None]]) -> None:
        self._exchange = exchange

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._exchange(send)


@contextlib.contextmanager
def _noticing_hang_up(request: Request, call: Call) -> Iterator[None]:
    async def listen() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        call.hang_up()

    def begin() -> None:
        if call.action != "control":  # its handler reads the body itself
            pending.append(asyncio.create_task(listen()))

    # Most calls are over sooner, and are spared the task.
    pending: list[asyncio.TimerHandle | asyncio.Task[None]] = [
        asyncio.get_running_loop().call_later(_LISTEN_AFTER_SECONDS, begin)
    ]
    try:
        yield
    finally:
        for each in pending:
            each.cancel()


def _route(path: str, endpoints: dict[str, Endpoint]) -> Route:
    """One route for all methods of a path, so that the Allow header of a 405 names them all."""

    async def respond(request: Request) -> Response:
        return await endpoints["GET" if request.method == "HEAD" else request.method](request)

    return Route(path, respond, methods=list(endpoints))
