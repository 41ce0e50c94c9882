"""Carries out a workflow's steps until it ends. `workflow/step.py` makes every decision.

A gateway, the driver of runs and the check of examples differ only in how they call a step.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.budget import Claim
from skill_operator.calls.runner_client import Progress
from skill_operator.contract import exact_json
from skill_operator.workflow.state import Task, TaskResult, WorkflowState
from skill_operator.workflow.step import TaskCall, step

MAX_HELD_BYTES = 48 * 2**20
"""The memory that the outputs of one workflow's steps may take once they are parsed."""


async def run_workflow(
    state: WorkflowState,
    call_step: Callable[[TaskCall], Awaitable[TaskResult]],
    progress: Progress | None = None,
    claim: Claim | None = None,
    *,
    under_way: Mapping[Task, Callable[[], Awaitable[TaskResult]]] = {},
    is_cancelled: Callable[[], bool] = bool,
) -> Reply:
    """Returns the output or the failure. Cancelling this cancels the steps, and undoes nothing.

    `under_way` waits for each task that an earlier driver has started.
    """
    began, claim, held = time.monotonic(), claim or Claim(), 0
    running: dict[asyncio.Future[TaskResult], Task] = {}
    ended: list[asyncio.Future[TaskResult]] = []
    changed = asyncio.Event()

    def watch(task: Task, result: Awaitable[TaskResult]) -> None:
        future = asyncio.ensure_future(result)
        running[future] = task
        future.add_done_callback(note_end)

    def note_end(future: asyncio.Future[TaskResult]) -> None:
        ended.append(future)
        changed.set()

    try:
        for task, wait in under_way.items():
            state.record(task)
            watch(task, wait())
        while True:
            if not state.failure and is_cancelled():
                state.failure = Failure(ErrorKind.CANCELLED, "the run was cancelled")
            actions = step(state, time.time())
            for event in actions.progress:
                if progress:
                    progress("step", event)
            if actions.finish:
                return Reply(time.monotonic() - began, actions.finish.text, actions.finish.failure)
            for call in actions.start:
                watch(call.task, call_step(call))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(actions.wake_at and actions.wake_at - time.time()):
                    await changed.wait()
            changed.clear()
            while ended:
                future = ended.pop()
                task, result = running.pop(future), future.result()
                if task.undo:  # Nothing reads its output.
                    result = replace(result, output=b"null")
                state.record(task, result, time.time())
                held += exact_json.weight(result.output)
                if held > MAX_HELD_BYTES or not claim.resize(held):
                    state.failure = state.failure or _too_large(task)
    finally:
        for future in running:
            future.cancel()
        if running:
            await asyncio.wait(running)


def _too_large(task: Task) -> Failure:
    message = f"step {task.step}: the outputs of the workflow's steps are too large to hold"
    hint = "Have the steps pass large data as files in the workspace."
    return Failure(ErrorKind.OUTPUT_TOO_LARGE, message, hint=hint)
