"""A leader and a gateway agree on the calls, whichever of them is of the earlier release."""

import json
from types import SimpleNamespace

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.signing import feedback_authorization
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.skills.feedback_streams import FeedbackStreams
from skill_operator.gateway.cluster.internal import internal_application
from skill_operator.rollout.feedback import Feedback

MESSAGES = [
    [{"namespace": "team", "name": "a", "routed": ["a-1"], "calls": calls}]
    for calls in ({}, {"a-1": 2})
]


async def stream(query):
    async def reports():
        for message in MESSAGES:
            yield message

    app = internal_application(SimpleNamespace(reports=reports), RunnerClient(b"key"), "gateway")
    headers = {"Authorization": feedback_authorization(b"key", "gateway")}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=headers) as client:
        return (await client.get(f"http://gateway/feedback?{query}")).text


async def test_an_earlier_leader_is_sent_whole_reports():
    assert list(map(json.loads, (await stream("")).splitlines())) == MESSAGES


@pytest.mark.parametrize("is_earlier", [True, False])
async def test_a_leader_reads_a_gateway_of_either_release(api, monkeypatch, is_earlier):
    async def serve(request):
        text = await stream("" if is_earlier else request.query_string)
        assert text.count("routed") == (2 if is_earlier else 1)
        return web.Response(text=text)

    app, feedback = web.Application(), Feedback(1)
    app.router.add_get("/feedback", serve)
    async with TestServer(app) as gateway:
        monkeypatch.setattr(names, "METRICS_PORT", gateway.port)
        api.put("pods", "system", "gateway", status={"podIP": "127.0.0.1"})
        streams = FeedbackStreams(api.client, "system", RunnerClient(b"key"), feedback, str)
        api.start(streams.informer.run())
        await api.until(lambda: feedback.has_calls(ObjectKey("team", "a")))
