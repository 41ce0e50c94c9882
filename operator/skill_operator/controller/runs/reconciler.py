"""Reconciles one SkillRun: observes the cluster, takes a step of the run's life, and acts.

Every decision is made by `runs.step`. This module only gathers its input and carries it out.
"""

import contextlib
import time
from functools import partial

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunStatus
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.audit import audit_to_stdout
from skill_operator.calls.run_stores.cluster import ClusterRunStore
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.controller.runs.jobs import Jobs
from skill_operator.controller.runs.observer import RunObserver
from skill_operator.controller.runs.run_call import RunCall
from skill_operator.controller.runs.scheduler import Scheduler
from skill_operator.controller.runs.status import RunWriter
from skill_operator.controller.skills.reconciler import SkillReconciler
from skill_operator.controller.workloads.health import lacks_room_for_pod
from skill_operator.controller.workloads.reconciler import runner_of
from skill_operator.driver.runs import FinishedRun, record_end
from skill_operator.driver.workflows import WorkflowRuns
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import RUN
from skill_operator.runs.model import RunObservation
from skill_operator.runs.step import step

_ALL_RUNS = ObjectKey("", "")
"""The key under which the scheduler takes its turn in the work queue."""
_SCHEDULE_SECONDS = 2
_MIN_PROGRESS_SECONDS = 0.25
_PROGRESS_BYTES_PER_SECOND = 2**16


class RunReconciler:
    def __init__(
        self,
        client: KubeClient,
        cache: Cache,
        platform: Platform,
        runner_client: RunnerClient,
        skills: SkillReconciler,
    ) -> None:
        self._cache = cache
        self._limits = platform.runs
        self._runner_client = runner_client
        self._feedback, self._warm_pools = skills.feedback, skills.workloads.warm_pools
        self._jobs = Jobs(client, cache, skills.workloads)
        self._observer = RunObserver(client, cache, skills, self._jobs, platform)
        self._writer = RunWriter(client, cache.runs)
        self._scheduler = Scheduler(
            cache.runs, self._observer, self._writer, platform.runs, self._step
        )
        self._workflows = WorkflowRuns(
            ClusterRunStore(client, cache.runs, platform.runs),
            runner_client,
            skills.neighbours.graph_for,
            has_storage=bool(platform.storage.url or platform.storage.claim),
        )
        self._calls: dict[ObjectKey, RunCall] = {}
        self._acknowledged: set[ObjectKey] = set()
        """The finished runs whose runner was told to exit, so that their Job ends by itself."""

        self.queue = WorkQueue(urgent=lambda key: key == _ALL_RUNS or key in self._calls)
        cache.runs.subscribe(self._run_changed)
        cache.pods.subscribe(self._queue_run_of)
        cache.jobs.subscribe(self._queue_run_of)
        self.queue.add(_ALL_RUNS)

    async def reconcile(self, key: ObjectKey) -> float | None:
        """Returns the seconds after which the key must be reconciled again, if it must."""
        if key == _ALL_RUNS:
            await self._scheduler.schedule()
            return _SCHEDULE_SECONDS
        run = self._cache.runs.get(*key)
        if run and key in self._calls and self._calls[key].run_uid != run.uid:
            # The call belongs to a deleted run that had the same name.
            await self._clean_up(key, None)
        if not run or run.status.finished:
            await self._clean_up(key, run)
            return None
        self._acknowledged.discard(key)
        call = self._calls.get(key)
        observed = await self._observer.observe(run, call.reply if call else None)
        fault = observed.runner.fault
        self._warm_pools.give_way(RUN, key, bool(fault and lacks_room_for_pod(fault.message)))
        return await self._step(run, observed)

    async def _step(self, run: CachedRun, observed: RunObservation) -> float | None:
        call = self._calls.get(run.key)
        if call and call.run_uid != run.uid:
            call = None  # The scheduler may get to a new run before its key is reconciled.
        # A call's status is the stored one with the progress that has come since.
        before = call.status if call else run.status
        status, actions = step(before, observed, self._limits, time.time())

        if actions.finish:
            await self._finish(run, status, actions.finish)
            return None
        if call:
            return await self._write_progress(run, call) or actions.requeue_after
        if status != run.status:
            await self._writer.write(run, status)
        if actions.schedule:
            self.queue.add(_ALL_RUNS)
        if actions.start:
            await self._jobs.start(run, actions.start)
        if actions.stop:
            await self._jobs.stop(run)
            self._jobs.forget(run.key)
        if actions.call:
            await self._begin_call(run, actions.call)
        return actions.requeue_after

    async def _begin_call(self, run: CachedRun, revision: Revision) -> None:
        spec = await self._observer.whole_spec(run)
        call = RunCall(run.uid, run.status, partial(self.queue.add, run.key))
        if run.status.workflow:
            others = (other.summary for other in self._cache.runs)
            is_cancelled = partial(self._observer.is_cancelled, run.key)
            facts = run.summary, spec, revision, run.status.start_time or ""
            call.start(partial(self._workflows.carry_out, *facts, others, is_cancelled))
        elif pod := self._jobs.pod(run):
            skill, runner = self._cache.skills.get(*run.skill_key), runner_of(pod, revision, run)
            logs = bool(skill and skill.status.live and skill.status.live.logs)
            call.call_runner(self._runner_client, runner, run.key, spec, log_stderr=logs)
        else:
            return
        self._calls[run.key] = call

    async def _write_progress(self, run: CachedRun, call: RunCall) -> float | None:
        """Stores new progress, or returns the seconds until that is allowed.

        Each write stores the whole run again, input and all, so a large run is written less often.
        """
        if call.status.progress == run.status.progress:
            return None
        pause = _MIN_PROGRESS_SECONDS + run.summary.size / _PROGRESS_BYTES_PER_SECOND
        wait = call.progress_written_at + pause - time.monotonic()
        if wait > 0:
            return wait
        call.progress_written_at = time.monotonic()
        await self._writer.write(run, call.status)
        return None

    async def _finish(self, run: CachedRun, status: SkillRunStatus, reply: Reply) -> None:
        stored = await self._writer.write_final(run, status, reply)
        finished = FinishedRun(
            run.key, run.spec, stored, reply.seconds, reply.crashed, reply.stderr
        )
        self._workflows.clean_up(run.summary, run.spec)
        metrics.RUNS.labels(finished.outcome).inc()
        skill = self._cache.skills.get(*run.skill_key)
        record_end(finished, skill.status if skill else None, audit_to_stdout, self._feedback)

    async def _clean_up(self, key: ObjectKey, run: CachedRun | None) -> None:
        """Ends the call and the Job of a run that has finished or was deleted.

        A runner keeps its result until it is acknowledged here, after the result has been stored.
        """
        self.queue.add(_ALL_RUNS)
        self._jobs.forget(key)
        self._warm_pools.give_way(RUN, key, False)
        if call := self._calls.pop(key, None):
            call.task.cancel()
            if call.runner and call.answered:
                with contextlib.suppress(NotStarted, Failure):
                    await self._runner_client.acknowledge(call.runner)
                    self._acknowledged.add(key)
        if not run:
            # Kubernetes deletes the Job with the SkillRun that owns it.
            self._acknowledged.discard(key)
        elif key not in self._acknowledged:
            await self._jobs.stop(run)

    def _run_changed(self, run: CachedRun) -> None:
        """Queues the run and, once a workflow is cancelled or over, the steps that must stop."""
        self.queue.add(run.key)
        is_over = run.status.finished or not self._cache.runs.get(*run.key)
        if run.status.workflow and (is_over or run.spec.cancel):
            for other in self._cache.runs:
                if other.summary.step and not other.status.finished:
                    self.queue.add(other.key)

    def _queue_run_of(self, child: CachedObject) -> None:
        if name := child.label(names.RUN_LABEL):
            self.queue.add(ObjectKey(child.key.namespace, name))
