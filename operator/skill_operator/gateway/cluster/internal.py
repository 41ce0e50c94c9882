"""The port that callers never see: metrics, liveness, and the controller's feedback stream."""

import hmac
import json
from collections.abc import AsyncIterator

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from skill_operator.gateway.link import sign
from skill_operator.gateway.meter import Meter


def feedback_authorization(key: bytes, pod: str) -> str:
    return f"Bearer {sign(key, f'feedback/{pod}')}"


def internal_application(meter: Meter, authorization: str) -> Starlette:
    async def lines() -> AsyncIterator[str]:
        async for reports in meter.reports():
            yield json.dumps(reports) + "\n"

    async def feedback(request: Request) -> Response:
        offered = request.headers.get("authorization", "")
        if not hmac.compare_digest(offered.encode(), authorization.encode()):
            return Response(status_code=401)
        return StreamingResponse(lines(), media_type="application/x-ndjson")

    def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    routes = [Route("/feedback", feedback), Route("/metrics", metrics)]
    return Starlette(routes=[*routes, Route("/livez", Response("ok"))])
