"""Starts the controller. It waits for the Lease, and exits if it loses that or a watch dies."""

import asyncio
import contextlib
import signal
import sys
from functools import partial

import uvloop
from aiohttp import web
from prometheus_client import REGISTRY, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.base.garbage import limit_collection_pauses
from skill_operator.base.logs import log_as_json
from skill_operator.base.workqueue import Handler, WorkQueue
from skill_operator.calls.audit import audit_connection
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.calls.tracing.export import exporting_spans
from skill_operator.controller.cache import Cache
from skill_operator.controller.consul import register_in_consul
from skill_operator.controller.key_rotation import KeyRotation
from skill_operator.controller.metrics import LEADER, CacheCollector, measured
from skill_operator.controller.policies import keep_chart_policies, write_chart_policies
from skill_operator.controller.runs.reconciler import RunReconciler
from skill_operator.controller.skills.feedback_streams import FeedbackStreams
from skill_operator.controller.skills.reconciler import SkillReconciler
from skill_operator.controller.skills.unserved import UnservedReporter
from skill_operator.controller.watches import Watches
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.keyring import Keyring, poll, try_once
from skill_operator.kube.lease import Lease

WORKERS = 8
_SKILL_WORKERS = 4
"""For each urgency. A call that wakes a skill shares the CPU with the reconciles under way."""


async def lead(client: KubeClient, platform: Platform, keyring: Keyring) -> None:
    """Runs the watches and, once the cache is full, the reconcilers."""
    LEADER.set(1)
    cache, runner_client = Cache(), RunnerClient()
    rotation = KeyRotation(client, keyring, cache)
    await keyring.wait_for_key(rotation.ensure)
    runner_client.signing_keys = keyring.signing_keys
    runner_client.on_connection = audit_connection
    runner_client.find_gateway = partial(find_gateways, platform.namespace)
    skills = SkillReconciler(client, cache, platform, runner_client)
    runs = RunReconciler(client, cache, platform, runner_client, skills)
    pools = skills.workloads.warm_pools
    watches = Watches(client, cache, platform.namespaces)
    streams = FeedbackStreams(
        client, platform.namespace, runner_client, skills.feedback, skills.reports.add
    )

    async def reconcile(
        kind: str, queue: WorkQueue, handler: Handler, workers: int = WORKERS
    ) -> None:
        await queue.run(
            watches.skipping_forbidden_namespaces(measured(kind, queue, handler)), workers
        )

    async def work() -> None:
        await watches.synced()
        await streams.informer.synced.wait()
        try:
            await write_chart_policies(client, cache.policies, platform)
        except ApiError as error:
            # A policy that the API server refuses must not keep every skill waiting.
            if not error.refused:
                raise
        REGISTRY.register(CacheCollector(cache))
        await asyncio.gather(
            keep_chart_policies(client, cache.policies, platform),
            reconcile("Skill", skills.queue, skills.reconcile, _SKILL_WORKERS),
            reconcile("Report", skills.reports, skills.review),
            reconcile("WarmPool", pools.queue, pools.reconcile),
            reconcile("SkillRun", runs.queue, runs.reconcile),
            register_in_consul(client, cache.skills, platform.consul),
            poll(lambda: rotation.step(skills.queue_all)),
            UnservedReporter(client, platform.namespaces, watches.is_lost).run(),
        )

    tasks = [asyncio.create_task(part) for part in (watches.run(), streams.informer.run(), work())]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        # If the Secret has just been deleted, the next leader must still learn the earlier key.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(try_once(rotation.ensure), 2)
        await runner_client.aclose()
        await skills.registry.aclose()


async def find_gateways(namespace: str) -> str:
    """Resolves the gateways' Service for a runner, since a skill's pod may have no DNS."""
    host = f"{names.PACKAGES_SERVICE}.{namespace}.svc"
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None)
    except OSError as error:
        raise NotStarted(absent=False) from error
    return f"{found[0][4][0]}:{names.PACKAGES_PORT}"


async def serve_probes() -> None:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def metrics(request: web.Request) -> web.Response:
        # With a series for each skill, this would hold the event loop.
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        text = await asyncio.to_thread(encode, REGISTRY)
        response = web.Response(body=text, headers={"Content-Type": content_type})
        response.enable_compression()
        return response

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=names.METRICS_PORT).start()


async def main() -> None:
    platform, client = Platform.from_environment(), KubeClient.in_cluster()
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    await serve_probes()
    # A standby reads the keys too, in case the leader and the Secret are lost together.
    keyring = Keyring(client, platform.namespace)
    standing_by = asyncio.create_task(poll(keyring.refresh))
    lease = Lease(client, platform.namespace, names.LEASE, platform.pod, platform.lease_seconds)
    with contextlib.suppress(asyncio.CancelledError):
        async with lease.held():
            standing_by.cancel()
            await lead(client, platform, keyring)
    standing_by.cancel()
    await client.aclose()


if __name__ == "__main__":
    log_as_json()
    disable_created_metrics()
    limit_collection_pauses()
    sys.setswitchinterval(0.001)  # The event loop waits this long for a thread that parses files.
    with exporting_spans("skill-controller"):
        uvloop.run(main())
