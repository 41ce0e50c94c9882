"""Builds the responses of the HTTP API."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import CallRecord
from skill_operator.calls.run_stores.interface import Run
from skill_operator.catalog.replies import ReplyModel, RunDetails
from skill_operator.contract import exact_json


class DeferredResponse(Response):
    """Makes its response only when it is asked to send it, so that one block spans both steps."""

    def __init__(self, serve: Callable[[Send], Awaitable[None]]) -> None:
        self._serve = serve

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._serve(send)


def add_answer_headers(response: Response, record: CallRecord) -> None:
    """Adds the headers that say what answered a call: a revision, its cache or its fallback."""
    if record.revision and record.track:
        response.raw_headers += _revision_headers(record.revision, record.version, record.track)
    if record.cache:
        response.headers["X-Skill-Cache"] = record.cache
    if record.age is not None:
        response.headers["Age"] = str(record.age)
    if record.fallback:
        response.headers["X-Skill-Fallback"] = record.fallback


@lru_cache(maxsize=4096)
def _revision_headers(name: str, version: str | None, track: str) -> list[tuple[bytes, bytes]]:
    return [
        (b"x-skill-revision", name.encode()),
        (b"x-skill-version", quote(version or "", safe="+").encode()),
        (b"x-skill-track", track.encode()),
    ]


def json_response(
    text: bytes, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(text, status, headers, "application/json")


def model_response(
    body: ReplyModel, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return json_response(body.model_dump_json().encode(), status, headers)


def run_response(
    id: str, run: Run, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """Describes a run to its caller. The result is written as it was stored, without parsing."""
    body = RunDetails(
        id=id,
        skill=run.skill,
        phase=run.status.phase,
        message=run.status.message,
        revision=run.status.revision,
        version=run.status.version,
        track=run.status.track,
        progress=run.status.progress,
        error=run.status.error,
        workspace=run.status.workspace,
        artifacts=run.status.artifacts or [],
        output=exact_json.Text(run.result),
    )
    fields = body.model_dump(exclude={"output"}) | {"output": body.output}
    if run.status.progress:
        fields["progress"]["data"] = run.status.progress.exact_data
    return json_response(exact_json.dumps(fields), status, headers)


def error_response(failure: Failure, body: object = None) -> Response:
    """Answers with the failure's status and headers, and with its JSON unless given a body."""
    headers = {"Retry-After": str(failure.retry_after)} if failure.retryable else {}
    if failure.kind == ErrorKind.UNAUTHENTICATED:
        headers["WWW-Authenticate"] = "Bearer"
    return json_response(exact_json.dumps(body or failure.to_json()), failure.status, headers)


async def no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = ErrorKind.METHOD_NOT_ALLOWED if error.status_code == 405 else ErrorKind.NOT_FOUND
    response = error_response(Failure(kind, f"there is no {request.method} route at this path"))
    response.headers.update(error.headers or {})
    return response
