"""Calls a revision that has no route, for its examples and for `skillctl run`.

A call with mocks reaches only those. One without reaches real skills and models through a gateway.
"""

import asyncio
import json
import time
from collections.abc import Mapping

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import Progress, Runner, RunnerClient
from skill_operator.calls.tickets.parent import Parent
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.validation import validate
from skill_operator.calls.workflows import run_workflow
from skill_operator.contract.composition.settings import reference
from skill_operator.contract.definition import Mocks
from skill_operator.driver.workflows import discard
from skill_operator.runner.call.api.messages import ApiRefusal
from skill_operator.runner.call.api.mocks import skill_output
from skill_operator.storage.workspaces import new_id, owner_of
from skill_operator.workflow.state import TaskResult, WorkflowState
from skill_operator.workflow.step import TaskCall


def workflow_runner(revision: Revision) -> Runner:
    """Stands for the runner that a workflow does not have."""
    return Runner(revision.uid, revision, address="", ready=True)


async def call_directly(
    runner_client: RunnerClient,
    runner: Runner,
    target: Target,
    input: object,
    caller: str,
    *,
    mocks: Mocks | None = None,
    confirmed: bool = False,
    workspace: str | None = None,
    headers: Mapping[str, str] | None = None,
    progress: Progress | None = None,
    precheck_only: bool = False,
) -> Reply:
    """Raises as `RunnerClient.call` does."""
    revision, parent = target.revision, None
    if mocks is None and revision.settings.has_api and not precheck_only:
        parent = Parent.of(revision, caller, confirmed=confirmed, workspace=workspace)
    if revision.contract.workflow:
        return await _call_workflow(runner_client, target, input, parent, mocks or [], progress)
    return await runner_client.call(
        target,
        runner.address,
        input,
        headers,
        progress,
        ticket=Ticket(owner_of(caller), workspace) if workspace else None,
        mocks=mocks,
        parent=parent,
        precheck_only=precheck_only,
    )


async def _call_workflow(
    runner_client: RunnerClient,
    target: Target,
    input: object,
    parent: Parent | None,
    mocks: Mocks,
    progress: Progress | None,
) -> Reply:
    seconds, canned = target.revision.settings.timeout_seconds, [mock.to_json() for mock in mocks]
    try:
        valid = validate(target, input).json
    except Failure as refusal:
        return Reply(0, failure=refusal)
    if parent and not parent.workspace:
        parent = parent.model_copy(update={"workspace": new_id(), "is_temporary": True})

    async def call_step(step: TaskCall) -> TaskResult:
        name = reference(step.uses).path
        if parent:
            ask = runner_client.ask_gateway
            return TaskResult.of(await ask(f"/skills/{name}", parent, step.input, seconds))
        try:
            return TaskResult.of(Reply(0, skill_output(canned, name, json.loads(step.input))))
        except ApiRefusal as refusal:
            failure = Failure(
                ErrorKind.parse(refusal.kind, default=ErrorKind.INTERNAL),
                refusal.message,
                code=refusal.code,
            )
            return TaskResult(failure=failure)

    state = WorkflowState(target.revision.contract, target.checker, valid, time.time() + seconds)
    try:
        return await run_workflow(state, call_step, progress)
    except asyncio.CancelledError:  # No other driver will take it over, so it is undone here.
        state.interrupt()
        await run_workflow(state, call_step, progress)
        raise
    finally:
        if parent and parent.is_temporary and parent.workspace:
            await discard(runner_client, parent.caller, parent.workspace)
