"""Builds the responses of the HTTP API."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract import exact_json


def json_response(
    text: bytes, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(text, status, headers, "application/json")


def error_response(failure: Failure) -> Response:
    headers = {"Retry-After": str(failure.retry_after)} if failure.retryable else {}
    if failure.kind == ErrorKind.UNAUTHENTICATED:
        headers["WWW-Authenticate"] = "Bearer"
    return json_response(exact_json.dumps(failure.to_json()), failure.status, headers)


async def no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = ErrorKind.METHOD_NOT_ALLOWED if error.status_code == 405 else ErrorKind.NOT_FOUND
    response = error_response(Failure(kind, f"there is no {request.method} route at this path"))
    response.headers.update(error.headers or {})
    return response
