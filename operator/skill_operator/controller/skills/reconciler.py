"""Reconciles one Skill: loads its state, observes the cluster, takes a rollout step, and acts.

Every decision is made by `rollout.step`. This module only gathers its input and carries it out.
"""

import time
from dataclasses import replace
from functools import partial

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.skill import MAX_WARNINGS, SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.policies import ceiling, policy_names
from skill_operator.controller.skills.artifacts import ArtifactSources
from skill_operator.controller.skills.generator import ConfigMapClaim, SkillGenerator
from skill_operator.controller.skills.neighbours import Neighbours
from skill_operator.controller.skills.provenance import ProvenanceKeeper
from skill_operator.controller.skills.records import LoadedState, Records
from skill_operator.controller.skills.report_filter import ReportFilter
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.controller.skills.sources import Sources
from skill_operator.controller.skills.status import StatusWriter, read_command, read_sender
from skill_operator.controller.workloads.locks import LockResolver
from skill_operator.controller.workloads.reconciler import SHARED_NAMES, Workloads
from skill_operator.controller.workloads.surroundings import on_new_bounds
from skill_operator.driver.acts import acts_of
from skill_operator.driver.supervisor import Supervisor
from skill_operator.graph.dependants import Dependants
from skill_operator.kube.cached.children import CachedConfigMap
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.policy.models import model_access, why_no_model
from skill_operator.registry.client import RegistryClient
from skill_operator.registry.transport import Access
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.model import Actions, Observed, Source
from skill_operator.rollout.state import NOT_RECORDED, State

_RECHECK_SECONDS = 2


class SkillReconciler:
    def __init__(
        self, client: KubeClient, cache: Cache, platform: Platform, runner_client: RunnerClient
    ) -> None:
        self._cache, self._platform, self._runner_client = cache, platform, runner_client
        self.queue = WorkQueue(urgent=self._urgency)
        self.reports = WorkQueue(urgent=self._urgency)
        """The skills of which the gateways have reported something new, for `review`."""
        self.feedback = Feedback(platform.idle_seconds)
        self._filter = ReportFilter(self.feedback)
        self._edited: set[ObjectKey] = set()
        """The skills whose ConfigMaps have changed since their last reconcile began."""
        self._has_begun = False
        self.revisions = Revisions(client, cache)
        self.neighbours, self._dependants = Neighbours(cache, self.revisions), Dependants()
        locks = LockResolver(client, cache.revisions, platform, self.queue.add)
        self.workloads = Workloads(client, cache, platform, runner_client, locks, self.queue.add)
        self._generator = SkillGenerator(client, cache, platform.orphan_seconds)
        self.registry = RegistryClient(Access.of_chart(platform.registries))
        artifacts = ArtifactSources(self.registry, self.revisions, self.queue.add)
        self._sources = Sources(client, cache, self.revisions, artifacts)
        self._provenance = ProvenanceKeeper(self.registry, self.revisions, self.queue.add)
        self._records = Records(client, cache)
        self._writer = StatusWriter(client, cache)
        self._supervisors: dict[ObjectKey, Supervisor] = {}

        cache.skills.subscribe(self._skill_changed)
        cache.config_maps.subscribe(self._queue_readers_of)
        cache.runs.subscribe(self._queue_skill_of)
        for store in cache.skill_parts:
            store.subscribe(self._queue_skill_of)
        cache.policies.subscribe(lambda _: self._provenance.policies_changed())
        cache.policies.subscribe(lambda _: self.queue_all())
        cache.api_server_endpoints.subscribe(lambda _: self.queue_all())
        cache.installation.subscribe(self._installation_changed)
        cache.claims.subscribe(lambda claim: self.queue_all(claim.key.namespace))
        on_new_bounds(cache, self.queue_all)

    async def reconcile(self, key: ObjectKey) -> float | None:
        """Returns the seconds after which the skill must be reconciled again, if it must."""
        self._has_begun = True
        self._edited.discard(key)
        claim = await self._generator.reconcile(key)
        skill = self._cache.skills.get(*key)
        if not skill or skill.metadata.deleted_at:
            return await self._clean_up(key)

        loaded, record_warnings = self._records.load(skill), []
        try:
            if not await self._records.ensure(key, loaded.state):
                return _RECHECK_SECONDS
        except ApiError as error:
            if not error.refused:
                raise
            record_warnings = [f"{NOT_RECORDED}: {error}"]

        warnings = record_warnings + await self.workloads.apply_caller(key.namespace)
        source = await self._read_source(skill, claim, loaded, warnings)
        observed = await self._observe(skill, loaded.state, source)

        state, actions, status = self._filter.decide(key, loaded.state, observed, time.time())
        # A warm pod comes first, since a call may be waiting. No route leads to it yet.
        await self.workloads.start_warm(observed.revisions, actions.replicas)

        # In this order, a crash at any point leaves no route to what the record does not know,
        # and no route without its pods.
        await self._save_state(skill, state)
        await self._save_provenance(skill, loaded.state, state, actions)
        await self._writer.save_status(skill, self._with_models(key, status, observed))
        await self._records.delete(loaded.superseded)
        applied = await self.workloads.apply(key, observed.revisions, actions.replicas)
        await self.revisions.prune(key.namespace, actions.prune)

        if delay := self._supervisor(key).act(state, actions, observed, self._runners(observed)):
            return delay
        settled = applied and not claim.orphaned and not record_warnings
        return None if settled else _RECHECK_SECONDS

    async def review(self, key: ObjectKey) -> None:
        """Queues a skill if what the gateways have reported would change a decision."""
        if self.queue.is_waiting(key) or self._filter.would_change(key, time.time()):
            self.queue.add(key)

    async def _read_source(
        self, skill: CachedSkill, claim: ConfigMapClaim, loaded: LoadedState, warnings: list[str]
    ) -> Source:
        if loaded.problem:
            return Source(problem=loaded.problem, warnings=warnings)
        granted = ceiling(self._cache.policies, self._platform, skill.key)
        source = await self._sources.current(skill, claim, loaded.state.tags, granted)
        return replace(source, warnings=warnings + source.warnings)

    async def _observe(self, skill: CachedSkill, state: State, source: Source) -> Observed:
        """Gathers all that the step needs from the cache and the runners."""
        key, command = skill.key, read_command(skill)
        routed = state.serving | {share.revision for share in skill.status.traffic}
        wanted = state.named | routed | self.workloads.present(key) | self.feedback.in_use(key)
        if source.revision:
            wanted.add(source.revision)
        if command:
            wanted.add(command.revision)
        granted = ceiling(self._cache.policies, self._platform, key)
        stored, revisions = await self.revisions.load(key, wanted), {}
        is_new = command and not (state.answer and state.answer.id == command.id)
        asked_for = command.revision if command and is_new else None
        signed = await self._provenance.with_current_signatures(key, stored, granted, asked_for)
        for name, revision in signed.items():
            workload = self.workloads.observe(revision, routed)
            revisions[name] = self._supervisor(key).with_verdict(workload)
        users = [user for user in self._dependants.of(key) if user.namespace == key.namespace]
        is_edited = source.revision not in state.serving
        return Observed(
            source,
            revisions,
            kept=self.revisions.kept(key),
            command=command,
            disabled=state.disabled,
            status=skill.status,
            policy_violations=granted.violations,
            fit_to_policy=granted.fitted,
            policy_faults=granted.faults,
            graph=await self.neighbours.graph_for(*(each.revision for each in revisions.values())),
            dependants=await self.neighbours.nodes(users) if is_edited else (),
            ranges=self._dependants.ranges_for(key),
        )

    def _with_models(self, key: ObjectKey, status: SkillStatus, observed: Observed) -> SkillStatus:
        """Adds what the policies grant of the models, which gateways read from the status."""
        wanted = [each.revision.settings.model_requirements for each in observed.revisions.values()]
        if not (requirements := next(filter(None, wanted), None)):
            return status
        access = model_access(ceiling(self._cache.policies, self._platform, key))
        lack = why_no_model(requirements, access, self._platform.models)
        warnings = [*filter(None, [lack]), *status.warnings][:MAX_WARNINGS]
        return status.model_copy(update={"models": access, "warnings": warnings})

    async def _save_state(self, skill: CachedSkill, state: State) -> None:
        self._records.assign_serial(skill, state)
        await self._writer.save_state(skill, state)
        await self._records.save(skill.key, state, self._sources.note(skill.key))

    async def _save_provenance(
        self, skill: CachedSkill, before: State, state: State, actions: Actions
    ) -> None:
        key, routed = skill.key, {share.revision for share in skill.status.traffic}
        for name, act in acts_of(
            before, state, read_command(skill), read_sender(skill), time.time()
        ):
            await self._provenance.record_act(key, name, act)
        await self._writer.remove_sender(skill)
        for name in {share.revision for share in actions.traffic} - routed:
            await self._provenance.record_policies(
                key, name, policy_names(self._cache.policies, key)
            )

    def _supervisor(self, key: ObjectKey) -> Supervisor:
        if key not in self._supervisors:
            wake = partial(self.queue.add, key)
            read_files = partial(self.revisions.files, key.namespace)
            self._supervisors[key] = Supervisor(self._runner_client, wake, read_files)
        return self._supervisors[key]

    def _runners(self, observed: Observed) -> list[Runner]:
        revisions = (each.revision for each in observed.revisions.values())
        return [runner for revision in revisions for runner in self.workloads.runners(revision)]

    async def _clean_up(self, key: ObjectKey) -> float | None:
        """Removes what a deleted Skill leaves behind. Its records and revisions go a week later."""
        if supervisor := self._supervisors.pop(key, None):
            supervisor.close()
        self._sources.forget(key)
        self._filter.forget(key)
        self._provenance.forget(key)
        self.revisions.forget(key)
        self._writer.forget(key)
        await self.workloads.remove(key)
        return await self._records.expire(key)

    def queue_all(self, namespace: str = "") -> None:
        """Queues every Skill of a namespace, or of all namespaces."""
        for key in self._cache.skills_in(namespace):
            self.queue.add(key)

    def _skill_changed(self, changed: CachedSkill) -> None:
        """Queues the skill, and those for which what it serves or uses may now decide otherwise."""
        skill = self._cache.skills.get(*changed.key)
        status = skill.status if skill and not skill.metadata.deleted_at else None
        for key in (changed.key, *sorted(self._dependants.update(changed.key, status))):
            self.queue.add(key)

    def _queue_readers_of(self, config_map: CachedConfigMap) -> None:
        keys = [skill.key for skill in self._cache.skills.of(config_map.key)]
        if claimed := config_map.label(names.SKILL_LABEL):
            keys.append(ObjectKey(config_map.key.namespace, claimed))
        for key in keys:
            if self._has_begun:  # The first list holds no edits.
                self._edited.add(key)
            self.queue.add(key)

    def _queue_skill_of(self, part: CachedObject) -> None:
        if part.skill:
            self.queue.add(ObjectKey(part.key.namespace, part.skill))
        elif part.key.name in SHARED_NAMES:
            self.queue_all(part.key.namespace)

    def _installation_changed(self, role: CachedObject) -> None:
        if role.key.name == names.INSTALLATION_ROLE:
            self.queue_all()

    def _urgency(self, key: ObjectKey) -> int:
        """Puts first a skill whose calls wait, then one that is edited, and then one in use."""
        cache, skill = self._cache, self._cache.skills.get(*key)
        has_calls, pods = self.feedback.has_calls(key), cache.pods.of(key)
        if has_calls and not any(pod.ready for pod in pods):
            return 3
        if skill and self._is_being_edited(skill):
            return 2
        commands = names.COMMAND_ANNOTATION, names.DISABLED_ANNOTATION
        was_commanded = skill and any(map(skill.annotation, commands))
        return bool(pods or cache.deployments.of(key) or cache.runs.of(key) or was_commanded)

    def _is_being_edited(self, skill: CachedSkill) -> bool:
        """Says whether a skill that serves has an edit which is unread, or is being checked."""
        status, progress = skill.status, skill.status.condition("Reconciling")
        is_unread = (
            skill.key in self._edited or status.observed_generation < skill.metadata.generation
        )
        return bool(status.traffic and (is_unread or (progress and progress.reason == "Starting")))
