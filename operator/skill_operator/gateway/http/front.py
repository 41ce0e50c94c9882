"""The HTTP front: lists the API's routes, and admits each request before its handler runs."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette import routing
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Action, Call, CallRecord
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.catalog.catalog import Catalog
from skill_operator.gateway.bodies import send_response
from skill_operator.gateway.events import as_events
from skill_operator.gateway.http.call_handlers import CallHandlers
from skill_operator.gateway.http.catalog_handlers import CatalogHandlers
from skill_operator.gateway.http.failure_handlers import FailureHandlers, FailureSource
from skill_operator.gateway.http.responses import add_answer_headers, error_response
from skill_operator.gateway.http.workspace_handlers import WorkspaceHandlers
from skill_operator.gateway.requests import call_request, noticing_hang_up

Handler = Callable[[Request, Call], Awaitable[Response]]
SkillHandler = Callable[[Request, Call, Route], Awaitable[Response]]

_CHANGING_ACTIONS = (Action.CALL, Action.CANCEL, Action.CONTROL, Action.WRITE_WORKSPACE)
_STREAMED_ACTIONS = (Action.CALL, Action.FOLLOW)


class HttpFront:
    def __init__(
        self, pipeline: Pipeline, catalog: Catalog, failures: FailureSource | None = None
    ) -> None:
        self.pipeline, self.catalog, self._failures = pipeline, catalog, failures

    def routes(self) -> list[routing.Route]:
        calls, catalog = CallHandlers(self.pipeline), CatalogHandlers(self.pipeline, self.catalog)
        workspaces = WorkspaceHandlers(self.pipeline)
        api = {
            "skills": {"GET": self.endpoint(Action.LIST, catalog.list_skills)},
            "skills/{name}": {
                "POST": self.skill_endpoint(Action.CALL, calls.call),
                "GET": self.skill_endpoint(Action.READ, catalog.describe),
            },
            "skills/{name}/health": {"GET": self.skill_endpoint(Action.READ, catalog.health)},
            "skills/{name}/revisions": {"GET": self.skill_endpoint(Action.READ, catalog.revisions)},
            "skills/{name}/trust": {"GET": self.skill_endpoint(Action.READ, catalog.trust)},
            "skills/{name}/files/{path:path}": {
                "GET": self.skill_endpoint(Action.READ, catalog.file)
            },
            "runs/{id}": {
                "GET": self.endpoint(Action.FOLLOW, calls.show_run),
                "DELETE": self.endpoint(Action.CANCEL, calls.cancel_run),
            },
            "workspaces": {"POST": self.endpoint(Action.WRITE_WORKSPACE, workspaces.create)},
            "workspaces/{id}": {
                "GET": self.endpoint(Action.READ_WORKSPACE, workspaces.show),
                "PATCH": self.endpoint(Action.WRITE_WORKSPACE, workspaces.put_files),
                "DELETE": self.endpoint(Action.WRITE_WORKSPACE, workspaces.destroy),
            },
            "workspaces/{id}/contents": {
                "POST": self.endpoint(Action.READ_WORKSPACE, workspaces.get_contents)
            },
            "workspaces/{id}/files/{path:any_path}": {
                "PUT": self.endpoint(Action.WRITE_WORKSPACE, workspaces.put_file),
                "GET": self.endpoint(Action.READ_WORKSPACE, workspaces.get_file),
                "DELETE": self.endpoint(Action.WRITE_WORKSPACE, workspaces.delete_file),
            },
        }
        if self._failures:
            failures = FailureHandlers(self.pipeline, self._failures)
            api["skills/{name}/failures"] = {"GET": self.endpoint(Action.READ, failures.show)}
        routes = [
            routing.Route(prefix + path, endpoint, methods=[method])
            for path, endpoints in api.items()
            for method, endpoint in endpoints.items()
            for prefix in ("/v1/", "/v1/namespaces/{namespace}/")
        ]
        openapi = self.endpoint(Action.LIST, catalog.openapi)
        return [*routes, routing.Route("/openapi.json", openapi, methods=["GET"])]

    def endpoint(self, action: Action, handler: Handler) -> ASGIApp:
        """Returns an endpoint that admits each request, and passes it to the handler.

        Its route must name its methods.
        """
        return _Endpoint(self.pipeline, self.catalog, action, handler, names_a_skill=False)

    def skill_endpoint(self, action: Action, handler: SkillHandler) -> ASGIApp:
        """Returns an endpoint that also authorises the caller for the path's `{name}`."""
        return _Endpoint(self.pipeline, self.catalog, action, handler, names_a_skill=True)


@dataclass(slots=True)
class _Endpoint:
    pipeline: Pipeline
    catalog: Catalog
    action: Action
    handler: Callable[..., Awaitable[Response]]
    names_a_skill: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Admits a request, makes its response and sends it. The call stays open until then."""
        request, skill, as_named = Request(scope, receive), None, None
        if self.names_a_skill:
            name, namespace = scope["path_params"]["name"], scope["path_params"].get("namespace")
            skill = self.catalog.function_names.resolve(name, namespace)
            if "_" in name:  # It may have been shortened.
                as_named = self.pipeline.routes.key_for(name, namespace)
        incoming = call_request(request)
        try:
            call = await self.pipeline.admit(incoming, self.action, skill)
        except Failure as failure:
            refusal = error_response(failure)
            self._add_headers(refusal, CallRecord(incoming.id))
            await send_response(request, refusal, send)
            return
        try:
            responding = self._respond(request, call, skill, as_named)
            accepts_events = "text/event-stream" in incoming.headers.get("accept", "")
            if accepts_events and self.action in _STREAMED_ACTIONS and scope["method"] != "HEAD":
                responding = as_events(call, responding)
            response = await responding
            self._add_headers(response, call.record)
            await send_response(request, response, send)
        finally:
            call.close()

    async def _respond(
        self, request: Request, call: Call, skill: ObjectKey | None, as_named: ObjectKey | None
    ) -> Response:
        """Runs the handler, audits the outcome, and claims memory for the response."""
        try:
            with self.pipeline.auditor.outcome(call.record):
                route = (await self.pipeline.authorise(call, skill, as_named),) if skill else ()
                if request.scope["method"] in ("POST", "PUT", "PATCH"):
                    # Such a handler must read the body before anything listens for a hang-up.
                    response = await self.handler(request, call, *route)
                else:
                    with noticing_hang_up(request, call):
                        response = await self.handler(request, call, *route)
                # Only a request that changed nothing may still be refused.
                changed = call.record.action in _CHANGING_ACTIONS
                if not call.memory.reply.resize(len(response.body), force=changed):
                    del response  # The failure's traceback would keep it in memory.
                    raise no_room()
                return response
        except Failure as failure:
            return error_response(failure)

    def _add_headers(self, response: Response, record: CallRecord) -> None:
        """Adds the headers that name a request, and its run, workspace and revision."""
        response.raw_headers += (
            (b"x-request-id", (record.request_id or "").encode()),
            (b"x-content-type-options", b"nosniff"),
        )
        if record.run:
            response.headers["Location"] = f"/v1/runs/{self.pipeline.routes.name_for(record.run)}"
        if record.workspace:
            response.headers["X-Skill-Workspace"] = record.workspace
        add_answer_headers(response, record)
