"""The SkillRun reconciler: admit, queue, start a Job, record its pod, send, store, acknowledge."""

import contextlib
import time
from functools import partial

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.clock import seconds_since
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.base.workqueue import Retry, WorkQueue
from skill_operator.calls.audit import audit_line, audit_to_stdout
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.controller.policies import ceiling
from skill_operator.controller.resources.job import LONGEST_START, deadline
from skill_operator.controller.runs import failures
from skill_operator.controller.runs.admission import admit, is_stopped, route_of
from skill_operator.controller.runs.jobs import Jobs
from skill_operator.controller.runs.run_call import RunCall
from skill_operator.controller.runs.scheduler import Scheduler
from skill_operator.controller.runs.status import RunWriter
from skill_operator.controller.skills.reconciler import SkillReconciler
from skill_operator.controller.workloads.reconciler import runner_of
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import RUN
from skill_operator.policy.grants import missing_grants
from skill_operator.rollout.analysis import Sample

_SCHEDULE: ObjectKey = ObjectKey("", "")
"""The key under which all runs are looked at together."""


def _overdue(pod: CachedPod) -> bool:
    """A pod on a dead node is never seen to end."""
    due = pod.metadata.deleted_at
    return bool(due and seconds_since(due, time.time()) > 30)


class RunReconciler:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        platform: Platform,
        runner_client: RunnerClient,
        skills: SkillReconciler,
    ) -> None:
        self._client, self._cache, self._platform, self._runner_client = (
            client,
            cache,
            platform,
            runner_client,
        )
        self._skills, self._limits = skills, platform.runs
        self._jobs = Jobs(client, cache, skills.workloads, platform, runner_client)
        self._scheduler = Scheduler(client, cache, skills.revisions, platform.runs)
        self._writer = RunWriter(client, cache.runs)
        self._attached: dict[ObjectKey, RunCall] = {}
        self._acknowledged: set[ObjectKey] = set()
        self.queue = WorkQueue(urgent=lambda key: key == _SCHEDULE or key in self._attached)
        cache.runs.subscribe(lambda run: self.queue.add(run.key))
        for store in (cache.pods, cache.jobs):
            store.subscribe(self._child_changed)
        self.queue.add(_SCHEDULE)

    def _child_changed(self, child: CachedObject) -> None:
        if run := child.label(names.RUN_LABEL):
            self.queue.add(ObjectKey(child.key.namespace, run))

    async def reconcile(self, key: ObjectKey) -> float | None:
        if key == _SCHEDULE:
            await self._scheduler.turn()
            return 2
        run = self._cache.runs.get(*key)
        attached = self._attached.get(key)
        if run and attached and attached.uid != run.uid:  # a namesake
            await self._release(key, None)
        if not run or run.status.finished:
            await self._release(key, run)
            return None
        self._acknowledged.discard(key)
        try:
            return await self._advance(run)
        except Failure as failure:
            await self._conclude(run, Reply(0, failure=failure))
            return None

    async def _advance(self, run: CachedRun) -> float | None:
        status, attached = run.status, self._attached.get(run.key)
        if attached and attached.reply:
            await self._conclude(run, attached.reply)
            return None
        if run.spec.cancel:
            raise Failure(ErrorKind.CANCELLED, "the run was cancelled")
        if status.phase == "Pending":
            return await self._admit(run)
        if status.phase == "Queued":
            self.queue.add(_SCHEDULE)
            return None
        revision = await self._permitted(run)
        if status.phase == "Starting":
            return await self._start(run, revision)
        return await self._attend(run, revision, attached)

    async def _attend(self, run: CachedRun, revision: Revision, attached: RunCall | None) -> float:
        pod, status = self._jobs.pod(run), run.status
        if seconds_since(status.start_time or "", time.time()) > deadline(revision):
            raise Failure(
                ErrorKind.TIMEOUT, f"the Job passed its deadline of {deadline(revision)} s"
            )
        if not pod or pod.ended or _overdue(pod):
            raise failures.exit_failure(pod, was_sent=True)
        if not attached:
            wake, runner = partial(self.queue.add, run.key), runner_of(pod, revision, run)
            spec, uid = await self._spec(run), run.uid
            self._attached[run.key] = RunCall(uid, self._runner_client, runner, spec, status, wake)
        elif attached.task.done() and not attached.reply:
            raise Failure(
                ErrorKind.LOST, f"the result cannot be read: {attached.task.exception()!r}"
            )
        elif attached.status.progress != status.progress:
            # Each write stores the whole run again, input and all.
            due = attached.written + 0.25 + run.size / 2**16 - time.monotonic()
            if due > 0:
                return float(due)
            attached.written = time.monotonic()
            await self._writer.write(run, attached.status)
        return 2

    async def _spec(self, run: CachedRun) -> SkillRunSpec:
        body = await self._client.request("GET", RUN.path(*run.key))
        return SkillRunSpec.model_validate(body["spec"], extra="ignore")

    async def _admit(self, run: CachedRun) -> float | None:
        try:
            route = await route_of(self._cache, self._skills.revisions, run.skill_key)
            choice = admit(route, await self._spec(run))
        except Failure as failure:
            if failure.kind not in (ErrorKind.NOT_FOUND, ErrorKind.UNAVAILABLE):
                raise
            # It may have been applied together with its Skill.
            return await self._endure(run, failure, run.metadata.created_at)
        namespace = run.key.namespace
        queued = [r for r in self._cache.runs if r.status.phase == "Queued"]
        if sum(other.key.namespace == namespace for other in queued) >= self._limits.max_queued:
            raise Failure(
                ErrorKind.OVERLOADED, f"{self._limits.max_queued} runs are queued in {namespace}"
            )
        revision = choice.target.revision
        where = {"revision": revision.name, "version": revision.contract.version}
        await self._writer.update(run, phase="Queued", track=choice.track, message=None, **where)
        return None

    async def _permitted(self, run: CachedRun) -> Revision:
        """A run that waited must still be allowed when its turn comes, and while it runs."""
        skill = self._cache.skills.get(*run.skill_key)
        revision = await self._skills.revisions.get(run.skill_key, run.status.revision or "")
        if not skill or not revision or not (live := skill.status.live):
            if skill and revision:
                raise Retry("the Skill has no status yet")
            raise Failure(ErrorKind.NOT_FOUND, "the skill was deleted", hint="Deploy it again.")
        if run.status.phase == "Starting" and (skill.disabled or not live.enabled):
            raise Failure(ErrorKind.DISABLED, f"{revision.skill} is disabled")
        if run.status.phase == "Starting" and is_stopped(skill, run):
            raise Failure(
                ErrorKind.UNAVAILABLE, f"{revision.name} was stopped before the run began"
            )
        if revision.unreadable:
            raise Failure(
                ErrorKind.CANNOT_START, f"{revision.name} cannot be read: {revision.unreadable}"
            )
        granted = ceiling(self._cache.policies, self._platform, revision.namespace)
        if missing := missing_grants(revision.settings, live, granted):
            raise Failure(
                ErrorKind.CANNOT_START, f"{revision.name} is not granted: {'; '.join(missing)}"
            )
        return revision

    async def _start(self, run: CachedRun, revision: Revision) -> float | None:
        obstacle = await self._jobs.start(run, revision)
        pod, since = self._jobs.pod(run), run.status.start_time or ""
        if pod and pod.running and pod.address:
            await self._writer.update(run, phase="Running", pod=pod.uid, message=None)
            return None
        if obstacle and obstacle.kind != ErrorKind.CANNOT_START:
            return await self._endure(run, obstacle, since)
        # A node may be on its way, or a large image.
        waiting = obstacle or Failure(ErrorKind.CANNOT_START, "the pod has not started")
        if seconds_since(since, time.time()) > LONGEST_START:
            raise waiting
        if obstacle:
            await self._writer.update(run, message=obstacle.message)
        return 1

    async def _endure(self, run: CachedRun, obstacle: Failure, since: str) -> float:
        if seconds_since(since, time.time()) > self._limits.patience_seconds:
            raise obstacle
        await self._writer.update(run, message=obstacle.message)
        return 0.5

    async def _conclude(self, run: CachedRun, reply: Reply) -> None:
        attached = self._attached.get(run.key)
        status = attached.status if attached else run.status
        self._record(run, await self._writer.conclude(run, status, reply), reply.seconds)

    def _record(self, run: CachedRun, status: SkillRunStatus, seconds: float) -> None:
        origin, skill = run.spec.origin, run.skill_key
        outcome = status.error.kind if status.error else "ok"
        metrics.RUNS.labels(outcome).inc()
        request_id = origin.headers.get("X-Request-Id") if origin else None
        who = request_id, "run", origin.caller if origin else None
        line = audit_line(*who, skill, status.revision, status.track, outcome, seconds)
        audit_to_stdout(line | {"run": run.key.name})
        key = origin.split_hash if origin else None
        if status.track and status.pod and key is not None and outcome != ErrorKind.CANCELLED:
            code = status.error.error[:64] if status.error else None
            sample = Sample(status.track, key, code, seconds)
            self._skills.sample(skill, status.revision or "", sample)

    async def _release(self, key: ObjectKey, run: CachedRun | None) -> None:
        """The runner may exit only now that its result is stored."""
        self.queue.add(_SCHEDULE)
        attached = self._attached.pop(key, None)
        if attached:
            attached.task.cancel()
        if attached and attached.reply:
            with contextlib.suppress(NotStarted, Failure):
                await self._runner_client.acknowledge(attached.runner)
                self._acknowledged.add(key)
        if not run:
            self._acknowledged.discard(key)
        elif key not in self._acknowledged and not ((pod := self._jobs.pod(run)) and pod.ended):
            await self._jobs.stop(run)
