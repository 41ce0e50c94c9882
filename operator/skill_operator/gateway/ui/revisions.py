"""Lists a skill's kept revisions, and what became of each."""

from starlette.requests import Request
from starlette.responses import Response

from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route
from skill_operator.catalog import descriptions
from skill_operator.gateway.http.responses import model_response


async def list_revisions(_: Request, call: Call, route: Route) -> Response:
    return model_response(descriptions.revisions(route))
