"""The Skill reconciler: observe, decide, apply."""

import time
from dataclasses import replace
from functools import partial

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.policies import ceiling
from skill_operator.controller.skills.generator import Claim, SkillGenerator
from skill_operator.controller.skills.records import Records
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.controller.skills.sources import Sources
from skill_operator.controller.skills.status import StatusWriter, read_command, read_status
from skill_operator.controller.workloads.locks import LockResolver
from skill_operator.controller.workloads.reconciler import Workloads
from skill_operator.driver.supervisor import Supervisor
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import Object, annotation, key_of
from skill_operator.kube.store import Store
from skill_operator.rollout.analysis import Sample
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.model import NOT_RECORDED, Observed, Source, State
from skill_operator.rollout.split import in_canary, is_compared
from skill_operator.rollout.status import describe
from skill_operator.rollout.step import step

_RECHECK_SECONDS = 2


class SkillReconciler:
    def __init__(
        self, client: KubeClient, cache: Cache, platform: Platform, runner_client: RunnerClient
    ) -> None:
        self._cache, self._platform, self._runner_client = cache, platform, runner_client
        self._sync = SkillGenerator(client, cache, platform.orphan_seconds)
        self.revisions = Revisions(client, cache)
        self._sources = Sources(client, cache, self.revisions)
        locks = LockResolver(
            client, cache.revisions, platform.package_index, lambda key: self.queue.add(key)
        )
        self.workloads = Workloads(client, cache, self.revisions, platform, runner_client, locks)
        self._writer, self._records = StatusWriter(client, cache), Records(client, cache)
        self._supervisors: dict[ObjectKey, Supervisor] = {}
        self.feedback = Feedback(platform.idle_seconds)
        self.queue = WorkQueue(urgent=self._is_urgent)

        cache.skills.listeners.append(lambda skill: self.queue.add(key_of(skill)))
        cache.address_finder.slices.listeners.append(lambda _: self._recheck(""))
        cache.config_maps.listeners.append(self._config_map_changed)
        for store in (*cache.stores, cache.records):
            if store is not cache.skills:
                store.listeners.append(partial(self._child_changed, store))

    def _is_urgent(self, key: ObjectKey) -> bool:
        """A skill that is in use, or under a person's orders, goes ahead of a sync of thousands."""
        cache = self._cache
        if cache.deployments.of(key) or self.feedback.has_calls(key) or cache.runs.of(key):
            return True
        skill, orders = (
            cache.skills.get(*key),
            (names.COMMAND_ANNOTATION, names.DISABLED_ANNOTATION),
        )
        return bool(skill and any(annotation(skill, order) for order in orders))

    def _config_map_changed(self, body: Object) -> None:
        for skill in self._cache.skills.of(key_of(body)):
            self.queue.add(key_of(skill))

    def _child_changed(self, store: Store, body: Object) -> None:
        namespace, name = key_of(body)
        if skill := store.skill(body):
            self.queue.add(ObjectKey(namespace, skill))
        elif name == names.SHARED_NAME or store is self._cache.policies:
            self._recheck(namespace)

    def _recheck(self, namespace: str) -> None:
        for key in self._cache.skills_in(namespace):
            self.queue.add(key)

    def sample(self, key: ObjectKey, revision: str, sample: Sample) -> None:
        """Counts a finished run in the analysis, if it ran on a track that is still compared."""
        status = read_status(skill) if (skill := self._cache.skills.get(*key)) else SkillStatus()
        tracks = {share.track: share for share in status.traffic}
        if status.analysis and "canary" in tracks and (share := tracks.get(sample.track)):
            assigned = in_canary(sample.key, tracks["canary"].percent) == (sample.track == "canary")
            if (
                assigned
                and is_compared(sample.key, tracks["canary"].percent)
                and share.revision == revision
            ):
                self.feedback.sample(key, status.analysis.window, sample)

    async def reconcile(self, key: ObjectKey) -> float | None:
        synced = await self._sync.reconcile(key)
        skill = self._cache.skills.get(*key)
        if not skill or "deletionTimestamp" in skill["metadata"]:
            await self._forget(key)
            return await self._records.retire(key)
        if key not in self._supervisors:
            wake, read_files = (
                partial(self.queue.add, key),
                partial(self.revisions.files, key.namespace),
            )
            self._supervisors[key] = Supervisor(self._runner_client, wake, read_files)

        before, unrecorded = self._records.state_of(skill), []
        superseded = self._records.superseded(key, before)
        try:
            if not await self._records.open(key, before):
                return _RECHECK_SECONDS
        except ApiError as error:
            if not error.refused:
                raise
            unrecorded = [f"{NOT_RECORDED}: {error}"]
        source = await self._source(skill, before, synced)
        source = replace(source, warnings=unrecorded + source.warnings)
        observed = await self._observe(skill, before, source)
        state, actions = step(before, observed, now := time.time())
        self._records.number(skill, state)

        # In this order, a crash at any point leaves no route to what the record does not know,
        # and no route without its pods.
        await self._writer.save_state(skill, state)
        await self._records.save(key, state)
        status = describe(state, observed, actions, now)
        await self._writer.save_status(skill, observed.status, status)
        await self._records.drop(superseded)
        applied = await self.workloads.apply(key, observed.revisions, actions.replicas)
        await self.revisions.prune(key.namespace, actions.prune)
        runners = [
            r for s in observed.revisions.values() for r in self.workloads.runners(s.revision)
        ]
        delay = self._supervisors[key].act(state, actions, runners)
        settled = applied and synced.orphaned_for is None and not unrecorded
        return delay or (None if settled else _RECHECK_SECONDS)

    async def _source(self, skill: Object, state: State, synced: Claim) -> Source:
        if damage := self._records.damage(key_of(skill), state):
            return Source(problem=damage)
        return await self._sources.current(skill, synced)

    async def _observe(self, skill: Object, state: State, source: Source) -> Observed:
        key, command = key_of(skill), read_command(skill)
        wanted = state.named | self.workloads.present(key) | self.feedback.in_use(key)
        wanted |= {source.revision or "", command.revision if command else ""}
        revisions = await self.revisions.load(skill, wanted)
        with_verdict, observe = self._supervisors[key].with_verdict, self.workloads.observe
        observed = Observed(
            source,
            {
                n: with_verdict(observe(found, routed=n in state.serving))
                for n, found in revisions.items()
            },
            kept=[body["metadata"]["name"] for body in self.revisions.kept(key)],
            command=command,
            disabled=state.disabled,
            status=read_status(skill),
            policy_violations=ceiling(
                self._cache.policies, self._platform, key.namespace
            ).violations,
        )
        return self.feedback.inform(key, observed, state.window, time.time())

    async def _forget(self, key: ObjectKey) -> None:
        if supervisor := self._supervisors.pop(key, None):
            supervisor.close()
        for memory in (self._sources, self.revisions, self._writer):
            memory.forget(key)
        await self.workloads.forget(key)
