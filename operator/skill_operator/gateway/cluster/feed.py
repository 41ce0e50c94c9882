"""Fills the route table from Skills, their routed revisions and their Pods."""

import asyncio
import time

from skill_operator.api import names
from skill_operator.api.models import ModelAccess
from skill_operator.api.platform import Platform
from skill_operator.api.provenance import Provenance
from skill_operator.api.revision import Revision
from skill_operator.api.skill import SkillStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.routes import RouteTable
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.cached.skill import CachedSkillStatus
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import POD, REVISION, RUN, SKILL
from skill_operator.kube.store import Store
from skill_operator.kube.stored_bundles import StoredBundles

_START_PATIENCE_SECONDS = 30


class Feed:
    def __init__(self, client: KubeClient, platform: Platform) -> None:
        self._client = client
        self.routes = RouteTable(platform.default_namespace, StoredBundles(client).read_files)
        self._queue = WorkQueue(urgent=lambda key: self.routes.get(key) is not None)
        self._skills = Store(SKILL, CachedSkillStatus)
        self._skills.subscribe(lambda skill: self._queue.add(skill.key))
        selector = f"{names.MANAGED_SELECTOR},!{names.RUN_LABEL}"
        self._pods = Store(POD, CachedPod, selector=selector)
        self._pods.subscribe(self._pod_changed)
        self.runs = Store(RUN, CachedRun)
        self._informers = [
            informer
            for store in (self._skills, self._pods, self.runs)
            for informer in Informer.for_each(client, store, platform.namespaces)
        ]
        self._unapplied: set[ObjectKey] = set()
        """The skills whose revisions the API server has failed to send."""

    def stale_seconds(self) -> float:
        return max(informer.stale_seconds for informer in self._informers)

    def model_access(self, key: ObjectKey) -> ModelAccess:
        route = self.routes.get(key)
        return (route and route.status.models) or ModelAccess()

    async def read_provenance(self, revision: Revision) -> Provenance:
        """Asks the API server about an artifact, which may have been signed since it was routed."""
        if not revision.artifact:
            return revision.provenance
        try:
            body = await self._client.get(REVISION, revision.namespace, revision.name)
        except ApiError as error:
            raise Failure(ErrorKind.UNAVAILABLE, "its signatures cannot be read now") from error
        return Revision.from_object(body).provenance if body else revision.provenance

    async def run(self) -> None:
        watches = (informer.run() for informer in self._informers)
        await asyncio.gather(self._queue.run(self._apply, workers=8), *watches)

    async def synced(self) -> None:
        """Waits until the route table holds every skill that existed at the start."""
        for informer in self._informers:
            await informer.synced.wait()
        # It waits for a temporary failure to end, so that no skill is missing at the first call.
        deadline = time.monotonic() + _START_PATIENCE_SECONDS
        while len(self._queue) or (self._unapplied and time.monotonic() < deadline):
            await asyncio.sleep(0.05)

    async def _apply(self, key: ObjectKey) -> None:
        """Updates one skill's route, and fetches the revisions that it does not hold yet."""
        skill, old = self._skills.get(*key), self.routes.get(key)
        self._unapplied.discard(key)
        if not skill or skill.metadata.deleted_at:
            self.routes.remove(key)
            return
        status = skill.status
        if status.observed_generation < 0 and old:
            # The status was lost, not the skill. The controller will write it again.
            status = old.status
        try:
            revisions = await self._fetch_new_revisions(key, status)
        except ApiError as error:
            if not error.refused:
                self._unapplied.add(key)
            raise
        self.routes.put(key, status, revisions, disabled=skill.disabled)
        self.routes.set_pods(key, self._addresses)

    async def _fetch_new_revisions(self, key: ObjectKey, status: SkillStatus) -> list[Revision]:
        route = self.routes.get(key)
        known = {target.revision.uid for target in route.targets} if route else set()
        revisions = []
        for share in status.traffic:
            if share.uid in known:
                continue
            if body := await self._client.get(REVISION, key.namespace, share.revision):
                revisions.append(Revision.from_object(body))
        return revisions

    def _pod_changed(self, pod: CachedPod) -> None:
        self.routes.set_pods(ObjectKey(pod.key.namespace, pod.skill or ""), self._addresses)

    def _addresses(self, revision: Revision) -> list[str]:
        """Returns the ready pods, or else the running ones, since a probe lags by a second."""
        pods = [
            pod
            for pod in self._pods.of(ObjectKey(revision.namespace, revision.skill))
            if pod.label(names.REVISION_LABEL) == revision.name
            if pod.address and pod.running and not pod.terminating
        ]
        ready = [pod for pod in pods if pod.ready]
        return [f"{pod.address}:{names.HTTP_PORT}" for pod in ready or pods]
