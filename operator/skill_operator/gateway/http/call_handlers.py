"""Answers the HTTP requests that call a skill, and that show or cancel a run."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.calls.run_stores.interface import Run
from skill_operator.catalog.summaries import summary_of
from skill_operator.gateway.bodies import read_body
from skill_operator.gateway.http.responses import json_response, run_response
from skill_operator.gateway.requests import noticing_hang_up


class CallHandlers:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def call(self, request: Request, call: Call, route: Route) -> Response:
        call.request.input = await read_body(request, call.memory.input)
        with noticing_hang_up(request, call):
            if "respond-async" not in call.request.headers.get("prefer", "").lower():
                return _output_response(call, route, await self._pipeline.invoke(call, route))
            call.request.background = True
            run = await self._pipeline.submit(call, route)
            return self._run_response(run, 202, {"Preference-Applied": "respond-async"})

    async def show_run(self, request: Request, call: Call) -> Response:
        """Answers with the run as it is now or, for a stream of events, once it has finished."""
        if not call.request.progress:
            return self._run_response(await self._own_run(request, call))
        key = (await self._own_run(request, call)).key
        call.memory.reply.resize(0)
        async with call.until_hang_up():
            return self._run_response(await self._pipeline.runs.finished(call, key))

    async def cancel_run(self, request: Request, call: Call) -> Response:
        run = await self._own_run(request, call)
        if not run.status.finished:
            await self._pipeline.runs.cancel(run.key)
        return self._run_response(await self._own_run(request, call), 202)

    async def _own_run(self, request: Request, call: Call) -> Run:
        id, namespace = request.path_params["id"], request.path_params.get("namespace")
        return await self._pipeline.runs.read(call, self._pipeline.routes.key_for(id, namespace))

    def _run_response(
        self, run: Run, status: int = 200, headers: dict[str, str] | None = None
    ) -> Response:
        return run_response(self._pipeline.routes.name_for(run.key), run, status, headers)


def _output_response(call: Call, route: Route, output: bytes) -> Response:
    """Gives the skill's summary to a caller that accepts nothing but plain text."""
    if call.request.headers.get("accept") == "text/plain" and not call.record.crashed:
        ran = (t.revision for t in route.targets if t.revision.name == call.record.revision)
        if (revision := next(ran, None)) and (summary := summary_of(revision, output)):
            return PlainTextResponse(summary)
    return json_response(output)
