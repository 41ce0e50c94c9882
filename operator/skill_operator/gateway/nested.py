"""Serves the routes by which a call reaches other skills and models, through its runner.

They are on the port that only skill pods use. A request holds the ticket of its parent, and one
whose connection ends is cancelled, which is how a parent's end reaches its children.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Send

from skill_operator.api.models import ModelAccess
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call, NestedRequest
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.tickets.parent import Parent
from skill_operator.gateway.bodies import read_body, send_response
from skill_operator.gateway.http.responses import (
    DeferredResponse,
    add_answer_headers,
    error_response,
    json_response,
)
from skill_operator.gateway.models import ModelRelay
from skill_operator.gateway.requests import hung_up
from skill_operator.models.user import ModelUser


class NestedFront:
    def __init__(
        self,
        pipeline: Pipeline,
        runner_client: RunnerClient,
        models: ModelRelay,
        access_of: Callable[[ObjectKey], ModelAccess],
    ) -> None:
        self._pipeline, self._runner_client = pipeline, runner_client
        self._models, self._access_of = models, access_of

    def routes(self) -> list[Route]:
        return [
            Route("/skills/{name:path}", self._skill, methods=["POST"]),
            Route("/openai/v1/{path:path}", self._model, methods=["GET", "POST"]),
        ]

    def _parent(self, request: Request) -> Parent | None:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        return Parent.verified(token, self._runner_client.signing_keys)

    async def _model(self, request: Request) -> Response:
        parent = self._parent(request)
        if not parent or not parent.models:
            message = "a call may use a model only if its skill has model_requirements"
            return error_response(Failure(ErrorKind.FORBIDDEN, message, hint="Add that setting."))
        request_id, access = parent.headers.get("X-Request-Id"), self._access_of(parent.skill)
        user = ModelUser(
            parent.skill,
            parent.revision,
            parent.caller,
            request_id,
            parent.models,
            access,
            parent.headers,
        )
        return await self._models.respond(request, request.path_params["path"], user)

    async def _skill(self, request: Request) -> Response:
        if not (parent := self._parent(request)):
            message = "the call's ticket is not valid"
            return error_response(Failure(ErrorKind.UNAUTHENTICATED, message, hint="Call again."))
        nested = NestedRequest(parent, request.path_params["name"], parent.deadline(time.time()))

        async def serve(send: Send) -> None:
            with contextlib.closing(self._pipeline.admit_nested(nested)) as call:
                try:
                    with self._pipeline.auditor.outcome(call.record):
                        response = json_response(await self._invoke(request, call))
                except Failure as failure:
                    response = error_response(failure)
                add_answer_headers(response, call.record)
                await send_response(request, response, send)

        return DeferredResponse(serve)

    async def _invoke(self, request: Request, call: Call) -> bytes:
        call.request.input = await read_body(request, call.memory.input)
        executing = asyncio.create_task(self._pipeline.execute_nested(call))
        listening = asyncio.create_task(hung_up(request.receive))
        try:
            await asyncio.wait([executing, listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            if executing.cancel():
                await asyncio.wait([executing])
        if executing.cancelled():
            raise Failure(ErrorKind.CANCELLED, "its parent has ended")
        reply = executing.result()
        if reply.failure:
            raise reply.failure
        return reply.text
