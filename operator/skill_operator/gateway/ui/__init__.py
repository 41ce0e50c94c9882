"""The page for people: static files that use the HTTP API as any other caller does."""

from starlette.routing import Route

from skill_operator.calls.context import Action
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.ui.page import page_routes
from skill_operator.gateway.ui.revisions import list_revisions


def ui_routes(front: HttpFront) -> list[Route]:
    revisions = front.skill_endpoint(Action.READ, list_revisions)
    return [
        *page_routes(),
        Route("/v1/skills/{name}/revisions", revisions),
        Route("/v1/namespaces/{namespace}/skills/{name}/revisions", revisions),
    ]
