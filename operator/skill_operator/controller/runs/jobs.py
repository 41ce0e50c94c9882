"""A run's Job and pod: makes them, finds them, says why they are stuck, and removes them."""

import time

from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.base.clock import seconds_since
from skill_operator.base.errors import Failure
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.job import job, job_name
from skill_operator.controller.runs import failures
from skill_operator.controller.workloads.reconciler import Workloads
from skill_operator.kube.cached.children import CachedJob
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import events_about
from skill_operator.kube.kinds import JOB


class Jobs:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        workloads: Workloads,
        platform: Platform,
        runner_client: RunnerClient,
    ) -> None:
        self._client, self._cache, self._workloads = client, cache, workloads
        self._platform, self._runner_client = platform, runner_client

    def _job(self, run: CachedRun) -> CachedJob | None:
        return self._cache.jobs.get(run.key.namespace, job_name(run))

    def pod(self, run: CachedRun) -> CachedPod | None:
        """Once one is recorded, no other will do."""
        for pod in self._cache.pods.of(run.skill_key):
            owners = [owner.name for owner in pod.metadata.owners]
            recorded = run.status.pod
            if pod.uid == recorded or (not recorded and job_name(run) in owners):
                return pod
        return None

    async def start(self, run: CachedRun, revision: Revision) -> Failure | None:
        """Returns what stands in the way, if that is known. Raises it if it cannot pass."""
        try:
            await self._workloads.prepare(revision)
            if not (found := self._job(run)):
                wanted = job(run, revision, self._platform, self._runner_client.signing_key)
                self._cache.jobs.put(await self._client.create(JOB, wanted))
                return None
        except ApiError as error:
            if not error.refused:
                raise
            return failures.creation_failure(str(error))
        pod = self.pod(run)
        if found.failed or (pod and pod.ended):
            raise failures.exit_failure(pod, was_sent=False)
        if pod or seconds_since(found.metadata.created_at, time.time()) < 2:
            return failures.start_failure(pod) if pod else None
        refusals = await events_about(self._client, found.metadata, "FailedCreate")
        return failures.creation_failure(refusals[-1]) if refusals else None

    async def stop(self, run: CachedRun) -> None:
        if found := self._job(run):
            await self._client.delete(JOB, found.metadata)
            self._cache.jobs.remove(found.metadata)
