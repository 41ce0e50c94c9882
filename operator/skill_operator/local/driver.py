"""The local driver of rollouts: what the controller does, with processes and in memory."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from skill_operator.api.names import Key
from skill_operator.api.revision import Revision
from skill_operator.api.skill import SkillStatus
from skill_operator.contract.bundle import pack, unpack
from skill_operator.contract.model import Definition, Files, Loaded
from skill_operator.gateway.link import Link
from skill_operator.gateway.meter import Meter
from skill_operator.gateway.routes import RouteTable
from skill_operator.gateway.supervisor import Supervisor
from skill_operator.local.machine import Machine
from skill_operator.local.processes import NAMESPACE, Process, Replicas, local_revision
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.machine import step
from skill_operator.rollout.model import Command, Observed, Source, State
from skill_operator.rollout.source import source_of
from skill_operator.rollout.status import describe
from skill_operator.workqueue import WorkQueue

_IDLE_SECONDS = 300


@dataclass
class Skill:
    supervisor: Supervisor
    source: Source | None = None
    """None once its folder is gone."""
    state: State = field(default_factory=State)
    status: SkillStatus = field(default_factory=SkillStatus)
    command: Command | None = None
    disabled: bool = False
    revisions: dict[str, Replicas] = field(default_factory=dict)
    """Oldest first."""
    bundles: dict[str, bytes] = field(default_factory=dict)


class Driver:
    def __init__(
        self, link: Link, machine: Machine, announce: Callable[[str, SkillStatus], object]
    ) -> None:
        self._link, self._machine, self._announce = link, machine, announce
        self._queue, self._feedback = WorkQueue(), Feedback(_IDLE_SECONDS)
        self.routes = RouteTable(NAMESPACE, self._read_files)
        self.skills: dict[str, Skill] = {}

    def update(self, name: str, loaded: Loaded) -> None:
        wake = partial(self._queue.add, (NAMESPACE, name))
        skill = self.skills.setdefault(name, Skill(Supervisor(self._link, wake)))
        skill.source = source_of(name, loaded, {})
        revision = skill.source.revision
        if loaded.definition and revision and revision not in skill.revisions:
            self._snapshot(name, revision, loaded.definition)
        wake()

    def _snapshot(self, name: str, revision_name: str, definition: Definition) -> None:
        skill = self.skills[name]
        revision = local_revision(name, revision_name, definition)
        bundle = skill.bundles[revision_name] = pack(definition.files, limit=None)
        changed = partial(self._queue.add, (NAMESPACE, name))
        start = partial(Process, revision, bundle, self._link, self._machine, changed)
        skill.revisions[revision_name] = Replicas(revision, start)

    def order(self, name: str, command: Command | None, disabled: bool | None) -> None:
        skill = self.skills[name]
        skill.command = command or skill.command
        skill.disabled = skill.disabled if disabled is None else disabled
        self._queue.add((NAMESPACE, name))

    def remove(self, name: str) -> None:
        self.skills[name].source = None
        self._queue.add((NAMESPACE, name))

    async def settled(self) -> None:
        """Waits until every skill serves, or is known not to."""
        while any(
            not skill.status.conditions or skill.status.condition("Reconciling")
            for skill in self.skills.values()
        ):
            await asyncio.sleep(0.01)

    async def run(self, meter: Meter) -> None:
        async def listen() -> None:
            async for reports in meter.reports():
                for key in self._feedback.hear("local", reports, time.time(), whole=False):
                    self._queue.add(key)

        try:
            await asyncio.gather(listen(), self._queue.run(self._reconcile, workers=4))
        finally:
            revisions = [found for s in self.skills.values() for found in s.revisions.values()]
            tasks = [process.task for found in revisions for process in found.processes]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _reconcile(self, key: Key) -> float | None:
        if not (skill := self.skills.get(key[1])):
            return None
        seen = {name: skill.supervisor.inform(r.observe()) for name, r in skill.revisions.items()}
        if not skill.source:
            self._retire(key, skill)
            return None
        observed = Observed(
            skill.source,
            seen,
            kept=list(reversed(seen)),
            command=skill.command,
            disabled=skill.disabled,
        )
        observed = self._feedback.inform(key, observed, skill.state.window, now := time.time())
        skill.state, actions = step(skill.state, observed, now)

        before, skill.status = (
            skill.status,
            describe(skill.status, skill.state, observed, actions, now),
        )
        if skill.status != before or not self.routes.get(key):
            revisions = [found.revision for found in seen.values()]
            self.routes.put(key, skill.status, revisions, disabled=skill.disabled)
        if (skill.status.conditions, skill.status.warnings) != (before.conditions, before.warnings):
            self._announce(key[1], skill.status)
        for name, replicas in skill.revisions.items():
            replicas.scale(actions.replicas.get(name, 0))
        self.routes.set_pods(key, self._addresses)
        for name in actions.prune:
            if not skill.revisions[name].processes:
                del skill.revisions[name], skill.bundles[name]
        runners = [runner for replicas in skill.revisions.values() for runner in replicas.runners()]
        return await skill.supervisor.act(skill.state, actions, runners)

    def _retire(self, key: Key, skill: Skill) -> None:
        self.routes.remove(key)
        skill.supervisor.close()
        for replicas in skill.revisions.values():
            replicas.scale(0)
        if not any(replicas.processes for replicas in skill.revisions.values()):
            del self.skills[key[1]]

    def _addresses(self, revision: Revision) -> list[str]:
        runners = self.skills[revision.skill].revisions[revision.name].runners()
        return [runner.address for runner in runners if runner.ready]

    async def _read_files(self, revision: Revision) -> Files:
        return unpack(self.skills[revision.skill].bundles[revision.name])
