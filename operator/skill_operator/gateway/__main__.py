"""Starts the gateway's process on a cluster, and stops it without failing a call."""

import asyncio
import os
import signal
from pathlib import Path

import uvloop
from prometheus_client import Gauge, disable_created_metrics
from starlette.applications import Starlette

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.base.garbage import limit_collection_pauses
from skill_operator.base.logs import log_as_json
from skill_operator.calls.audit import audit_connection, audit_to_stdout, retire_series
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.run_stores.cluster import ClusterRunStore
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.calls.tracing.export import exporting_spans
from skill_operator.catalog.catalog import Catalog
from skill_operator.catalog.search.ranking import SkillSearch, embedding_index_for
from skill_operator.gateway.app import Server, application, listen
from skill_operator.gateway.cluster import tls
from skill_operator.gateway.cluster.artifacts import ArtifactCache
from skill_operator.gateway.cluster.connection_drain import ConnectionDrain
from skill_operator.gateway.cluster.failures import ClusterFailures
from skill_operator.gateway.cluster.feed import Feed
from skill_operator.gateway.cluster.grants import Grants
from skill_operator.gateway.cluster.internal import internal_application
from skill_operator.gateway.cluster.model_keys import mounted_key
from skill_operator.gateway.cluster.packages import PackageRelay
from skill_operator.gateway.cluster.peers import PeerDirectory
from skill_operator.gateway.cluster.reviews import Reviews
from skill_operator.gateway.cluster.storage import open_store
from skill_operator.gateway.cluster.successor import wait_for_successor
from skill_operator.gateway.http.failed_calls import FailedCalls
from skill_operator.gateway.http.front import HttpFront
from skill_operator.gateway.models import ModelRelay
from skill_operator.gateway.nested import NestedFront
from skill_operator.gateway.oidc.people import People
from skill_operator.gateway.workspace_sync import WorkspaceSync
from skill_operator.kube.client import KubeClient
from skill_operator.kube.keyring import Keyring, poll
from skill_operator.models.record import retire_model_series
from skill_operator.registry.client import RegistryClient
from skill_operator.registry.transport import Access
from skill_operator.storage.workspaces import Workspaces


async def main() -> None:
    platform, client = Platform.from_environment(), KubeClient.in_cluster()
    keyring, runner_client = Keyring(client, platform.namespace), RunnerClient()
    await keyring.wait_for_key(keyring.refresh)
    runner_client.signing_keys = keyring.signing_keys
    runner_client.on_connection = audit_connection
    feed, grants = Feed(client, platform), Grants(client, platform.namespaces)
    runs = ClusterRunStore(client, feed.runs, platform.runs)
    store = open_store(platform.storage)
    workspaces = Workspaces(store, platform.workspaces)
    # This gateway outlasts its own calls, which the others behind the Service need not.
    runner_client.gateway_address = f"{os.environ['POD_IP']}:{names.PACKAGES_PORT}"
    people = People(platform.oidc, Reviews(client, grants))
    failed = FailedCalls(feed.routes)
    pipeline = Pipeline(
        feed.routes,
        people,
        runner_client,
        failed.recording(audit_to_stdout),
        RateLimiter(platform.rate_limits),
        runs,
        workspaces,
    )
    relay = PackageRelay(runner_client, platform, store)
    _export_gauges(feed, pipeline)
    registry = RegistryClient(Access.of_chart(platform.registries))
    artifacts = ArtifactCache(registry, store, runner_client, feed.routes, Path("/tmp/bundles"))
    search = SkillSearch(embedding_index_for(platform.embeddings))
    catalog = Catalog(feed.routes, search, artifacts.files, feed.read_provenance)
    failures = ClusterFailures(failed, client, runner_client, platform.namespace, platform.pod)
    front = HttpFront(pipeline, catalog, failures)
    app = ConnectionDrain(
        application(
            front,
            stale_seconds=feed.stale_seconds,
            max_mcp_tools=platform.max_mcp_tools,
            mcp_origins=platform.mcp_origins,
            people=people,
        )
    )
    tls_server = tls.tls_server(app) if tls.FOLDER.exists() else None
    internal = Server(
        internal_application(pipeline.meter, runner_client, platform.pod, failures.route)
    )
    async with asyncio.TaskGroup() as tasks:
        retiring = retire_series(feed.routes), retire_model_series(feed.routes.get)
        loops = feed.run(), grants.run(), poll(keyring.refresh), *retiring
        sweeps = workspaces.expire_forever(), relay.run(feed.routes), artifacts.run()
        background = [tasks.create_task(loop) for loop in (*loops, *sweeps, people.run())]
        await feed.synced()
        await catalog.indexed()
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        # With TLS, the plain port is left to port-forwards, which the API server encrypts.
        public = {Server(app): listen("127.0.0.1" if tls_server else "", names.HTTP_PORT)}
        sync = WorkspaceSync(workspaces, pipeline.transfers, runner_client)
        peers = PeerDirectory(client, runner_client)
        models = ModelRelay(platform.models, mounted_key, audit_to_stdout)
        nested = NestedFront(pipeline, runner_client, models, feed.model_access)
        routes = [*sync.routes(), *nested.routes(), peers.route, artifacts.route, relay.route]
        for_runners = Server(Starlette(routes=routes))
        serving_runners = tasks.create_task(for_runners.serve([listen("", names.PACKAGES_PORT)]))
        if tls_server:
            public[tls_server] = listen("", tls.PORT)
            background.append(tasks.create_task(tls.keep_certificate_current(tls_server)))
        serving = [tasks.create_task(server.serve([port])) for server, port in public.items()]
        tasks.create_task(internal.serve([listen("", names.METRICS_PORT)]))

        await stopping.wait()
        await wait_for_successor(client, platform)
        await app.drain(platform.drain_seconds)
        for server in public:
            server.should_exit = True
        # The feed, the feedback stream and the runners' port outlive the last call.
        await asyncio.wait(serving)
        for_runners.should_exit = True
        await serving_runners
        peers.close()
        await models.aclose()
        internal.should_exit = internal.force_exit = True
        for task in background:
            task.cancel()
    await runner_client.aclose()
    await client.aclose()


def _export_gauges(feed: Feed, pipeline: Pipeline) -> None:
    def calls_waiting() -> int:
        return sum(target.pool.waiting for route in feed.routes for target in route.targets)

    stale = Gauge("skill_gateway_stale_seconds", "How long the routes have been without a watch.")
    stale.set_function(feed.stale_seconds)
    in_flight = Gauge("skill_gateway_calls_in_flight", "Calls that run or wait.")
    in_flight.set_function(pipeline.meter.total)
    waiting = Gauge("skill_gateway_calls_waiting", "Calls that wait for a pod.")
    waiting.set_function(calls_waiting)


if __name__ == "__main__":
    log_as_json()
    limit_collection_pauses()
    disable_created_metrics()
    with exporting_spans("skill-gateway"):
        uvloop.run(main())
