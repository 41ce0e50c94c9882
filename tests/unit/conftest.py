"""A small HTTP server that lists and watches as an API server does, and can be made to refuse."""

import asyncio
import contextlib
import json
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from skill_operator.api import names
from skill_operator.kube import informer, kinds, watch_state
from skill_operator.kube.client import KubeClient

PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/([^/]+)/)?([^/]+)(?:/([^/]+))?")


def resources(*served):
    common = {"singularName": "", "verbs": ["list", "watch", "patch"]}
    described = [{"name": k.plural, "kind": k.name, "namespaced": k.namespaced} for k in served]
    return {"resources": [common | each for each in described]}


OUR_VERSION = {"version": names.VERSION}
DISCOVERY = {
    "/api": {"versions": ["v1"]},
    "/api/v1": resources(kinds.Kind("v1", "Namespace", "namespaces", namespaced=False)),
    "/apis": {
        "groups": [
            {"name": names.GROUP, "preferredVersion": OUR_VERSION, "versions": [OUR_VERSION]}
        ]
    },
    f"/apis/{names.API_VERSION}": resources(kinds.SKILL, kinds.RUN, kinds.POLICY),
}


class Api:
    def __init__(self):
        self.objects, self.events, self.tasks = {}, [], []
        self.refusals = {}
        """The HTTP status with which to answer, by namespace or by plural."""
        self.oldest_version = 0
        """A watch from an earlier version is told to list again."""
        self.requests = []

    def put(self, plural, namespace, name, metadata=None, **parts):
        identity = {"namespace": namespace, "name": name, "uid": f"uid-{name}", "generation": 1}
        identity["creationTimestamp"] = "2027-01-01T00:00:00Z"
        identity["resourceVersion"] = str(len(self.events) + 1)
        body = {"metadata": identity | (metadata or {}), **parts}
        self.objects[plural, namespace, name] = body
        self.events.append((plural, body))
        return body

    def delete_unseen(self, plural, namespace, name):
        """Deletes an object, and forgets all events so far, as etcd's compaction does."""
        self.events.append((None, self.objects.pop((plural, namespace, name))))
        self.oldest_version = len(self.events)

    def start(self, coroutine):
        self.tasks.append(asyncio.create_task(coroutine))

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                for task in self.tasks:
                    assert not task.done(), task.result()
                await asyncio.sleep(0.01)

    async def handle(self, request):
        self.requests.append((request.method, request.rel_url))
        if request.path in DISCOVERY:
            return web.json_response(DISCOVERY[request.path])
        namespace, plural, name = PATH.match(request.path).groups()
        if status := self.refusals.get(namespace) or self.refusals.get(plural):
            return web.json_response({"message": "refused"}, status=status)
        if name:
            body = self.objects.get((plural, namespace, name))
            return web.json_response(body or {"message": "gone"}, status=200 if body else 404)

        def wanted(pairs):
            ours = (body for kind, body in pairs if kind == plural)
            return [body for body in ours if namespace in (None, body["metadata"]["namespace"])]

        if "watch" in request.query:
            await asyncio.sleep(0.02)
            since = int(request.query["resourceVersion"])
            if since < self.oldest_version:
                too_old = {"type": "ERROR", "object": {"code": 410, "message": "too old"}}
                return web.Response(text=json.dumps(too_old) + "\n")
            changed = wanted(self.events[since:])
            lines = (json.dumps({"type": "MODIFIED", "object": body}) + "\n" for body in changed)
            return web.Response(text="".join(lines))
        items = wanted((key[0], body) for key, body in self.objects.items())
        start = int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        metadata = {"resourceVersion": str(len(self.events))}
        if end < len(items):
            metadata["continue"] = str(end)
        return web.json_response({"metadata": metadata, "items": items[start:end]})


@pytest.fixture
async def api(monkeypatch):
    monkeypatch.setattr(informer, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(watch_state, "_FORBIDDEN_AT_START_SECONDS", 0.05)
    api, app = Api(), web.Application()
    app.router.add_route("*", "/{path:.*}", api.handle)
    async with TestServer(app) as server:
        configuration = Configuration(host=str(server.make_url("")).rstrip("/"))
        configuration.proxy = None
        async with contextlib.aclosing(KubeClient(configuration)) as api.client:
            yield api
            for task in api.tasks:
                task.cancel()
            await asyncio.gather(*api.tasks, return_exceptions=True)
