"""Lists a skill's kept revisions, and what became of each."""

from starlette.requests import Request
from starlette.responses import Response

from skill_operator.calls.context import Call
from skill_operator.catalog import descriptions
from skill_operator.gateway.http.responses import model_response


async def list_revisions(_: Request, call: Call) -> Response:
    assert call.route
    return model_response(descriptions.revisions(call.route))
