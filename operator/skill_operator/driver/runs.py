"""Does the part of driving a run that is the same on a cluster and under `serve`.

It admits a run by the gateway's own stages, reads from a rollout whether a revision is stopped, and
records a run's end. The decisions between those are in `runs.step`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.api.skill import SkillStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Crash
from skill_operator.calls.audit import Audit, audit_line, crash_fields, parent_fields
from skill_operator.calls.context import Call, Caller, CallRequest
from skill_operator.calls.pipeline import input_stages
from skill_operator.calls.routes import Route
from skill_operator.calls.stages.confirm import ask_for_confirmation, lacks_confirmation
from skill_operator.calls.tickets.parent import Parent
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.tracing.runs import run_context, trace_run
from skill_operator.rollout.analysis import Sample, sample_of
from skill_operator.rollout.feedback import Feedback
from skill_operator.rollout.split import in_canary, is_compared
from skill_operator.rollout.state import State
from skill_operator.runs.model import Admission, RunSummary
from skill_operator.storage.workspaces import owner_of


def missing_skill(skill: ObjectKey) -> Failure:
    message = f"there is no Skill {skill.name}"
    return Failure(ErrorKind.NOT_FOUND, message, hint="Correct spec.skill.")


def admit(route: Route, spec: SkillRunSpec, input: object, queued: int) -> Admission | Failure:
    """Returns the revision that accepts a run's input, or why none does."""
    split_hash = spec.origin.split_hash if spec.origin else None
    request = CallRequest(
        {},
        input=input,
        confirmed=spec.confirm,
        background=True,
        split_hash=split_hash,
        workspace=spec.origin.workspace if spec.origin else None,
        nesting=spec.nesting,
        precheck_only=_is_precheck(spec),
    )
    # The caller has no name here, so that a run without a stored hash goes to stable.
    call = Call(request, Caller(""))
    try:
        choice = input_stages(route, call)
    except Failure as failure:
        return failure
    if lacks_confirmation(choice, call):
        return ask_for_confirmation(choice)
    # A nested run has its place through its parent, so a full queue does not refuse it.
    return Admission(choice.target.revision, choice.track, 0 if spec.is_nested else queued)


def _is_precheck(spec: SkillRunSpec) -> bool:
    return bool(spec.origin and spec.origin.precheck_only)


class StoredRun(Protocol):
    @property
    def summary(self) -> RunSummary: ...

    @property
    def spec(self) -> SkillRunSpec: ...


def is_cancelled(
    run: StoredRun,
    find: Callable[[ObjectKey], StoredRun | None],
    has_skill: Callable[[ObjectKey], bool],
) -> bool:
    """A step is cancelled once its workflow is over or cancelled. An undo outlasts a cancel.

    Deleting a workflow cancels its runs that have begun, so that they are undone.
    """
    summary = run.summary
    has_begun = summary.is_workflow and summary.phase == "Running"
    if run.spec.cancel or (has_begun and not has_skill(summary.pin.skill)):
        return True
    if not (step := summary.step):
        return False
    parent = find(ObjectKey(*step.run.split("/")))
    if not parent or parent.summary.uid != step.uid or parent.summary.finished is not None:
        return True
    return not step.undoes and is_cancelled(parent, find, has_skill)


def parent_of(spec: SkillRunSpec, revision: Revision, key: ObjectKey) -> Parent:
    """Describes a run to the calls that it makes."""
    return Parent.of(
        revision,
        spec.origin.caller if spec.origin else "",
        confirmed=spec.confirm,
        headers=_in_run_span(_stored_request(spec, key).trace_headers, key),
        nesting=spec.nesting,
        workspace=spec.origin.workspace if spec.origin else None,
        run=None if revision.contract.workflow else str(key),
    )


def call_options(
    spec: SkillRunSpec, revision: Revision, key: ObjectKey, *, log_stderr: bool = False
) -> dict[str, Any]:
    """Returns the options of `RunnerClient.call` for a run."""
    return {
        "log_stderr": log_stderr,
        "for_run": True,
        "ticket": _ticket_for(spec),
        "parent": parent_of(spec, revision, key) if revision.settings.has_api else None,
        "precheck_only": _is_precheck(spec),
    }


def is_stopped(revision: str, status: SkillStatus, state: State) -> bool:
    """Says whether a revision was aborted, withdrawn or rolled back. A swap stops none."""
    if any(share.revision == revision for share in status.traffic):
        return False
    return state.dormant or revision in state.holds


def forwarded_headers(spec: SkillRunSpec, key: ObjectKey) -> dict[str, str]:
    """Returns the headers for a run's call."""
    return _in_run_span(_stored_request(spec, key).forwarded_headers, key)


def _in_run_span(headers: dict[str, str], key: ObjectKey) -> dict[str, str]:
    return headers | run_context(headers, key)


def _stored_request(spec: SkillRunSpec, key: ObjectKey) -> CallRequest:
    """Checks the headers in a run's spec like a request's."""
    stored = spec.origin.headers if spec.origin else {"X-Request-Id": key.name}
    return CallRequest({name.lower(): value for name, value in stored.items()})


def _ticket_for(spec: SkillRunSpec) -> Ticket | None:
    """Returns the ticket for a run's workspace, or for the one that its files may need."""
    origin = spec.origin
    if not origin or not (id := origin.workspace or origin.new_workspace):
        return None
    return Ticket(
        owner_of(origin.caller), id, new=bool(origin.new_workspace), shared=bool(origin.workspace)
    )


@dataclass(frozen=True)
class FinishedRun:
    """A run whose final status has been stored."""

    key: ObjectKey
    spec: SkillRunSpec
    status: SkillRunStatus
    seconds: float
    """How long the skill ran."""
    crashed: bool = False
    """True if its script answered, but ended in a traceback or a signal."""
    stderr: str = ""

    @property
    def skill(self) -> ObjectKey:
        return ObjectKey(self.key.namespace, self.spec.skill)

    @property
    def outcome(self) -> str:
        if self.status.error:
            return self.status.error.kind
        return ErrorKind.CRASHED if self.crashed else "ok"


def record_end(
    run: FinishedRun, skill: SkillStatus | None, audit: Audit, feedback: Feedback
) -> None:
    """Writes a run's audit line and span, and adds its outcome to the analysis of its canary."""
    origin = run.spec.origin
    line = audit_line(
        request_id=origin.headers.get("X-Request-Id") if origin else None,
        action="run",
        caller=(origin.caller or None) if origin else None,
        skill=run.skill,
        revision=run.status.revision,
        track=run.status.track,
        outcome=run.outcome,
        seconds=run.seconds,
    )
    if (nesting := run.spec.nesting) and nesting.ancestors:
        line |= parent_fields(nesting.ancestors[-1], nesting.parent_request_id)
    line |= {"run": run.key.name} | crash_fields(run.status.crash, run.stderr)
    audit(line)
    step = origin.step.step if origin and origin.step else None
    headers = _stored_request(run.spec, run.key).trace_headers
    trace_run(headers, run.key, line, run.status, step)
    if skill and skill.analysis and (sample := _sample(run, skill)):
        feedback.sample(run.skill, skill.analysis.window, sample, cast("Crash", run.status.crash))


def _sample(run: FinishedRun, skill: SkillStatus) -> Sample | None:
    """Returns the run as a sample, if it ran on the track that its hash would assign it now."""
    split_hash = run.spec.origin.split_hash if run.spec.origin else None
    has_run = run.status.pod or (run.status.workflow and run.status.start_time)
    if split_hash is None or not has_run or _is_precheck(run.spec):
        return None
    tracks = {share.track: share for share in skill.traffic}
    canary = tracks.get("canary")
    if not canary or not is_compared(split_hash, canary.percent):
        return None
    assigned = canary if in_canary(split_hash, canary.percent) else tracks.get("stable")
    ran_on = run.status.track, run.status.revision
    if not assigned or (assigned.track, assigned.revision) != ran_on:
        return None
    failure = Failure.from_json(run.status.error.to_json()) if run.status.error else None
    return sample_of(assigned.track, split_hash, failure, run.seconds)
