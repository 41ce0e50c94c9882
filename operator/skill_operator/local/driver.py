"""Drives the rollouts under `serve`. It does the controller's job, with processes for pods."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from skill_operator.api import defaults
from skill_operator.api.revision import Revision
from skill_operator.api.skill import MAX_WARNINGS, SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.meter import Meter
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.contract.definition import Files, Loaded
from skill_operator.driver.acts import acts_of
from skill_operator.graph.dependants import Dependants, is_starting
from skill_operator.graph.graph import GraphNode, SkillGraph
from skill_operator.local.mounts import Mounts
from skill_operator.local.records import RecordFiles
from skill_operator.local.skill import LocalSkill
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.model import Observed, Source
from skill_operator.rollout.records import inherit
from skill_operator.rollout.source import source_of
from skill_operator.rollout.state import NOT_RECORDED, Command, because
from skill_operator.rollout.status import describe
from skill_operator.rollout.step import step
from skill_operator.runs.model import Pin

_SCAN_SECONDS = 1


class LocalDriver:
    def __init__(
        self,
        runner_client: RunnerClient,
        mounts: Mounts,
        records: RecordFiles,
        on_status: Callable[[str, SkillStatus], object],
    ) -> None:
        self._runner_client = runner_client
        self._mounts = mounts
        self._on_status = on_status
        self._queue = WorkQueue()
        self.feedback = Feedback(defaults.IDLE_SECONDS)
        self.records = records
        self.routes = RouteTable(defaults.NAMESPACE, self._read_files, has_namespaces=False)
        self._graph = SkillGraph(self._node, has_scopes=False)
        self._dependants = Dependants(has_namespaces=False)
        self.skills: dict[str, LocalSkill] = {}
        self.listeners: list[Callable[[ObjectKey], object]] = []
        """Each is called with a skill's key when its state or its processes may have changed."""

    def update(
        self, name: str, path: Path, loaded: Loaded, files: Files, spec: Mapping[str, Any] = {}
    ) -> None:
        """Adds a skill, or gives it new content. `files` is read only if it did not load.

        `spec` holds the settings from outside its folder.
        """
        wake = partial(self._queue.add, ObjectKey(defaults.NAMESPACE, name))
        if name not in self.skills:
            self.records.assign_folder(name, path)
            self.skills[name] = LocalSkill(
                name, self._runner_client, self._mounts, self.records, wake
            )
        skill = self.skills[name]
        skill.source = source_of(name, loaded, files, spec)
        if loaded.definition and skill.source.revision:
            skill.add_revision(skill.source.revision, loaded.definition, spec)
        wake()

    def request_change(self, name: str, command: Command | None, disabled: bool | None) -> None:
        """Holds a command, a `disable` or an `enable` for the skill's next step."""
        skill = self.skills[name]
        if command:
            skill.pending_command = command
        if disabled is not None:
            skill.pending_disabled = disabled
        self._queue.add(ObjectKey(defaults.NAMESPACE, name))

    def remove(self, name: str) -> None:
        """Stops serving a skill whose folder is gone."""
        skill = self.skills[name]
        skill.source = None
        inherit(skill.state, None)
        self._queue.add(ObjectKey(defaults.NAMESPACE, name))

    def set_runs(self, pin: Pin, *, unfinished: int, started: int) -> None:
        """Notes the runs that are pinned to a revision, which keeps processes for them."""
        skill = self.skills.get(pin.skill.name)
        if not skill or pin.revision not in skill.revisions:
            return
        replicas = skill.revisions[pin.revision]
        replicas.unfinished_runs, replicas.started_runs = unfinished, started
        # Another revision than stable may have to take or give up the exclusive lock, or stop.
        if len(replicas.active) < replicas.needed_by_runs or pin.revision != skill.state.stable:
            self._queue.add(pin.skill)

    def expire_orphaned_records(self) -> None:
        """Ages the records of skills that left the folder while nothing served it."""
        for name in self.records.scan() - self.skills.keys():
            with contextlib.suppress(OSError, ValueError):
                self.records.expire(name)

    async def wait_until_settled(self) -> None:
        """Waits until every skill serves, or is known not to."""
        while any(
            not skill.status.conditions or skill.status.condition("Reconciling")
            for skill in self.skills.values()
        ):
            await asyncio.sleep(0.01)

    async def run(self, meter: Meter) -> None:
        """Reconciles the skills until it is cancelled, and then stops their runners."""

        async def take_reports() -> None:
            async for reports in meter.reports():
                for key in self.feedback.receive("local", reports, time.time(), whole=False):
                    self._queue.add(key)

        async def follow_other_servers() -> None:
            """Rereads the records, which another `serve` on the same folder may have changed."""
            while True:
                await asyncio.sleep(_SCAN_SECONDS)
                with contextlib.suppress(OSError):
                    for name in self.records.scan():
                        self._queue.add(ObjectKey(defaults.NAMESPACE, name))

        try:
            await asyncio.gather(
                take_reports(), follow_other_servers(), self._queue.run(self._reconcile, workers=4)
            )
        finally:
            tasks = [process.task for skill in self.skills.values() for process in skill.processes]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _reconcile(self, key: ObjectKey) -> float | None:
        """Takes one rollout step, and applies it. Returns the seconds until the next, if any."""
        skill = self.skills.get(key.name)
        if not skill:
            return None
        if not skill.source:
            await self._shut_down(key, skill)
            return None
        observed = self._observe(
            key, skill, self._load_record_and_check_source(key, skill, skill.source)
        )
        skill.pending_command = skill.pending_disabled = None
        now = time.time()
        state, actions = step(skill.state, observed, now)
        for name, act in acts_of(skill.state, state, observed.command, None, now):
            if acted_on := skill.revisions.get(name):
                acted_on.provenance = acted_on.provenance.with_act(act)
        skill.state = state
        status = describe(state, observed, actions, now)
        try:
            await skill.save_record(checking=bool(actions.verify))
        except OSError as error:
            warning = f"{NOT_RECORDED}: {error}"
            warnings = [warning, *status.warnings][:MAX_WARNINGS]
            status = status.model_copy(update={"warnings": warnings})

        before = skill.status
        skill.status = status
        if status != before or not self.routes.get(key):
            revisions = [found.revision for found in observed.revisions.values()]
            self.routes.put(key, status, revisions, disabled=state.disabled)
        if (status.conditions, status.warnings) != (before.conditions, before.warnings):
            self._on_status(key.name, status)
        for name, replicas in skill.revisions.items():
            replicas.scale(max(actions.replicas.get(name, 0), replicas.needed_by_runs))
        self.routes.set_pods(key, self.addresses)
        for name in actions.prune:
            skill.prune(name)
        self._notify(key)
        return skill.supervisor.act(state, actions, observed, _runners(skill))

    def _node(self, key: ObjectKey) -> GraphNode | None:
        skill = self.skills.get(key.name)
        if not skill or not skill.source:
            return None
        route = self.routes.get(key := ObjectKey(defaults.NAMESPACE, key.name))
        latest = skill.revisions.get(skill.source.revision or "")
        node = route.node if route else GraphNode(key, skill.state.live, [])
        # Its source may have been read, and not yet stepped.
        starting = (
            is_starting(skill.status) or skill.source.revision != skill.status.latest_revision
        )
        return replace(node, latest=latest.revision if latest else None, is_starting=starting)

    def _notify(self, key: ObjectKey) -> None:
        skill = self.skills[key.name]
        for concerned in self._dependants.update(key, skill.status if skill.source else None):
            self._queue.add(concerned)
        for listener in self.listeners:
            listener(key)

    def _load_record_and_check_source(
        self, key: ObjectKey, skill: LocalSkill, source: Source
    ) -> Source:
        """Loads the skill's record and returns `source`, or a problem if the record is unreadable.

        The record may say that the newest code was stopped, so the skill must not start without it.
        """
        try:
            skill.load_record()
        except (OSError, ValueError):
            if not skill.state.stable:
                fix = "Deleting it lifts every hold, and lets the newest files take all calls"
                message = f"The record in {self.records.folders[key.name]} cannot be read. {fix}"
                return Source(problem=because("RecordUnreadable", message))
        return source

    def _observe(self, key: ObjectKey, skill: LocalSkill, source: Source) -> Observed:
        with_verdict = skill.supervisor.with_verdict
        observed = Observed(
            source,
            {name: with_verdict(replicas.observe()) for name, replicas in skill.revisions.items()},
            kept=skill.kept,
            command=skill.pending_command,
            disabled=skill.state.disabled
            if skill.pending_disabled is None
            else skill.pending_disabled,
            status=skill.status,
            graph=self._graph,
            dependants=list(filter(None, map(self._node, self._dependants.of(key)))),
            ranges=self._dependants.ranges_for(key),
        )
        return self.feedback.with_reports(key, observed, skill.state.window, time.time())

    async def _shut_down(self, key: ObjectKey, skill: LocalSkill) -> None:
        """Drains the runners of a removed skill, and drops the skill once they have ended."""
        self.routes.remove(key)
        self._notify(key)
        skill.supervisor.close()
        for replicas in skill.revisions.values():
            replicas.observe()
            replicas.scale(0)
        with contextlib.suppress(OSError):
            await skill.save_record()
        # Its folder may have come back while the record was written.
        if not skill.source and not skill.processes:
            self.records.mark_unseen(key.name)
            del self.skills[key.name]

    def addresses(self, revision: Revision) -> list[str]:
        runners = self.skills[revision.skill].revisions[revision.name].runners()
        return [runner.address for runner in runners if runner.ready]

    async def _read_files(self, revision: Revision, _upcoming: object) -> Files:
        return await self.skills[revision.skill].files(revision.name) or {}


def _runners(skill: LocalSkill) -> list[Runner]:
    """Lists a skill's runners, and marks those that need the exclusive lock for a run.

    Stable's runners are never marked: they get the lock anyway, and must yield it to a check.
    """
    runners = []
    for name, replicas in skill.revisions.items():
        for_run = replicas.started_runs > 0 and name != skill.state.stable
        runners += [
            replace(each, has_run_to_start=for_run and each.ready) for each in replicas.runners()
        ]
    return runners
