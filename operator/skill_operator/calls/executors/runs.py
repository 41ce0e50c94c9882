"""The executor that stores a call as a run, and waits for the run's result.

A run outlives its request. The controller, or `serve`, takes it from the store and carries it out.
"""

import asyncio
import contextlib
import json
import os
from typing import Any, cast

from skill_operator.api.names import derived_name
from skill_operator.api.run import (
    MAX_OUTPUT,
    MAX_STORED_TWICE,
    Origin,
    SkillRunSpec,
    SkillRunStatus,
    as_document,
)
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Crash, Reply
from skill_operator.calls.budget import ROOM_SECONDS, no_room
from skill_operator.calls.context import Call
from skill_operator.calls.run_stores.interface import Run, RunStore, input_text
from skill_operator.calls.runner_replies import is_crash
from skill_operator.calls.stages.choose import Choice
from skill_operator.calls.validation import parsed
from skill_operator.storage.workspaces import new_id

_RESULT_READ_TRIES = 30


class RunExecutor:
    def __init__(self, store: RunStore, *, has_storage: bool) -> None:
        self._store, self._has_storage = store, has_storage

    async def execute(self, call: Call, choice: Choice) -> Reply:
        key = (await self.submit(call, choice)).key
        if not choice.target.revision.settings.precheck:  # That may need the input again.
            # The store has the input now, and the wait may be long.
            call.request.input = None
            call.memory.input.resize(0)
        call.memory.reply.resize(0)
        run = await self._wait_until_hang_up(call, key)
        _record_revision(call, run)
        call.record.workspace = run.status.workspace or call.record.workspace
        crash = cast("Crash | None", run.status.crash)
        if not run.status.error:
            crashed = is_crash(choice.target.revision, run.result)
            return Reply(0, run.result, crashed=crashed, crash=crash)
        failure = Failure.from_json(run.status.error.to_json())
        if call.request.idempotency_key and failure.retryable:
            failure.hint += " Use a new Idempotency-Key: this one keeps this result."
        return Reply(0, failure=failure, crash=crash)

    async def submit(self, call: Call, choice: Choice) -> Run:
        """Makes a run of the call, or finds the run that has its Idempotency-Key."""
        call.record.becomes_run = True
        idempotency_key = call.request.idempotency_key
        if idempotency_key:
            await _reserve_result(call)
        key = _run_key(call, choice.route.key)
        try:
            run = await self._store.submit(key, _run_spec(call, choice, self._has_storage))
        except Failure as failure:
            if failure.kind != ErrorKind.UNAVAILABLE or idempotency_key:
                raise
            # The store may have kept the run, and without a key a retry would make a second one.
            call.record.run = key
            message = f"the run {key.name} may have been made: {failure}"
            raise Failure(ErrorKind.LOST, message) from failure
        call.record.run = run.key
        _record_revision(call, run)
        return run

    async def read(self, call: Call, key: ObjectKey) -> Run:
        """Returns one of the caller's own runs."""
        await _reserve_result(call)
        run = await self._store.read(key, call.caller.name)
        if not run or run.caller != call.caller.name:
            hint = "A run is shown only to its caller, and only until it expires."
            raise Failure(ErrorKind.NOT_FOUND, f"there is no run {key.name[:128]}", hint=hint)
        call.record.run = run.key
        return run

    async def cancel(self, key: ObjectKey) -> None:
        await self._store.cancel(key)

    async def stop(self, executing: "asyncio.Task[Any]", call: Call) -> None:
        """Cancels the task that executes a call, and the run that the call has become, if any."""
        # A run that is being created can be cancelled only once it has a name.
        while call.record.becomes_run and not call.record.run and not executing.done():
            await asyncio.wait([executing], timeout=0.05)
        executing.cancel()
        if call.record.run:
            await self._store.cancel(call.record.run)

    async def finished(self, call: Call, key: ObjectKey) -> Run:
        """Waits for a run's end, passes on its progress meanwhile, and returns the run."""
        last_sent = 0
        async for status in self._store.follow(key):
            last_sent = _send_progress(call, status, last_sent)
        while True:
            run = await self._read_finished(call, key)
            last_sent = _send_progress(call, run.status, last_sent)
            size = len(run.result)
            if call.memory.reply.resize(size):
                return run
            # The caller's share has no room for the result, so it is not held during the wait.
            del run
            await call.memory.reply.wait(size, ROOM_SECONDS)

    async def _read_finished(self, call: Call, key: ObjectKey) -> Run:
        """Reads a run that has ended. No error of this may invite the caller to run it again."""
        for _ in range(_RESULT_READ_TRIES):
            try:
                run = await self._store.read(key, call.caller.name)
            except Failure:
                await asyncio.sleep(1)
                continue
            if not run or not run.status.finished:
                raise Failure(ErrorKind.CANCELLED, "the run was deleted before it finished")
            return run
        message = f"the run {key.name} is over, but its result cannot be read now"
        raise Failure(ErrorKind.LOST, message)

    async def _wait_until_hang_up(self, call: Call, key: ObjectKey) -> Run:
        """Waits for a run's end, unless its caller hangs up first."""
        try:
            async with call.until_hang_up():
                return await self.finished(call, key)
        except Failure as failure:
            # Only a caller with an Idempotency-Key can come back for the run.
            if call.abandoned and not call.request.idempotency_key:
                await self._cancel_unless_started(call, key)
            if failure.retryable:
                message = f"the run {key.name} cannot be followed: {failure}"
                raise Failure(ErrorKind.LOST, message) from None
            raise

    async def _cancel_unless_started(self, call: Call, key: ObjectKey) -> None:
        with contextlib.suppress(Failure):
            run = await self._store.read(key, call.caller.name)
            if run and run.status.phase in ("Pending", "Queued"):
                await self._store.cancel(key)


def _run_key(call: Call, skill: ObjectKey) -> ObjectKey:
    """Names a run. The same caller, skill and Idempotency-Key always give the same name."""
    unique = call.request.idempotency_key or os.urandom(16).hex()
    name = derived_name(skill.name, json.dumps([call.caller.name, unique]), 20)
    return ObjectKey(skill.namespace, name)


def _run_spec(call: Call, choice: Choice, has_storage: bool) -> SkillRunSpec:
    workspace = call.request.workspace
    takes_one = choice.route.graph.accepts_workspace(choice.target.revision)
    may_make_one = has_storage and takes_one and not workspace
    text = input_text(parsed(call.request.input))
    # The text is what runs. A small input is also stored as an object, for people to read.
    document = as_document(text) if len(text) < MAX_STORED_TWICE // 4 else None
    return SkillRunSpec(
        skill=choice.route.key.name,
        input=document or {},
        input_text=text.decode(),
        confirm=call.request.confirmed,
        origin=Origin(
            caller=call.caller.name,
            headers=call.request.forwarded_headers,
            split_hash=choice.split_hash,
            idempotent=bool(call.request.idempotency_key),
            workspace=workspace,
            new_workspace=new_id() if may_make_one else None,
            nesting=call.request.nesting,
            precheck_only=call.request.precheck_only or None,
        ),
    )


async def _reserve_result(call: Call) -> None:
    """Waits for room to read a run that may have a result."""
    if not await call.memory.reply.wait(MAX_OUTPUT, ROOM_SECONDS):
        raise no_room()


def _send_progress(call: Call, status: SkillRunStatus, last_sent: int) -> int:
    """Passes on the events after the sequence number `last_sent`, and returns the newest number."""
    for event in status.events:
        if call.request.progress and event.sequence > last_sent:
            last_sent = event.sequence
            call.request.progress(event.event, event.exact_data)
    return last_sent


def _record_revision(call: Call, run: Run) -> None:
    """Notes the revision that admitted the run, which need not be the one chosen for the call.

    The skill may have changed since, or the run may be an earlier one with this Idempotency-Key.
    """
    if run.status.revision:
        call.record.revision = run.status.revision
        call.record.version = run.status.version
        call.record.track = run.status.track
