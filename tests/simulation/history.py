"""What every seeded history shares: a cluster, the operator, and the faults that befall them."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from logging.handlers import BufferingHandler

from skill_operator.api import names
from skill_operator.kube import kinds
from tests.simulation import clock
from tests.simulation.api import Api
from tests.simulation.invariants import require
from tests.simulation.node import Node, is_warm
from tests.simulation.processes import Controller, Gateway


class History(ABC):
    events: dict
    """The weight of each event, by the name of the method that carries it out."""

    def __init__(self, seed):
        self.chance, self.api, self.story = random.Random(seed), Api(), []
        release = {"name": names.INSTALLATION_ROLE, "labels": names.CONTROLLER_LABELS}
        self.api.create("clusterroles", {"metadata": release})
        self.node = Node(self.api)
        self.gateways = {name: Gateway(self.api, self.chance) for name in ("one", "two")}
        self.controller = Controller(self.api, self.node, self.gateways, self.chance)

    @abstractmethod
    async def begin(self):
        """Makes the skills."""

    @abstractmethod
    def check(self):
        """Raises the Violation of an invariant that must hold at any time."""

    @classmethod
    def simulate(cls, seed, length=30):
        """Raises a Violation that names the invariant, with the events that led to it."""
        errors, logger = BufferingHandler(10**6), logging.getLogger("skill_operator")
        errors.setLevel(logging.ERROR)
        history = None

        async def play():
            nonlocal history
            history = cls(seed)
            await history.play(length)

        logger.addHandler(errors)
        try:
            clock.run(play())
            require(
                not errors.buffer, "no reconcile raises", *map(errors.format, errors.buffer[:1])
            )
        except AssertionError as violation:
            violation.add_note(f"{cls.__name__}, seed {seed}: " + ", ".join(history.story))
            raise
        finally:
            logger.removeHandler(errors)

    async def play(self, length):
        self.controller.track_tasks()
        self.controller.restart()
        parts = [self.node.run(), *(gateway.feed.run() for gateway in self.gateways.values())]
        self._tasks = [asyncio.create_task(part) for part in parts]
        await self.begin()
        chosen = self.chance.choices(list(self.events), self.events.values(), k=length)
        for event in [*chosen, "rest"]:
            await self.pause(self.chance.choice([0, 0.05, 0.3, 2, 5]))
            self.story.append(event)
            await getattr(self, event)()

    async def pause(self, seconds):
        await asyncio.sleep(seconds)
        self.controller.check()
        self.check()
        for run, pods in self.node.starts.items():
            require(len(pods) == 1, "a run starts at most once", run, pods)
        for pod, assignments in self.node.loads.items():
            require(len(assignments) == 1, "a warm pod is never used for a second revision", pod)

    async def until(self, condition, invariant, seconds=60):
        for _ in range(2 * seconds):
            if condition():
                return
            await self.pause(0.5)
        require(False, invariant, self.api.all("skills"))

    async def settle(self):
        """Waits until nothing has changed for longer than any watch lags or any timer runs."""
        self.controller.writes_to_live = None
        for _ in range(60):
            version = self.api.version
            await self.pause(4)
            if version == self.api.version and not self.unfinished_runs():
                return
        require(False, "a steady state writes nothing", self.controller.writes[-6:])

    def unfinished_runs(self):
        phases = [run["status"].get("phase") for run in self.api.all("skillruns")]
        return self.node.most_pods is None and set(phases) - {"Succeeded", "Failed", "Cancelled"}

    def write_source(self, name, files):
        if self.api.get("configmaps", name):
            self.api.patch("configmaps", name, {"data": files})
        else:
            metadata = {"namespace": "team", "name": name, "labels": {names.SKILL_LABEL: name}}
            self.api.create("configmaps", kinds.CONFIG_MAP.new(metadata, data=files))

    def create_run(self, skill):
        name = f"run-{len(self.story)}"
        spec = {"skill": skill, "input": {"id": name}}
        self.api.create("skillruns", kinds.RUN.new({"namespace": "team", "name": name}, spec=spec))
        return name

    async def lose_pods(self):
        for pod in self.api.all("pods"):
            if self.chance.random() < 0.7:
                self.node.stop(pod)

    async def change_quota(self):
        self.node.set_quota(self.chance.choice([None, None, 0, 1, 2]))

    async def crash(self):
        self.controller.writes_to_live = self.chance.randrange(1, 16)

    async def rest(self):
        self.node.set_quota(None)
        await self.settle()
        self.controller.writes.clear()
        self.controller.restart()
        await self.pause(20)
        require(not self.controller.writes, "a steady state writes nothing", self.controller.writes)
        for pod in filter(is_warm, self.api.all("pods")):
            claim = kinds.label(pod, names.REVISION_LABEL)
            is_needed = claim in self.node.unstartable and self.api.get("deployments", claim)
            require(not claim or is_needed, "a warm pod gives way to the Deployment", pod)
