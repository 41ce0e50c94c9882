"""Lends a revision that has no pod one from the warm pool, until its Deployment is ready.

A claim is the pod's labels, so gateways and a new leader find it as they find any other pod.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from skill_operator.api import names
from skill_operator.api.revision import Revision
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Retry
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.metadata import labels
from skill_operator.controller.resources.warm_pod import token_subject
from skill_operator.controller.workloads.owners import owned
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import POD

log = logging.getLogger(__name__)

_FIRST_CALL_SECONDS, _HEAD_START_SECONDS = 0.25, 5
"""Starting a pod would take processors from the call that waits. So a revision's own pod is made
a moment after the claimed one is prepared, or when the head start is over."""


@dataclass(frozen=True)
class _Load:
    began: float
    task: asyncio.Task[bool]
    """It tells whether the runner has taken the revision."""

    @property
    def failed(self) -> bool:
        return self.task.done() and not self.task.result()


class WarmStarts:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        runner_client: RunnerClient,
        assignment_for: Callable[[Revision], Awaitable[bytes]],
        wake: Callable[[ObjectKey], object],
    ) -> None:
        self._client, self._cache, self._runner_client = client, cache, runner_client
        self._assignment_for, self._wake = assignment_for, wake
        self._loads: dict[ObjectKey, dict[str, _Load]] = {}
        """By skill and revision. One that failed stays, so that no second pod is spent on it."""

    async def begin(self, revision: Revision, candidates: list[CachedPod]) -> None:
        """Claims one of the candidates, unless the revision has had a pod, and loads it."""
        skill = ObjectKey(revision.namespace, revision.skill)
        if revision.name in self._loads.get(skill, ()):
            return
        pod = next((pod for pod in self._claimed(skill, revision.name) if pod.running), None)
        if not (pod or candidates):
            return
        assignment = asyncio.ensure_future(self._assignment_for(revision))
        try:
            pod = pod or await self._claim(revision, candidates)
        finally:
            if not pod:
                assignment.cancel()
        if pod:
            task = asyncio.create_task(self._load(revision, pod, assignment))
            task.add_done_callback(lambda _: self._wake(skill))
            self._loads.setdefault(skill, {})[revision.name] = _Load(time.monotonic(), task)

    def is_preparing(self, revision: Revision) -> bool:
        """Says whether a claimed pod should still have the node's processors to itself."""
        load = self._loads.get(ObjectKey(revision.namespace, revision.skill), {}).get(revision.name)
        if not load or load.task.done():
            return False
        return time.monotonic() - load.began < _HEAD_START_SECONDS

    async def retire(
        self, skill: ObjectKey, replicas: dict[str, int], blocked: Collection[str] = ()
    ) -> None:
        """Deletes the claimed pods that are no longer needed. Each finishes its calls first.

        The `blocked` revisions must start their own pods first, and may need the room for that.
        """
        loads = self._loads.pop(skill, {})
        for name in [name for name in loads if not replicas.get(name)]:
            loads.pop(name).task.cancel()
        if loads:
            self._loads[skill] = loads
        pods = self._cache.pods.of(skill)
        own = [
            pod for pod in pods if not (pod.label(names.WARM_LABEL) or pod.label(names.RUN_LABEL))
        ]
        for pod in self._claimed(skill):
            name = pod.label(names.REVISION_LABEL) or ""
            ready = sum(each.ready and each.label(names.REVISION_LABEL) == name for each in own)
            if (
                pod.ended
                or name in blocked
                or ready >= replicas.get(name, 0)
                or (name in loads and loads[name].failed)
            ):
                await self._client.delete(POD, pod.metadata)

    def _claimed(self, skill: ObjectKey, revision: str | None = None) -> list[CachedPod]:
        return [
            pod
            for pod in self._cache.pods.of(skill)
            if pod.label(names.WARM_LABEL) and not pod.terminating
            if revision in (None, pod.label(names.REVISION_LABEL))
        ]

    async def _claim(self, revision: Revision, candidates: list[CachedPod]) -> CachedPod | None:
        """The write is conditional, so of two that claim one pod, only the first gets it."""
        claim = owned(
            self._cache, revision, {"kind": POD.name, "metadata": {"labels": labels(revision)}}
        )
        for pod in candidates:
            try:
                body = await self._client.patch_if_unchanged(POD, pod.metadata, claim)
            except ApiError as error:
                if error.status not in (404, 409):
                    log.warning("cannot claim the warm pod %s: %s", "/".join(pod.key), error)
                    return None
            else:
                self._cache.pods.put(body)
                return pod
        return None

    async def _load(self, revision: Revision, pod: CachedPod, assignment: Awaitable[bytes]) -> bool:
        """Sending it twice does no harm, so a new leader need not know whether the last one did."""
        waiting = replace(revision, uid=token_subject(*pod.key))
        runner = Runner(pod.uid, waiting, f"{pod.address}:{names.HTTP_PORT}", ready=True)
        try:
            await self._runner_client.load(runner, await assignment)
        except (NotStarted, Failure, ApiError, Retry) as error:
            cause = str(error) or "its runner refused"
            log.warning(
                "%s cannot start in the pod %s: %s", revision.name, "/".join(pod.key), cause
            )
            return False
        await asyncio.sleep(_FIRST_CALL_SECONDS)
        return True
