"""The operator's own processes: a controller that can crash at any write, and gateways."""

import asyncio
import contextvars
import time

from skill_operator.api.platform import Platform, WarmPoolSizes
from skill_operator.calls.meter import Meter
from skill_operator.controller.cache import Cache
from skill_operator.controller.runs.reconciler import RunReconciler
from skill_operator.controller.skills.reconciler import SkillReconciler
from skill_operator.gateway.cluster.feed import Feed
from skill_operator.kube.informer import Informer
from tests.simulation.api import Connection, clone
from tests.simulation.node import Runners

PLATFORM = Platform(
    namespace="skill-system",
    pod="pod",
    image="image",
    orphan_seconds=5,
    runs={"patience_seconds": 5},
)
_life = contextvars.ContextVar("life", default=None)


class Gateway:
    def __init__(self, api, chance):
        self.feed = Feed(Connection(api, chance), PLATFORM)
        self.meter = Meter(self.feed.routes)

    def route(self, key):
        route = self.feed.routes.get(key)
        targets = route.targets if route else []
        return {target.revision.name for target in targets}, bool(targets) and not route.enabled


class Controller:
    def __init__(self, api, node, gateways, chance):
        self._api, self._node, self._gateways, self._chance = api, node, gateways, chance
        sizes = WarmPoolSizes(size=chance.choice([0, 2]))
        self._platform = PLATFORM.model_copy(update={"warm_pools": sizes})
        self._tasks = []
        self.writes = []
        self.writes_to_live = None
        """Counts down before and after each write. At zero the process dies."""

    def track_tasks(self):
        """Notes each task that the controller starts, so that a crash can end them all."""

        def create(loop, coroutine, context=None, **options):
            task = asyncio.Task(coroutine, loop=loop, context=context, **options)
            if (tasks := context.get(_life) if context else _life.get()) is not None:
                tasks.append(task)
            return task

        asyncio.get_running_loop().set_task_factory(create)

    def restart(self):
        for task in self._tasks:
            task.cancel()
        self._tasks, self.writes_to_live, context = [], None, contextvars.Context()
        context.run(_life.set, self._tasks)
        asyncio.create_task(self._lead(), context=context)  # noqa: RUF006 (tracked above)

    def check(self):
        """Raises whatever has ended one of its tasks."""
        for task in self._tasks:
            if task.done() and not task.cancelled():
                task.result()

    async def _may_crash(self, write):
        self.writes.append(write)
        if self.writes_to_live is not None:
            self.writes_to_live -= 1
            if self.writes_to_live <= 0:
                self.restart()
                await asyncio.Future()

    async def _lead(self):
        await asyncio.sleep(self._chance.uniform(0, 2))
        client = Connection(self._api, self._chance, self._may_crash, self._may_crash)
        cache, runner_client = Cache(), Runners(self._node)
        skills = SkillReconciler(client, cache, self._platform, runner_client)
        pools = skills.workloads.warm_pools
        runs = RunReconciler(client, cache, PLATFORM, runner_client, skills)
        stores = [cache.skills, cache.runs, cache.policies, *cache.skill_parts, *cache.surroundings]
        informers = [Informer(client, store, "") for store in stores]
        async with asyncio.TaskGroup() as tasks:
            for name, gateway in self._gateways.items():
                skills.feedback.expect(name, time.time())
                tasks.create_task(self._listen(name, gateway, skills))
            for informer in informers:
                tasks.create_task(informer.run())
            for informer in informers:
                await informer.synced.wait()
            tasks.create_task(skills.queue.run(skills.reconcile, 2))
            tasks.create_task(skills.reports.run(skills.review, 1))
            tasks.create_task(runs.queue.run(runs.reconcile, 2))
            tasks.create_task(pools.queue.run(pools.reconcile, 2))

    async def _listen(self, name, gateway, skills):
        await asyncio.sleep(self._chance.uniform(0, 1))
        whole = True
        async for reports in gateway.meter.reports():
            for key in skills.feedback.receive(name, clone(reports), time.time(), whole=whole):
                skills.reports.add(key)
            whole = False
