"""The gateway's process on a cluster."""

import asyncio
import signal

import uvloop
from prometheus_client import Gauge

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.gateway.app import Server, application, listen
from skill_operator.gateway.cluster.feed import Feed
from skill_operator.gateway.cluster.internal import feedback_authorization, internal_application
from skill_operator.gateway.cluster.reviews import Reviews
from skill_operator.gateway.farewell import Farewell
from skill_operator.gateway.link import Link
from skill_operator.gateway.pipeline import Pipeline
from skill_operator.gateway.record import audit_to_stdout
from skill_operator.kube.client import Client
from skill_operator.kube.key import platform_key
from skill_operator.logs import log_as_json


async def main() -> None:
    platform, client = Platform.from_environment(), Client.in_cluster()
    link = Link(await platform_key(client, platform.namespace))
    feed = Feed(client, platform)
    pipeline = Pipeline(feed.routes, Reviews(client), link, audit_to_stdout)
    stale = Gauge("skill_gateway_stale_seconds", "How long the routes have been without a watch.")
    stale.set_function(feed.stale_seconds)

    app = Farewell(application(pipeline, feed.stale_seconds))
    public = Server(app)
    authorization = feedback_authorization(link.key, platform.pod)
    internal = Server(
        internal_application(pipeline.meter, authorization), timeout_graceful_shutdown=0
    )
    async with asyncio.TaskGroup() as tasks:
        feeding = tasks.create_task(feed.run())
        await feed.synced()
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        tasks.create_task(internal.serve([listen("", names.METRICS_PORT)]))
        serving = tasks.create_task(public.serve([listen("", names.HTTP_PORT)]))
        await stopping.wait()
        await app.see_off()
        # The feed and the feedback stream outlive the last call, which may need both.
        public.should_exit = True
        await serving
        internal.should_exit = internal.force_exit = True
        feeding.cancel()
    await link.aclose()
    await client.aclose()


if __name__ == "__main__":
    log_as_json()
    uvloop.run(main())
