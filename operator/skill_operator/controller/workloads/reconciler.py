"""Gives each revision the children that a rollout step asked for, and removes the rest."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import chain, product

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Retry
from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.key_rotation import holds_another_key
from skill_operator.controller.policies import ceiling
from skill_operator.controller.resources import network, rbac
from skill_operator.controller.resources.code import code_config_map
from skill_operator.controller.resources.deployment import deployment
from skill_operator.controller.resources.job import with_job_token
from skill_operator.controller.resources.pod import pod_template, size_of
from skill_operator.controller.resources.warm_pod import PodKind, assignment, kind_of
from skill_operator.controller.workloads.applier import Applier
from skill_operator.controller.workloads.cluster_addresses import AddressFinder
from skill_operator.controller.workloads.health import assess, lacks_room_for_pod, pods_fail
from skill_operator.controller.workloads.locks import LockResolver
from skill_operator.controller.workloads.owners import owned, owned_by_installation
from skill_operator.controller.workloads.surroundings import surroundings_of
from skill_operator.controller.workloads.upgrades import UpgradeLimiter
from skill_operator.controller.workloads.warm_pools import WarmPools
from skill_operator.controller.workloads.warm_starts import WarmStarts
from skill_operator.kube.cached.children import CachedDeployment
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import mount_fault
from skill_operator.kube.kinds import DEPLOYMENT, REVISION, SKILL, Object
from skill_operator.policy.grants import Ceiling
from skill_operator.policy.resources import PodSize
from skill_operator.rollout.model import ObservedRevision
from skill_operator.rollout.state import Reason, because
from skill_operator.runner.config import BUNDLE_FILE

SHARED_NAMES = (names.SHARED_NAME, names.CALLER_ACCOUNT)
"""The names of the objects that a namespace has for as long as it has a skill."""


def runner_of(pod: CachedPod, revision: Revision, run: CachedRun | None = None) -> Runner:
    """Describes the runner in a pod. For a Job's pod, `run` says whether its call should start."""
    identity, address = f"{pod.uid}/{pod.restarts}", f"{pod.address}:{names.HTTP_PORT}"
    if not pod.label(names.RUN_LABEL):
        return Runner(identity, revision, address, pod.running and not pod.terminating)
    has_run_to_start = (
        run is not None and run.status.phase == "Running" and run.status.pod == pod.uid
    )
    return Runner(
        identity,
        with_job_token(revision, pod.metadata.labels),
        address,
        ready=False,
        has_run_to_start=has_run_to_start,
    )


class Workloads:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        platform: Platform,
        runner_client: RunnerClient,
        locks: LockResolver,
        wake: Callable[[ObjectKey], object],
    ) -> None:
        self._client, self._cache, self._platform = client, cache, platform
        self._runner_client, self._locks = runner_client, locks
        self._applier = Applier(client, cache)
        self._upgrades = UpgradeLimiter(cache.deployments)
        self._addresses = AddressFinder(cache.api_server_endpoints, platform.open_shift)
        self.warm_pools = WarmPools(client, cache, platform, runner_client)
        self._warm_starts = WarmStarts(client, cache, runner_client, self._assignment, wake)
        self._faults: dict[ObjectKey, dict[str, Reason]] = {}
        """What the last `apply` of each skill ran into, by revision."""

    def present(self, skill: ObjectKey) -> set[str]:
        """Returns the names of the revisions that have a Deployment, pods or unfinished runs."""
        children = [*self._cache.deployments.of(skill), *self._cache.pods.of(skill)]
        revisions = [child.label(names.REVISION_LABEL) for child in children]
        revisions += [run.status.revision for run in self._cache.unfinished_runs(skill)]
        return set(filter(None, revisions))

    def ceiling(self, revision: Revision) -> Ceiling:
        skill = ObjectKey(revision.namespace, revision.skill)
        return ceiling(self._cache.policies, self._platform, skill)

    def template(self, revision: Revision, *, once: bool = False) -> Object:
        signing_key, granted = self._runner_client.signing_key, self.ceiling(revision)
        around = surroundings_of(self._cache, revision)
        return pod_template(revision, self._platform, signing_key, granted, around, once=once)

    def _size(self, revision: Revision) -> PodSize:
        around = surroundings_of(self._cache, revision)
        return size_of(revision, self._platform, self.ceiling(revision), around)

    def _kind(self, revision: Revision) -> PodKind | None:
        return kind_of(revision, self._platform, self._size)

    def _pods(self, revision: Revision) -> list[CachedPod]:
        pods = self._cache.pods.of(ObjectKey(revision.namespace, revision.skill))
        return [pod for pod in pods if pod.label(names.REVISION_LABEL) == revision.name]

    def runners(self, revision: Revision) -> list[Runner]:
        runners = []
        for pod in self._pods(revision):
            run_name = pod.label(names.RUN_LABEL)
            run = self._cache.runs.get(revision.namespace, run_name) if run_name else None
            if pod.address:
                runners.append(runner_of(pod, revision, run))
        return runners

    def observe(self, revision: Revision, routed: Collection[str]) -> ObservedRevision:
        """`routed` names the skill's revisions that take calls."""
        skill = ObjectKey(revision.namespace, revision.skill)
        found = assess(
            revision,
            self._cache.deployments.get(revision.namespace, revision.name),
            self._pods(revision),
            [run for run in self._cache.runs.of(skill) if run.status.revision == revision.name],
            fault=self._faults.get(skill, {}).get(revision.name) or self._locks.failure(revision),
            routed=revision.name in routed,
            replaces=bool(routed) and revision.name not in routed,
            now=time.time(),
        )
        return replace(found, slots=self._size(revision).slots if revision.has_pods else None)

    async def start_warm(
        self, observed: dict[str, ObservedRevision], replicas: dict[str, int]
    ) -> None:
        """Gives each revision that is to get its first pod one from the warm pool, if it can."""
        for name, count in replicas.items():
            found, revision = observed[name], observed[name].revision
            is_first = count and not (found.replicas or found.needs_own_pod)
            if is_first and (kind := self._kind(revision)):
                candidates = self.warm_pools.ready(revision.namespace, kind)
                await self._warm_starts.begin(revision, candidates)

    async def _assignment(self, revision: Revision) -> bytes:
        if revision.installs_packages or revision.artifact:
            await self.prepare(revision)  # Its NetworkPolicy lets the pod look up a gateway.
        signing_key, size = self._runner_client.signing_key, self._size(revision)
        return assignment(revision, self._platform, signing_key, size, await self._bundle(revision))

    async def _bundle(self, revision: Revision) -> str:
        stored = await self._client.request("GET", REVISION.path(revision.namespace, revision.name))
        return str(stored["spec"]["bundle"])

    async def apply(
        self, skill: ObjectKey, observed: dict[str, ObservedRevision], replicas: dict[str, int]
    ) -> bool:
        """Gives each revision in `replicas` its children, and deletes those of all others.

        Returns False if it must be called again. If something was refused, `observe` says why.
        """
        faults, done = {}, True
        for name, count in replicas.items():
            revision = observed[name].revision
            # Beside another revision it does not wait, so that a refusal is known before the swap.
            if count == len(replicas) == 1 and self._warm_starts.is_preparing(revision):
                done = False
                continue
            try:
                done &= await self._apply_revision(revision, count)
                if pod := self._pod_mounting(revision):
                    done = False
                    if cause := await mount_fault(self._client, pod.metadata):
                        faults[name] = pods_fail(revision, cause)
            except ApiError as error:
                if not error.refused:
                    raise
                faults[name] = because("CannotCreate", f"Cannot set up {name}: {error}")
        self._faults.pop(skill, None)
        if faults:
            self._faults[skill] = faults
        await self._delete_children(skill, keep=replicas.keys())
        blocked = [name for name in replicas if observed[name].needs_own_pod]
        await self._warm_starts.retire(skill, replicas, blocked)
        seen = (observed[name].fault for name, count in replicas.items() if count)
        is_crowded = any(fault and lacks_room_for_pod(fault.message) for fault in seen)
        self.warm_pools.give_way(SKILL, skill, is_crowded)
        await self._expect(skill, [observed[name].revision for name in replicas])
        return done and not faults

    async def _expect(self, skill: ObjectKey, revisions: list[Revision]) -> None:
        """Tells the pool what the skill would claim, once the namespace can confine such a pod."""
        kind = next(filter(None, map(self._kind, revisions)), None)
        try:
            if kind:
                await self._apply_shared(skill.namespace)
        except ApiError as error:
            if not error.refused:
                raise
            kind = None
        self.warm_pools.expect(skill, kind)

    async def apply_caller(self, namespace: str) -> list[str]:
        """Makes the account as which a team calls. Skills serve without it, so a refusal warns."""
        if namespace == self._platform.namespace:
            return []
        try:
            for wanted in rbac.caller_identity(namespace):
                await self._applier.apply(owned_by_installation(self._cache, wanted))
        except ApiError as error:
            if not error.refused:
                raise
            return [f"`skillctl` cannot call as this namespace's {names.CALLER_ACCOUNT}: {error}"]
        return []

    def _pod_mounting(self, revision: Revision) -> CachedPod | None:
        """Returns a pod that may be waiting for a Secret or a volume. Its status would not say."""
        permissions = revision.settings.permissions
        if not (permissions.secrets or permissions.credentials or permissions.volumes):
            return None
        waiting = (pod for pod in self._pods(revision) if not (pod.running or pod.ended))
        return next(waiting, None)

    async def _apply_revision(self, revision: Revision, count: int) -> bool:
        existing = self._cache.deployments.get(revision.namespace, revision.name)
        if revision.awaits_lock:
            self._locks.start(revision)
            return False
        if count or existing or self._applier.exists(code_config_map(revision)):
            await self.prepare(revision)
        if not count and existing and revision.mode == "job":
            await self._applier.delete(self._cache.deployments, existing)
        elif count or existing:
            return await self._apply_deployment(revision, existing, count)
        return True

    async def _apply_deployment(
        self, revision: Revision, existing: CachedDeployment | None, count: int
    ) -> bool:
        """Returns False while a new pod template waits for its turn. Scaling never waits."""
        template = self.template(revision)
        restarted_at = existing.restarted_at if existing else None
        wanted = owned(self._cache, revision, deployment(revision, template, count, restarted_at))
        signing_keys = self._runner_client.signing_keys
        unreachable = all(
            pod.terminating or holds_another_key(pod, self._cache.revisions, signing_keys)
            for pod in self._pods(revision)
        )
        if self._upgrades.allow(existing, wanted, urgent=unreachable):
            await self._applier.apply(wanted)
            return True
        if existing and existing.replicas != count:
            scale = {"spec": {"replicas": count}}
            self._cache.deployments.put(await self._client.patch(DEPLOYMENT, *existing.key, scale))
        return False

    async def prepare(self, revision: Revision) -> None:
        """Applies all that a pod of the revision needs: network policies, identity and code."""
        if revision.awaits_lock:
            raise Retry("the revision's packages are not locked yet")
        files = code_config_map(revision)
        if not revision.artifact and not self._applier.exists(files):
            files["binaryData"] = {BUNDLE_FILE: await self._bundle(revision)}
        granted = self.ceiling(revision)
        egress = network.egress_policy(revision, granted, self._addresses.cluster_addresses())
        await self._apply_shared(revision.namespace)
        for child in (*egress, *rbac.own_identity(revision), files):
            await self._applier.apply(owned(self._cache, revision, child))

    async def _apply_shared(self, namespace: str) -> None:
        await self._applier.apply(network.shared_policy(namespace, self._platform.namespace))
        await self._applier.apply(rbac.shared_account(namespace))

    async def _delete_children(self, skill: ObjectKey, *, keep: Collection[str]) -> None:
        for store in self._cache.children.values():
            for child in store.of(skill):
                revision = child.label(names.REVISION_LABEL)
                if revision and revision not in keep and child.label(names.MANAGED_LABEL):
                    await self._applier.delete(store, child)

    async def remove(self, skill: ObjectKey) -> None:
        """Deletes a deleted Skill's children, and the shared ones after the namespace's last Skill.

        The garbage collector is not enough: a finalizer stops it, and it leaves what is shared.
        """
        self._faults.pop(skill, None)
        await self._delete_children(skill, keep=())
        await self._warm_starts.retire(skill, {})
        self.warm_pools.expect(skill, None)
        self.warm_pools.give_way(SKILL, skill, False)
        for store, name in product(self._cache.children.values(), SHARED_NAMES):
            shared = store.get(skill.namespace, name)
            if shared and shared.label(names.MANAGED_LABEL) and not self._in_use(skill.namespace):
                await self._applier.delete(store, shared)

    def _in_use(self, namespace: str) -> bool:
        everything = chain(self._cache.skills, self._cache.pods, self._cache.deployments)
        return any(each.key.namespace == namespace and not _waits(each) for each in everything)


def _waits(cached: CachedObject) -> bool:
    """Says whether it is an empty pod of a warm pool, which goes with the last skill."""
    return bool(cached.label(names.WARM_LABEL)) and not cached.skill
