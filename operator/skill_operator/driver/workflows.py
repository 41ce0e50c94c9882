"""Carries out a workflow that is a run, with a run of its own for each step.

Those runs have names that follow from the step, and they are all the state that there is. So a
driver that takes over finds each step that has begun, and repeats none.
"""

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from skill_operator.api.names import derived_name
from skill_operator.api.revision import Revision
from skill_operator.api.run import MAX_OUTPUT, Origin, SkillRunSpec, StepOrigin
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.base.workqueue import Retry
from skill_operator.calls.budget import UNCOUNTED_BYTES, Budget, Claim
from skill_operator.calls.executors.workflows import task_result
from skill_operator.calls.routes import Target
from skill_operator.calls.run_stores.interface import RunStore, input_text
from skill_operator.calls.runner_client import Progress, RunnerClient
from skill_operator.calls.runner_replies import reads_as_crash
from skill_operator.calls.tickets.parent import Parent
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.validation import validate
from skill_operator.calls.workflows import run_workflow
from skill_operator.contract import exact_json
from skill_operator.contract.composition.settings import reference
from skill_operator.driver.runs import parent_of
from skill_operator.graph.graph import SkillGraph
from skill_operator.rollout.split import hash_for_split
from skill_operator.runs.model import RunSummary
from skill_operator.runs.status import run_error
from skill_operator.storage.workspaces import owner_of
from skill_operator.workflow.state import Task, TaskResult, WorkflowState
from skill_operator.workflow.step import TaskCall

_HELD_BYTES = 128 * 2**20
"""The memory for the outputs that all running workflows hold."""
_RETRY_SECONDS = 1
_COMMAND_SECONDS = 10


class WorkflowRuns:
    """Holds what all the workflows of one driver share."""

    def __init__(
        self,
        store: RunStore,
        runner_client: RunnerClient,
        graph_for: Callable[[Revision], Awaitable[SkillGraph]],
        *,
        has_storage: bool,
    ) -> None:
        self._store, self._runner_client, self._graph_for = store, runner_client, graph_for
        self._has_storage = has_storage
        self._memory = Budget(_HELD_BYTES, UNCOUNTED_BYTES)
        self._discards: set[asyncio.Task[Reply]] = set()

    async def carry_out(
        self,
        run: RunSummary,
        spec: SkillRunSpec,
        revision: Revision,
        start_time: str,
        others: Iterable[RunSummary],
        is_cancelled: Callable[[], bool],
        progress: Progress,
    ) -> Reply:
        """Goes on from its steps among `others`. Cancelling this leaves them to another driver."""
        target, parent = Target(revision), parent_of(spec, revision, run.key)
        if temporary := self._temporary_workspace(run, spec):
            parent = parent.model_copy(update={"workspace": temporary, "is_temporary": True})
        try:
            input = validate(target, spec.value).json
        except Failure as failure:
            return Reply(0, failure=failure)
        began = datetime.fromisoformat(start_time).timestamp()
        deadline = parent.deadline(began)
        state = WorkflowState(revision.contract, target.checker, input, deadline, MAX_OUTPUT)
        steps = _StepRuns(self._store, partial(self._graph, revision), run, parent, state)
        under_way = steps.resume(others)
        with contextlib.closing(Claim(self._memory, run.uid)) as claim:
            reply = await run_workflow(
                state, steps.call, progress, claim, under_way=under_way, is_cancelled=is_cancelled
            )
        return replace(reply, seconds=time.time() - began) if under_way else reply

    async def _graph(self, revision: Revision) -> SkillGraph:
        while True:
            with contextlib.suppress(Retry):
                return await self._graph_for(revision)
            await asyncio.sleep(_RETRY_SECONDS)

    def clean_up(self, run: RunSummary, spec: SkillRunSpec) -> None:
        """Deletes a finished workflow's temporary workspace. If that fails, it expires."""
        is_own = not (spec.origin and spec.origin.workspace)
        if run.is_workflow and is_own and (temporary := self._temporary_workspace(run, spec)):
            task = asyncio.create_task(discard(self._runner_client, run.caller or "", temporary))
            self._discards.add(task)
            task.add_done_callback(self._discards.discard)

    def _temporary_workspace(self, run: RunSummary, spec: SkillRunSpec) -> str | None:
        """Names the workspace that is made if a step needs one. Every driver names it alike."""
        if spec.origin or not self._has_storage:
            return spec.origin.new_workspace if spec.origin else None
        return f"ws-{hashlib.sha256(run.uid.encode()).hexdigest()[:32]}"


async def discard(runner_client: RunnerClient, caller: str, workspace: str) -> Reply:
    ticket = Ticket(owner_of(caller), workspace, new=True)
    return await runner_client.ask_gateway("/workspace/discard", ticket, b"", _COMMAND_SECONDS)


@dataclass
class _StepRuns:
    """Makes and follows the runs of one workflow's steps."""

    _store: RunStore
    _graph: Callable[[], Awaitable[SkillGraph]]
    _run: RunSummary
    _parent: Parent
    _state: WorkflowState
    _made: int = 0
    _making: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Runs are made one at a time, so that their numbers have no gap."""

    def resume(
        self, others: Iterable[RunSummary]
    ) -> dict[Task, Callable[[], Awaitable[TaskResult]]]:
        under_way: dict[Task, Callable[[], Awaitable[TaskResult]]] = {}
        steps = {step.id: step for step in self._state.workflow.steps}
        for other in others:
            if (begun := other.step) and begun.uid == self._run.uid:
                step = steps[begun.step]
                call = step.undo if begun.undoes and step.undo else step.call
                task = Task(begun.step, begun.item, begun.attempt, bool(begun.undoes))
                under_way[task] = partial(self._result, other.key, call.uses)
                self._made = max(self._made, begun.number + 1)
                if begun.undoes:
                    self._state.failure = Failure.from_json(begun.undoes.to_json())
        if len(under_way) < self._made and not self._state.failure:
            message = "the SkillRuns of some steps were deleted, so it cannot tell which have run"
            self._state.failure = Failure(ErrorKind.LOST, message)
        self._made = len(under_way)
        return under_way

    async def call(self, call: TaskCall) -> TaskResult:
        try:
            async with self._making:
                key, spec = self._child(call, await self._graph())
                await self._submit(key, spec, is_undo=call.task.undo)
                self._made += 1
        except Failure as failure:
            return TaskResult(failure=failure)
        return await self._result(key, call.uses)

    def _child(self, call: TaskCall, graph: SkillGraph) -> tuple[ObjectKey, SkillRunSpec]:
        parent, task, failure = self._parent, call.task, self._state.failure
        deadline = None if task.undo else self._state.deadline
        node, nesting = parent.admit(graph, reference(call.uses).path, deadline)
        split_hash = nesting.split_hashes.get(str(node.key))
        if split_hash is None and (hash_field := node.live.canary.hash_field):
            input = json.loads(call.input)
            split_hash = hash_for_split(node.key.name, hash_field, input, {}, parent.caller)
        takes_files = any(map(graph.accepts_workspace, node.revisions))
        workspace = parent.workspace if takes_files else None
        name = derived_name(node.key.name, json.dumps([self._run.uid, *task]), 20)
        origin = Origin(
            caller=parent.caller,
            headers=parent.headers | {"X-Request-Id": name},
            split_hash=split_hash,
            idempotent=False,
            workspace=workspace,
            new_workspace=workspace if parent.is_temporary else None,
            nesting=nesting,
            step=StepOrigin(
                run=str(self._run.key),
                uid=self._run.uid,
                step=task.step,
                item=task.item,
                attempt=task.attempt,
                number=self._made,
                undoes=run_error(failure) if task.undo and failure else None,
            ),
        )
        text = input_text(exact_json.Text(call.input)).decode()
        spec = SkillRunSpec(
            skill=node.key.name, input_text=text, confirm=parent.confirmed, origin=origin
        )
        return ObjectKey(node.key.namespace, name), spec

    async def _submit(self, key: ObjectKey, spec: SkillRunSpec, *, is_undo: bool) -> None:
        """Repeats a request whose fate is unknown. The name keeps that from making two runs."""
        while True:
            try:
                await self._store.submit(key, spec)
                return
            except Failure as failure:
                has_time = is_undo or time.time() < self._state.deadline
                if not (has_time and failure.kind in (ErrorKind.UNAVAILABLE, ErrorKind.OVERLOADED)):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _result(self, key: ObjectKey, uses: str) -> TaskResult:
        store = self._store
        while True:
            async for _ in store.follow(key):
                pass
            try:
                run = await store.read(key, self._run.uid)
                graph = await self._graph()
            except Failure:
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if not run:
                return TaskResult(failure=Failure(ErrorKind.LOST, "its SkillRun was deleted"))
            if run.status.finished:
                error = run.status.error
                failure = Failure.from_json(error.to_json()) if error else None
                reply = Reply(0, run.result, failure, crashed=reads_as_crash(run.result))
                return task_result(reply, uses, self._parent.skill.namespace, graph)
