"""Serves the internal port: metrics, liveness, and the controller's feedback stream."""

import json
from collections.abc import AsyncIterator

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from skill_operator.base.signing import feedback_authorization, is_signed
from skill_operator.calls.meter import Meter
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.gateway.cluster.brief_reports import BriefReports


def internal_application(
    meter: Meter, runner_client: RunnerClient, pod: str, *extra: Route
) -> Starlette:
    def is_genuine(offered: bytes) -> bool:
        keys = runner_client.signing_keys
        return is_signed(offered, keys, lambda key: feedback_authorization(key, pod))

    async def lines(offered: bytes, brief: BriefReports | None) -> AsyncIterator[str]:
        async for reports in meter.reports():
            if not is_genuine(offered):  # Its signing key has been retired.
                return
            yield json.dumps(brief.of(reports) if brief else reports) + "\n"

    async def feedback(request: Request) -> Response:
        offered = request.headers.get("authorization", "").encode()
        if not is_genuine(offered):
            return Response(status_code=401)
        brief = BriefReports() if request.query_params.get("version") == "2" else None
        return StreamingResponse(lines(offered, brief), media_type="application/x-ndjson")

    def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/feedback", feedback),
        Route("/metrics", metrics),
        Route("/livez", Response("ok")),
        *extra,
    ]
    return Starlette(routes=routes)
