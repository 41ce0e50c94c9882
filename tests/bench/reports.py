"""The leader's CPU while 90 gateways report on 2,000 busy skills.

This process runs the controller's reconcilers and reads its streams over HTTP. The API server is
the simulation's, in this process too. Another process plays the gateways: each moves at random
between a few states of load, with the lines that a gateway's own code gives for that move.
"""

import asyncio
import itertools
import json
import logging
import multiprocessing
import os
import random
import socket
import threading
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import uvloop
from aiohttp import web

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.base.garbage import limit_collection_pauses
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.skills.feedback_streams import FeedbackStreams
from skill_operator.controller.skills.reconciler import SkillReconciler
from skill_operator.gateway.cluster.brief_reports import BriefReports
from skill_operator.kube import kinds
from skill_operator.kube.informer import Informer
from tests.bench.measuring import row
from tests.simulation.api import Api, Connection, _selected, clone

GATEWAYS, SKILLS, CALLS_A_SECOND = 90, 2000, 100_000
STATES, TICK_SECONDS, SECONDS = 10, 0.5, 20
# Peaks expire ten times as often as by default, and a pod is added for every ten calls.
PLATFORM = Platform(namespace="system", pod="p", image="i", idle_seconds=30, warm_pools={"size": 0})
FILES = {"SKILL.md": "---\ndescription: Helps.\nconcurrency: 10\n---\n", "tool.py": "print(1)\n"}
RUNNING = {
    "podIP": "127.0.0.1",
    "conditions": [{"type": "Ready", "status": "True"}],
    "containerStatuses": [{"state": {"running": {}}}],
}


class PromptConnection(Connection):
    """Like a real watch, it gives all the events that have come before other tasks get a turn."""

    async def watch(self, kind, namespace, since, *, labelSelector="", **_):
        async for _at, change, body in self._api.changes(kind.plural, int(since)):
            if _selected(body, labelSelector):
                yield change, clone(body)


def play_gateways(listener, revisions, ready):
    def load():
        share = CALLS_A_SECOND * TICK_SECONDS / GATEWAYS / SKILLS
        return [
            {"namespace": "team", "name": name, "routed": [revision], "calls": calls}
            for name, revision in revisions.items()
            for calls in [{revision: 1} if random.random() < share else {}]
        ]

    states, lines = [load() for _ in range(STATES)], {}
    for old, new in itertools.product(range(STATES), repeat=2):
        brief = BriefReports()
        for move, state in (((None, old), old), ((old, new), new)):
            lines[move] = json.dumps(brief.of(states[state])).encode() + b"\n"

    async def feedback(request):
        assert request.query["version"] == "2"
        response, old = web.StreamResponse(), None
        await response.prepare(request)
        await asyncio.sleep(random.uniform(0, TICK_SECONDS))
        while True:
            new = random.choice([state for state in range(STATES) if state != old])
            await response.write(lines[old, new])
            await asyncio.sleep(TICK_SECONDS)
            old = new

    def end_with_the_leader():
        multiprocessing.parent_process().join()
        os._exit(0)

    threading.Thread(target=end_with_the_leader, daemon=True).start()
    app = web.Application()
    app.router.add_get("/feedback", feedback)
    ready.set()
    web.run_app(app, sock=listener, print=None, handler_cancellation=True)


def start_pods_at_once(api):
    def scale(plural, old, new):
        if plural == "deployments" and new:
            had, wanted = old["spec"]["replicas"] if old else 0, new["spec"]["replicas"]
            name, labels = new["metadata"]["name"], new["spec"]["template"]["metadata"]["labels"]
            for number in range(had, wanted):
                metadata = {"namespace": "team", "name": f"{name}-{number}", "labels": labels}
                api.create("pods", {"metadata": metadata, "status": RUNNING})
            for number in range(wanted, had):
                api.delete("pods", f"{name}-{number}")

    api.listeners.append(scale)


async def until(condition):
    async with asyncio.timeout(600):
        while not condition():
            await asyncio.sleep(0.2)


async def lead(api, counts, tasks):
    """Starts the controller's parts, and returns the cache and the reconciler of skills."""

    async def count_write(_):
        counts["writes"] += 1

    def counted(name, handler):
        async def handle(key):
            counts[name] += 1
            return await handler(key)

        return handle

    no_lag = SimpleNamespace(uniform=lambda *_: 0)
    client = PromptConnection(api, no_lag, count_write, lambda _: asyncio.sleep(0))
    cache, runners = Cache(), RunnerClient(b"key")
    skills = SkillReconciler(client, cache, PLATFORM, runners)
    streams = FeedbackStreams(client, "system", runners, skills.feedback, skills.reports.add)
    stores = cache.skills, *cache.skill_parts, *cache.surroundings
    for informer in (streams.informer, *(Informer(client, store, "") for store in stores)):
        tasks.append(asyncio.create_task(informer.run()))
        await informer.synced.wait()
    tasks.append(asyncio.create_task(skills.queue.run(counted("reconciles", skills.reconcile), 8)))
    tasks.append(asyncio.create_task(skills.reports.run(counted("reviews", skills.review), 8)))
    return cache, skills


def create_skills(api, count):
    role = {"name": names.INSTALLATION_ROLE, "labels": names.CONTROLLER_LABELS}
    api.create("clusterroles", {"metadata": role})
    for name in (f"skill-{number}" for number in range(count)):
        metadata = {"namespace": "team", "name": name, "labels": {names.SKILL_LABEL: name}}
        api.create("configmaps", kinds.CONFIG_MAP.new(metadata, data=FILES))


async def follow(listener):
    api, counts, tasks = Api(), Counter(), []
    start_pods_at_once(api)
    create_skills(api, SKILLS)
    cache, skills = await lead(api, counts, tasks)
    await until(lambda: sum(bool(skill.status.traffic) for skill in cache.skills) == SKILLS)
    revisions = {skill.key.name: skill.status.traffic[0].revision for skill in cache.skills}
    spawning = multiprocessing.get_context("spawn")
    ready = spawning.Event()
    player = spawning.Process(target=play_gateways, args=(listener, revisions, ready))
    player.start()
    try:
        await until(ready.is_set)
        labels = dict(term.split("=") for term in names.GATEWAY_SELECTOR.split(","))
        for number in range(GATEWAYS):
            metadata = {"namespace": "system", "name": f"gateway-{number}", "labels": labels}
            api.create("pods", {"metadata": metadata, "status": RUNNING})
        await until(lambda: len(api.all("deployments")) > 0.9 * SKILLS)
        await until(lambda: len(skills.queue) + len(skills.reports) < 20)
        await asyncio.sleep(PLATFORM.idle_seconds)

        counts.clear()
        cpu, started = time.process_time(), time.monotonic()
        await asyncio.sleep(SECONDS)
        cpu, seconds = time.process_time() - cpu, time.monotonic() - started
        assert len(skills.queue) + len(skills.reports) < SKILLS / 10, "the leader has fallen behind"
        assert all(skill.status.condition("Ready").status == "True" for skill in cache.skills)
        assert len(api.all("pods")) > 2 * SKILLS and counts["writes"], "the reports had no effect"
    finally:
        logging.disable(logging.WARNING)  # Each stream is about to break.
        player.kill()
        player.join()
    work = f"Leader, {GATEWAYS} gateways on {SKILLS:,} busy skills"
    row(work, cpu / seconds, None, "cores", at_most=0.5)
    print("Each second:", ", ".join(f"{n / seconds:.0f} {name}" for name, n in counts.items()))


def measure():
    limit_collection_pauses()
    with (
        closing(socket.create_server(("127.0.0.1", 0), backlog=GATEWAYS)) as listener,
        patch.object(names, "METRICS_PORT", listener.getsockname()[1]),
    ):
        uvloop.run(follow(listener))
    logging.disable(logging.NOTSET)
