"""Words the error with which a workflow ends. It always names the step."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.composition.workflow import Step
from skill_operator.workflow.state import WorkflowState

_MAX_CAUSE = 3000
_LISTED_UNDO_FAILURES = 10
_UNCERTAIN = (ErrorKind.LOST, ErrorKind.TIMEOUT, ErrorKind.EVICTED, ErrorKind.CANCELLED)


def _subject(step: Step, item: int | None) -> str:
    return f"{step.id}[{item}]" if step.for_each and item is not None else step.id


def _detail(subject: str, problem: str, message: str) -> dict[str, str]:
    return {"field": f"steps.{subject}", "problem": problem, "message": message[:200]}


def of_a_call(step: Step, item: int, cause: Failure) -> Failure:
    """A skill's own error keeps its code. Any other kind would mislead the workflow's caller."""
    subject = _subject(step, item)
    message = f"step {subject} ({step.call.uses}) gave {cause.kind}: {cause.message[:_MAX_CAUSE]}"
    details = [_detail(subject, cause.kind, cause.message)]
    if cause.kind == ErrorKind.SKILL_ERROR:
        return Failure(cause.kind, message, code=cause.code, hint=cause.hint, details=details)
    return Failure(ErrorKind.STEP_FAILED, message, details=details)


def of_an_expression(step: Step, item: int | None, cause: Exception) -> Failure:
    subject = _subject(step, item)
    details = [_detail(subject, "expression", str(cause))]
    return Failure(ErrorKind.STEP_FAILED, f"step {subject}: {cause}", details=details)


def of_the_deadline(state: WorkflowState) -> Failure:
    steps = [step.id for step in state.workflow.steps if step.id not in state.ended]
    begun = [id for id in steps if state.tries[id, False]] or steps[:1]
    return Failure(ErrorKind.TIMEOUT, f"the workflow ran out of time in step {', '.join(begun)}")


def final(state: WorkflowState, failure: Failure) -> Failure:
    """Adds what became of the steps that can be undone."""
    undone, doubtful, details = [], [], []
    for step in reversed(state.workflow.steps):
        if not step.undo:
            continue
        tries = state.tries[step.id, True]
        faults = {item: t.result.failure for item, t in tries.items() if t.result}
        left = [(_subject(step, item), fault) for item, fault in faults.items() if fault]
        details += [_detail(subject, "not_undone", fault.message) for subject, fault in left]
        if tries and not left:
            undone.append(step.id)
        doubtful += [
            _subject(step, item)
            for item, each in state.tries[step.id, False].items()
            if each.result and each.result.failure and each.result.failure.kind in _UNCERTAIN
        ]
    not_undone = [detail["field"].removeprefix("steps.") for detail in details]
    lists = {"Undone": undone, "The undo failed for": not_undone, "May have run": doubtful}
    notes = [f"{title}: {_some(names)}." for title, names in lists.items() if names]
    documented = state.contract.errors.get(failure.code)
    return Failure(
        failure.kind,
        "\n".join([failure.message, *notes]),
        code=failure.code,
        hint=(documented and (documented.hint or documented.meaning)) or failure.hint,
        details=failure.details + details[:_LISTED_UNDO_FAILURES],
    )


def _some(names: list[str]) -> str:
    more = len(names) - _LISTED_UNDO_FAILURES
    return ", ".join(names[:_LISTED_UNDO_FAILURES]) + (f" and {more} more" if more > 0 else "")
