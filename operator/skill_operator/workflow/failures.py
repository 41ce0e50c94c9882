"""Words the error with which a workflow ends. It always names the step."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.composition.workflow import Step
from skill_operator.workflow.state import Try, WorkflowState

_MAX_CAUSE = 3000
_LISTED = 10
_UNCERTAIN = (
    *(ErrorKind.LOST, ErrorKind.EVICTED, ErrorKind.CANCELLED, ErrorKind.INTERNAL),
    *(ErrorKind.CRASHED, ErrorKind.TIMEOUT, ErrorKind.OUT_OF_MEMORY, ErrorKind.DISK_FULL),
    *(ErrorKind.INVALID_OUTPUT, ErrorKind.OUTPUT_TOO_LARGE, ErrorKind.STEP_FAILED),
    *(ErrorKind.NOT_SAVED, ErrorKind.WORKSPACE_FULL),
)
"""After these a step may have had its effect. The others are refusals, or the skill's own word."""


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
    """Adds what became of each step that began."""
    undone, not_undone, kept, doubtful, details = [], [], [], [], []
    for step in reversed(state.workflow.steps):
        calls, undoing = state.tries[step.id, False], state.tries[step.id, True]
        done = [item for item, each in calls.items() if each.succeeded]
        faults, total = _faults(undoing), len(state.known_items(step))
        if step.undo:
            undone += _names(step, [item for item in done if item not in faults], total)
        else:
            kept += _names(step, done, total)
        for item, fault in faults.items():
            not_undone.append(_subject(step, item))
            details.append(_detail(not_undone[-1], "not_undone", fault.message))
        unknown = [item for item, fault in _faults(calls).items() if fault.kind in _UNCERTAIN]
        doubtful += _names(step, unknown, total)
    lists = {
        "Undone": undone,
        "The undo failed for": not_undone,
        "Succeeded, with no undo": kept,
        "May have run": doubtful,
    }
    notes = [f"{title}: {_some(names)}." for title, names in lists.items() if names]
    documented = state.contract.errors.get(failure.code)
    return Failure(
        failure.kind,
        "\n".join([failure.message, *notes]),
        code=failure.code,
        hint=(documented and (documented.hint or documented.meaning)) or failure.hint,
        details=failure.details + details[:_LISTED],
    )


def _faults(tries: dict[int, Try]) -> dict[int, Failure]:
    results = ((item, each.result) for item, each in sorted(tries.items()))
    return {item: result.failure for item, result in results if result and result.failure}


def _names(step: Step, items: list[int], total: int) -> list[str]:
    """Names a step by its id alone if these are all its items."""
    if items and len(items) == total:
        return [step.id]
    return [_subject(step, item) for item in sorted(items)]


def _some(names: list[str]) -> str:
    more = len(names) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more} more" if more > 0 else "")
