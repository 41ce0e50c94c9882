"""Takes one step of a workflow's execution, in a gateway, the controller or `skillctl`.

A step is ready once those that it waits for have ended. After a failure nothing new starts, and
once the running tasks have ended, those that succeeded are undone, the last step first.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract.composition.workflow import Step, StepCall
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.schema.checker import Mismatch
from skill_operator.workflow import failures
from skill_operator.workflow.state import Task, TaskResult, Try, WorkflowState

_FIRST_PAUSE_SECONDS = 0.25
"""The pause before a retry. It doubles with each further one."""
_MAY_HAVE_RUN = (ErrorKind.LOST, ErrorKind.CRASHED, ErrorKind.TIMEOUT, ErrorKind.EVICTED)


class TaskCall(NamedTuple):
    task: Task
    uses: str
    input: bytes


@dataclass
class WorkflowActions:
    start: list[TaskCall] = field(default_factory=list)
    """The state already counts these as running."""
    progress: list[dict[str, object]] = field(default_factory=list)
    wake_at: float | None = None
    """When time alone changes the outcome."""
    finish: Reply | None = None


def step(state: WorkflowState, now: float) -> WorkflowActions:
    """Updates the state, and returns what its driver must do."""
    actions = WorkflowActions()
    if not state.failure:
        try:
            _advance(state, actions, now)
        except Failure as failure:
            state.failure, actions.start, actions.wake_at = failure, [], None
    if state.failure and not _is_running(state) and _undo(state, actions, now):
        actions.finish = Reply(0, failure=failures.final(state, state.failure))
    for call in actions.start:
        state.record(call.task)
    actions.progress = list(_progress(state))
    return actions


def _advance(state: WorkflowState, actions: WorkflowActions, now: float) -> None:
    """Starts what is ready. Raises the Failure that ends the workflow."""
    for each in state.workflow.steps:
        if each.id not in state.ended and state.ended.issuperset(each.after):
            try:
                _advance_step(state, each, actions, now)
            except ExpressionError as error:
                raise failures.of_an_expression(each, None, error) from None
    if len(state.ended) < len(state.workflow.steps):
        if now >= state.deadline:
            raise failures.of_the_deadline(state)
        return
    try:
        actions.finish = Reply(0, state.output())
    except (ExpressionError, Mismatch) as error:
        raise Failure(ErrorKind.STEP_FAILED, f"the workflow's outputs: {error}") from None


def _advance_step(state: WorkflowState, step: Step, actions: WorkflowActions, now: float) -> None:
    tries, items = state.tries[step.id, False], range(len(state.items(step) or ()))
    unfinished = {item: each for item, each in tries.items() if not each.succeeded}
    if not unfinished and len(tries) == len(items):
        state.ended.add(step.id)
        return
    if now >= state.deadline:
        return
    for item, each in unfinished.items():
        if each.result and each.result.failure and not _may_retry(step.call, each):
            raise failures.of_a_call(step, item, each.result.failure)
    for task in _due(step, False, items, tries, actions, now):
        try:
            actions.start.append(TaskCall(task, step.call.uses, state.input_of(task)))
        except ExpressionError as error:
            raise failures.of_an_expression(step, task.item, error) from None


def _undo(state: WorkflowState, actions: WorkflowActions, now: float) -> bool:
    """Undoes one step at a time. Returns True once nothing is left. A failure stops no other."""
    for step in reversed(state.workflow.steps):
        if not step.undo:
            continue
        done = [item for item, each in state.tries[step.id, False].items() if each.succeeded]
        tries = state.tries[step.id, True]
        while due := _due(step, True, sorted(done, reverse=True), tries, actions, now):
            for task in due:
                try:
                    actions.start.append(TaskCall(task, step.undo.uses, state.input_of(task)))
                    state.record(task)
                except ExpressionError as error:
                    failure = Failure(ErrorKind.STEP_FAILED, str(error))
                    state.record(task, TaskResult(failure=failure))
        if any(not each.result or _may_retry(step.undo, each) for each in tries.values()):
            return False
    return True


def _due(
    step: Step,
    undo: bool,
    items: Iterable[int],
    tries: dict[int, Try],
    actions: WorkflowActions,
    now: float,
) -> list[Task]:
    """Lists the retries whose pause is over, and the new items for which there is room."""
    call = step.undo if undo and step.undo else step.call
    due, room = [], step.max_parallel
    for item, each in tries.items():
        if not each.result:
            room -= 1
        elif each.result.failure and _may_retry(call, each):
            room -= 1
            at = each.ended_at + _FIRST_PAUSE_SECONDS * 2**each.attempt
            if at <= now:
                due.append(Task(step.id, item, each.attempt + 1, undo))
            else:
                actions.wake_at = min(at, actions.wake_at or at)
    new = [item for item in items if item not in tries][: max(room, 0)]
    return due + [Task(step.id, item, 0, undo) for item in new]


def _may_retry(call: StepCall, last: Try) -> bool:
    """A retry is safe if nothing ran, if the skill asked for it, or if the skill is idempotent."""
    result = last.result
    if not result or not result.failure or last.attempt >= call.retries:
        return False
    return result.failure.retryable or (result.idempotent and result.failure.kind in _MAY_HAVE_RUN)


def _is_running(state: WorkflowState) -> bool:
    forward = (tries for (_, undo), tries in state.tries.items() if not undo)
    return any(not each.result for tries in forward for each in tries.values())


def _progress(state: WorkflowState) -> Iterator[dict[str, object]]:
    """Reports in the order in which things happen, so that the last event tells where it stands."""
    steps = state.workflow.steps
    if state.failure:
        steps = steps[::-1]
        steps.sort(key=lambda step: bool(state.tries[step.id, True]))
    for step in steps:
        is_settled = step.id in state.ended and not state.failure
        if is_settled and state.reported.get(step.id, {}).get("state") in ("succeeded", "skipped"):
            continue
        if (event := _progress_of(state, step)) and event != state.reported.get(step.id):
            state.reported[step.id] = event
            yield event


def _progress_of(state: WorkflowState, step: Step) -> dict[str, object] | None:
    forward, undoing = state.tries[step.id, False], state.tries[step.id, True]
    if not forward:
        word = "succeeded" if step.id in state.ended and state.items(step) == [] else "skipped"
        return {"step": step.id, "state": word} if step.id in state.ended else None
    tries = undoing or forward
    done = sum(each.succeeded for each in tries.values())
    total = (
        sum(each.succeeded for each in forward.values())
        if undoing
        else len(state.known_items(step))
    )
    if done == total:
        word = "undone" if undoing else "succeeded"
    elif undoing:
        word = "undoing" if any(not each.result for each in tries.values()) else "not undone"
    elif state.failure and all(each.result for each in tries.values()):
        word = "failed" if done < len(tries) else "stopped"
    else:
        word = "running"
    counts = {"progress": done, "total": total} if step.for_each else {}
    return {"step": step.id, "state": word, **counts}
