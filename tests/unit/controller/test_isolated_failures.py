"""One namespace, object or error keeps neither a gateway nor the controller from the rest."""

import asyncio
import tempfile

from aiohttp import web
from aiohttp.test_utils import TestServer

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.skills.feedback_streams import FeedbackStreams
from skill_operator.controller.workloads.locks import LockResolver
from skill_operator.controller.workloads.upgrades import UpgradeLimiter
from skill_operator.gateway.cluster.feed import Feed
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.kinds import REVISION
from skill_operator.kube.store import Store
from skill_operator.rollout.feedback import Feedback
from tests.harness.world import revision

PLATFORM = Platform(namespace="system", pod="p", image="i", namespaces=["team", "deleted"])


def put_skill(api, name, contract=None, settings=None):
    stored = revision().contract.model_dump_json(by_alias=True, exclude_none=True)
    spec = {"skill": name, "contract": contract or stored, "settings": settings or {}, "bundle": ""}
    api.put("skillrevisions", "team", name, spec=spec)
    share = {"revision": name, "uid": f"uid-{name}", "track": "stable", "percent": 100}
    api.put("skills", "team", name, status={"observedGeneration": 1, "traffic": [share]})


def served(feed):
    return {route.key[1] for route in feed.routes if route.targets and route.enabled}


async def test_a_gateway_starts_beside_bad_objects_and_a_deleted_namespace(api):
    api.refusals["deleted"] = 403
    stored = revision().contract.model_dump_json(by_alias=True, exclude_none=True)
    put_skill(api, "good")
    put_skill(api, "newer-contract", contract=stored.replace("{", '{"unknown": 1, ', 1))
    put_skill(api, "newer-settings", settings={"unknown": 1})
    put_skill(api, "damaged", contract="{")
    api.put("skills", "team", "odd-status", status={"traffic": "all"})
    api.put("pods", "team", "odd", status={"containerStatuses": [{}]})
    api.put("skillruns", "team", "odd")
    feed = Feed(api.client, PLATFORM)
    api.start(feed.run())

    await asyncio.wait_for(feed.synced(), 20)
    assert (served(feed), feed.stale_seconds()) == ({"good", "newer-contract"}, 0)

    disabled = {"annotations": {names.DISABLED_ANNOTATION: "true"}}
    api.put("skills", "team", "good", disabled, status={"traffic": "all"})
    await api.until(lambda: served(feed) == {"newer-contract"})


async def test_a_gateway_is_not_ready_while_a_revision_fails_to_arrive(api):
    put_skill(api, "good")
    api.refusals["skillrevisions"] = 503
    feed = Feed(api.client, PLATFORM)
    api.start(feed.run())
    asyncio.get_running_loop().call_later(0.4, api.refusals.clear)
    await asyncio.wait_for(feed.synced(), 20)
    assert served(feed) == {"good"}


def test_a_deployment_that_a_quota_blocks_gives_up_its_turn_to_roll(api):
    deployments = Cache().deployments

    def put(name, template, **status):
        labels = {"labels": {names.TEMPLATE_LABEL: template}}
        spec = {"replicas": 1, "template": {"metadata": {}}}
        return api.put("deployments", "team", name, labels, spec=spec, status=status)

    def roll(name):
        deployments.put(put(name, "old"))
        return upgrades.allow(deployments.get("team", name), put(name, "new"))

    upgrades = UpgradeLimiter(deployments)
    assert [roll(name) for name in "abcd"] == [True, True, True, False]
    deployments.put(put("a", "new", conditions=[{"type": "ReplicaFailure", "message": "quota"}]))
    assert roll("d")


async def test_an_os_error_while_locking_is_reported_and_not_repeated_at_once(api, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/nonexistent")
    wanting, changes = revision(dependencies={"python": ["six"]}), []
    locks = LockResolver(
        api.client,
        Store(REVISION, CachedObject),
        Platform(namespace="system", pod="controller", image="own"),
        changes.append,
    )
    locks.start(wanting)
    await api.until(lambda: changes)

    failure = locks.failure(wanting)
    assert failure.reason == "InstallFailed" and "No such file" in failure.message
    running = asyncio.all_tasks()
    locks.start(wanting)
    assert asyncio.all_tasks() == running


async def test_a_gateways_reports_are_read_again_after_a_malformed_one(api, monkeypatch):
    report = '{"namespace": "team", "name": "a", "routed": ["a-1"], "calls": {}}'
    lines = ['[{"no": "name"}]', f"[{report}]"]

    async def feedback(_):
        return web.Response(text=(lines.pop(0) if lines else "[]") + "\n")

    app, heard = web.Application(), []
    app.router.add_get("/feedback", feedback)
    async with TestServer(app) as gateway:
        monkeypatch.setattr(names, "METRICS_PORT", gateway.port)
        api.put("pods", "system", "gateway", status={"podIP": "127.0.0.1"})
        gateways = FeedbackStreams(
            api.client, "system", RunnerClient(b"key"), Feedback(1), heard.append
        )
        api.start(gateways.informer.run())
        await api.until(lambda: ("team", "a") in heard)
