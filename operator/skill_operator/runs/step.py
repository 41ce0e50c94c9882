"""The life of one run, shared by the controller and `skillctl serve`.

    Pending ─► Queued ─► Starting ─► Running ─► Succeeded, Failed or Cancelled
       ▲─────────┴──────────┘ if its revision is stopped

`step` moves a run by at most one phase. A driver stores the new status before it takes the next
step, so a run's input goes only to the runner that its stored status names.
"""

import math
from dataclasses import replace

from skill_operator.api.platform import RunLimits
from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunStatus
from skill_operator.base.clock import seconds_since, timestamp
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.runs.model import ObservedRunner, ObservedSkill, RunActions, RunObservation
from skill_operator.runs.status import final_status

_MAX_START_SECONDS = 900
"""How long a runner may take to start. A node may be on its way, or a large image."""
_DEADLINE_MARGIN_SECONDS = 3600
"""How long a run may wait for its turn under `concurrency: false`, and for a controller."""

_Result = tuple[SkillRunStatus, RunActions]


def deadline_seconds(revision: Revision) -> int:
    """Returns how long a run may take in all, once it has left the queue."""
    return _MAX_START_SECONDS + math.ceil(revision.longest_call) + _DEADLINE_MARGIN_SECONDS


def step(
    status: SkillRunStatus, observed: RunObservation, limits: RunLimits, now: float
) -> _Result:
    """Returns the run's next status, and what its driver must do."""
    if status.finished:
        return status, RunActions()
    reply = observed.reply
    if not reply:
        try:
            status, actions = _advance(status, observed, limits, now)
            if observed.deadline and observed.deadline > now and not actions.requeue_after:
                actions = replace(actions, requeue_after=observed.deadline - now)
            return status, actions
        except Failure as failure:
            reply = Reply(0, failure=failure)
    return final_status(status, reply, now), RunActions(finish=reply)


def ends_by_itself(status: SkillRunStatus) -> bool:
    """A workflow that has begun is not ended from outside, since it may have steps to undo."""
    return bool(status.workflow) and status.phase == "Running"


def _advance(
    status: SkillRunStatus, observed: RunObservation, limits: RunLimits, now: float
) -> _Result:
    """Steps a run that has no reply yet. A Failure that is raised from here ends the run."""
    if not ends_by_itself(status):
        if observed.cancel:
            raise Failure(ErrorKind.CANCELLED, "the run was cancelled")
        if observed.deadline and observed.deadline <= now:
            raise Failure(ErrorKind.TIMEOUT, "its parent's time ran out")
    if status.phase == "Pending":
        return _pending(status, observed, limits, now)
    if status.phase == "Queued":
        return _queued(status, observed, now)

    skill = observed.skill
    if not skill or not skill.revision:
        raise Failure(ErrorKind.NOT_FOUND, "the skill was deleted", hint="Deploy it again.")
    if not skill.live:
        return status, RunActions(requeue_after=0.5)
    revision = skill.revision
    assert status.start_time
    elapsed = seconds_since(status.start_time, now)
    if status.phase == "Running":
        _check_permitted(skill, revision)
        return _running(status, observed.runner, revision, elapsed)
    if skill.disabled or not skill.live.enabled:
        raise Failure(ErrorKind.DISABLED, f"{revision.skill} is disabled")
    if skill.stopped:
        # Its input has not been sent yet, so it can start over on a revision that serves.
        return SkillRunStatus(), RunActions(stop=True)
    _check_permitted(skill, revision)
    return _starting(status, observed.runner, revision, elapsed, limits)


def _check_permitted(skill: ObservedSkill, revision: Revision) -> None:
    """Ends a run whose revision may no longer execute, even if the run has begun."""
    if revision.unreadable:
        message = f"{revision.name} cannot be read: {revision.unreadable}"
        raise Failure(ErrorKind.CANNOT_START, message)
    if skill.missing_grants:
        message = f"{revision.name} is not granted: {'; '.join(skill.missing_grants)}"
        raise Failure(ErrorKind.CANNOT_START, message)


def _pending(
    status: SkillRunStatus, observed: RunObservation, limits: RunLimits, now: float
) -> _Result:
    """Pins the run to the revision that accepts it, and queues it."""
    admission = observed.admission
    assert admission
    if isinstance(admission, Failure):
        # The run may have been applied together with its Skill, which does not serve yet.
        may_be_temporary = admission.kind in (ErrorKind.NOT_FOUND, ErrorKind.UNAVAILABLE)
        if not may_be_temporary or now - observed.created > limits.patience_seconds:
            raise admission
        return _changed(status, message=admission.message), RunActions(requeue_after=0.5)
    revision = admission.revision
    if admission.queued >= limits.max_queued:
        message = f"{limits.max_queued} runs are queued in {revision.namespace}"
        raise Failure(ErrorKind.OVERLOADED, message)
    queued = _changed(
        status,
        phase="Queued",
        revision=revision.name,
        version=revision.contract.version,
        track=admission.track,
        workflow=True if revision.contract.workflow else None,
        message=None,
    )
    return queued, RunActions()


def _queued(status: SkillRunStatus, observed: RunObservation, now: float) -> _Result:
    """Waits for a slot. A run whose revision is stopped starts over, to get one that serves."""
    if observed.skill and observed.skill.stopped:
        return SkillRunStatus(), RunActions()
    if observed.has_slot:
        return _changed(status, phase="Starting", start_time=timestamp(now)), RunActions()
    return status, RunActions(schedule=True)


def _starting(
    status: SkillRunStatus,
    runner: ObservedRunner,
    revision: Revision,
    elapsed: float,
    limits: RunLimits,
) -> _Result:
    """Waits for a runner, and records which one it is."""
    if runner.ended:
        raise runner.ended
    if runner.id or status.workflow:
        return _changed(status, phase="Running", pod=runner.id, message=None), RunActions()
    # A failed image pull or a full quota seldom ends soon, so it is waited out only briefly.
    if runner.fault and runner.fault.kind != ErrorKind.CANNOT_START:
        patience, requeue_after = limits.patience_seconds, 0.5
    else:
        patience, requeue_after = _MAX_START_SECONDS, 1
    if elapsed > patience:
        raise runner.fault or Failure(ErrorKind.CANNOT_START, "the pod has not started")
    if runner.fault:
        status = _changed(status, message=runner.fault.message)
    return status, RunActions(start=revision, requeue_after=requeue_after)


def _running(
    status: SkillRunStatus, runner: ObservedRunner, revision: Revision, elapsed: float
) -> _Result:
    """Waits for the runner's reply."""
    deadline = deadline_seconds(revision)
    if elapsed > deadline:
        raise Failure(ErrorKind.TIMEOUT, f"the run passed its deadline of {deadline} s")
    if runner.ended:
        raise runner.ended
    return status, RunActions(call=revision, requeue_after=2)


def _changed(status: SkillRunStatus, **changes: object) -> SkillRunStatus:
    return status.model_copy(update=changes)
