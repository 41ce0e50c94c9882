"""Gives each revision the children that a rollout step asked for, and removes the rest."""

import time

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
from skill_operator.controller.resources.code import code
from skill_operator.controller.resources.deployment import deployment
from skill_operator.controller.resources.job import for_job
from skill_operator.controller.resources.pod import pod_template
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.controller.workloads.applier import Applier
from skill_operator.controller.workloads.health import assess, pods_fail
from skill_operator.controller.workloads.locks import LockResolver
from skill_operator.controller.workloads.upgrades import UpgradeLimiter
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import missing_secret
from skill_operator.kube.kinds import DEPLOYMENT, SKILL, Object, key_of, label, owner_reference
from skill_operator.rollout.model import ObservedRevision, Reason, because


def runner_of(pod: Object, revision: Revision, run: Object | None = None) -> Runner:
    identity = f"{pod['metadata']['uid']}/{pod['restarts']}"
    address = f"{pod['address']}:{names.HTTP_PORT}"
    if not label(pod, names.RUN_LABEL):
        return Runner(identity, revision, address, pod["running"] and not pod["leaving"])
    due = bool(
        run and run["status"].phase == "Running" and run["status"].pod == pod["metadata"]["uid"]
    )
    return Runner(identity, for_job(revision, pod), address, ready=False, due=due)


class Workloads:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        revisions: Revisions,
        platform: Platform,
        runner_client: RunnerClient,
        locks: LockResolver,
    ) -> None:
        self._cache, self._revisions, self._platform, self._runner_client = (
            cache,
            revisions,
            platform,
            runner_client,
        )
        self._applier, self._locks = Applier(client, cache), locks
        self._client, self._upgrades = client, UpgradeLimiter(cache.deployments)
        self._refusals: dict[ObjectKey, dict[str, Reason]] = {}

    def present(self, key: ObjectKey) -> set[str]:
        """The revisions that have a Deployment, pods or unfinished runs."""
        bodies = self._cache.deployments.of(key) + self._cache.pods.of(key)
        found = [label(body, names.REVISION_LABEL) for body in bodies]
        found += [run["status"].revision for run in self._cache.unfinished_runs(key)]
        return set(filter(None, found))

    def _pods(self, revision: Revision) -> list[Object]:
        pods = self._cache.pods.of(ObjectKey(revision.namespace, revision.skill))
        return [pod for pod in pods if label(pod, names.REVISION_LABEL) == revision.name]

    def runners(self, revision: Revision) -> list[Runner]:
        runners = []
        for pod in self._pods(revision):
            run_name = label(pod, names.RUN_LABEL)
            run = self._cache.runs.get(revision.namespace, run_name) if run_name else None
            if pod["address"]:
                runners.append(runner_of(pod, revision, run))
        return runners

    def observe(self, revision: Revision, *, routed: bool) -> ObservedRevision:
        key = ObjectKey(revision.namespace, revision.skill)
        return assess(
            revision,
            self._cache.deployments.get(revision.namespace, revision.name),
            [pod for pod in self._pods(revision) if not label(pod, names.RUN_LABEL)],
            [run for run in self._cache.runs.of(key) if run["status"].revision == revision.name],
            fault=self._refusals.get(key, {}).get(revision.name) or self._locks.failure(revision),
            routed=routed,
            now=time.time(),
        )

    async def apply(
        self, key: ObjectKey, seen: dict[str, ObservedRevision], replicas: dict[str, int]
    ) -> bool:
        """False if something must be tried again. If it was refused, `observe` then says why."""
        refusals, done = {}, True
        for name, count in replicas.items():
            try:
                done &= await self._provide(revision := seen[name].revision, count)
                unmounted = [pod for pod in self._pods(revision) if not pod["running"]]
                if unmounted and revision.settings.permissions.secrets:
                    done = False
                    if cause := await missing_secret(self._client, unmounted[0]):
                        refusals[name] = pods_fail(revision, cause)
            except ApiError as error:
                if not error.refused:
                    raise
                refusals[name] = because("CannotCreate", f"Cannot set up {name}: {error}")
        self._refusals.pop(key, None)
        if refusals:
            self._refusals[key] = refusals
        for store in self._cache.children.values():
            for body in store.of(key):
                owner = label(body, names.REVISION_LABEL)
                if owner and label(body, names.MANAGED_LABEL) and owner not in replicas:
                    await self._applier.delete(store, body)
        return done and not refusals

    async def _provide(self, revision: Revision, count: int) -> bool:
        deployments = self._cache.deployments
        existing = deployments.get(revision.namespace, revision.name)
        if revision.awaits_lock:
            self._locks.start(revision)
            return False
        if count or existing or self._applier.exists(code(revision)):
            await self.prepare(revision)
        if not count and existing and revision.mode == "job":
            await self._applier.delete(deployments, existing)
        elif count or existing:
            template = pod_template(revision, self._platform, self._runner_client.signing_key)
            wanted = self._owned(revision, deployment(revision, template, count))
            revisions, keys = self._cache.revisions, self._runner_client.signing_keys
            locked_out = all(
                pod["leaving"] or holds_another_key(pod, revisions, keys)
                for pod in self._pods(revision)
            )
            if not self._upgrades.allow(existing, wanted, urgent=locked_out):
                if existing and existing["replicas"] != count:
                    scale = {"spec": {"replicas": count}}
                    deployments.put(await self._client.patch(DEPLOYMENT, *key_of(wanted), scale))
                return False
            await self._applier.apply(wanted)
        return True

    async def prepare(self, revision: Revision) -> None:
        """Makes all that a pod of this revision needs."""
        files = code(revision)
        if not self._applier.exists(files):
            files["binaryData"] = {"bundle.tar.gz": await self._revisions.bundle(revision)}
        granted = ceiling(self._cache.policies, self._platform, revision.namespace)
        around = self._cache.address_finder.cluster_addresses(self._platform.namespace)
        own = [*network.own_policy(revision, granted, around), *rbac.own_identity(revision), files]
        for wanted in (
            network.shared_policy(revision.namespace, self._platform.namespace),
            rbac.shared_account(revision.namespace),
            *(self._owned(revision, child) for child in own),
        ):
            await self._applier.apply(wanted)

    def _owned(self, revision: Revision, child: Object) -> Object:
        """The Skill owns it, so that pods and rights go with the Skill even with no controller."""
        if not (skill := self._cache.skills.get(revision.namespace, revision.skill)):
            raise Retry("the Skill was deleted")
        owner = owner_reference(SKILL, revision.skill, skill["metadata"]["uid"])
        return child | {"metadata": child["metadata"] | {"ownerReferences": [owner]}}

    async def forget(self, key: ObjectKey) -> None:
        """A finalizer can hold the garbage collector back, and it leaves the shared objects."""
        await self.apply(key, {}, {})
        namespace = key.namespace
        for store in self._cache.children.values():
            shared = store.get(namespace, names.SHARED_NAME)
            if shared and label(shared, names.MANAGED_LABEL) and not self._inhabited(namespace):
                await self._applier.delete(store, shared)

    def _inhabited(self, namespace: str) -> bool:
        stores = self._cache.skills, self._cache.pods, self._cache.deployments
        return any(body["metadata"]["namespace"] == namespace for s in stores for body in s)
