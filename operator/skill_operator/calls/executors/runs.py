"""Runs as the gateway sees them: calls that outlive their request, kept in a store."""

import asyncio
import contextlib
import json
import os

from skill_operator.api import run as model
from skill_operator.api.names import derived_name
from skill_operator.api.run import Origin, SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.budget import ROOM_SECONDS, no_room
from skill_operator.calls.context import Call
from skill_operator.calls.run_store import Run, RunStore, input_text
from skill_operator.calls.stages.choose import Choice
from skill_operator.calls.validation import parsed


async def submit(store: RunStore, call: Call, skill_key: ObjectKey, split_hash: int | None) -> Run:
    text = input_text(parsed(call.request.input))
    namespace, skill = skill_key
    given = call.request.idempotency_key
    name = derived_name(skill, json.dumps([call.caller.name, given or os.urandom(16).hex()]), 20)
    origin = Origin(
        caller=call.caller.name,
        headers=call.request.forwarded_headers,
        split_hash=split_hash,
        idempotent=bool(given),
    )
    shown = model.as_document(text) if len(text) < model.MAX_STORED_TWICE // 4 else None
    spec = SkillRunSpec(
        skill=skill,
        input=shown or {},
        input_text=text.decode(),
        confirm=call.request.confirmed,
        origin=origin,
    )
    try:
        return await store.submit(ObjectKey(namespace, name), spec, call)
    except Failure as failure:
        if failure.kind == ErrorKind.UNAVAILABLE and not given:
            call.record.run = ObjectKey(namespace, name)
            raise Failure(
                ErrorKind.LOST, f"the run {name} may have been made: {failure}"
            ) from failure
        raise


async def read(store: RunStore, key: ObjectKey, call: Call) -> Run:
    run = await store.read(key, call)
    if not run or run.caller != call.caller.name:
        hint = "A run is shown only to its caller, and only until it expires."
        raise Failure(ErrorKind.NOT_FOUND, f"there is no run {key.name[:128]}", hint=hint)
    return run


async def finished(store: RunStore, key: ObjectKey, call: Call) -> Run:
    """Waits for the run's end, and passes on its progress meanwhile."""
    told = 0

    def tell(status: SkillRunStatus) -> None:
        nonlocal told
        for event in status.events:
            if call.request.progress and event.sequence > told:
                told = event.sequence
                call.request.progress(event.event, event.data)

    async for status in store.follow(key):
        tell(status)
    # It has run by now, so this must not fail in a way that invites a second run.
    for _ in range(30):
        try:
            run = await store.read(key, call)
        except Failure:
            await asyncio.sleep(1)
            continue
        if not run or not run.status.finished:
            raise Failure(ErrorKind.CANCELLED, "the run was deleted before it finished")
        tell(run.status)
        return run
    raise Failure(ErrorKind.LOST, f"the run {key.name} is over, but its result cannot be read now")


class RunExecutor:
    """The executor that stores a call as a run, and waits for that run."""

    def __init__(self, store: RunStore) -> None:
        self._store = store

    async def execute(self, call: Call, choice: Choice) -> Reply:
        key = (await self.submit(call, choice)).key
        call.request.input = None
        call.memory.input.resize(0)
        call.memory.reply.resize(0)
        is_idempotent = bool(call.request.idempotency_key)
        run = await self._await_run(call, key, keep=is_idempotent)
        try:
            return Reply(0, run.output_text())
        except Failure as failure:
            if is_idempotent and failure.retryable:
                failure.hint += " Use a new Idempotency-Key: this one keeps this result."
            return Reply(0, failure=failure)

    async def submit(self, call: Call, choice: Choice) -> Run:
        """Makes a run of the call, or finds the run that has its Idempotency-Key."""
        call.record.becomes_run = True
        if call.request.idempotency_key:
            await self._reserve_result(call)
        run = await submit(self._store, call, choice.route.key, choice.split_hash)
        call.record.run = run.key
        return run

    async def read(self, call: Call, key: ObjectKey) -> Run:
        """Returns one of the caller's own runs."""
        await self._reserve_result(call)
        run = await read(self._store, key, call)
        call.record.run = run.key
        return run

    async def cancel(self, key: ObjectKey) -> None:
        await self._store.cancel(key)

    async def finished(self, call: Call, key: ObjectKey) -> Run:
        """Waits for a run's end. Its result is kept only once the caller's share has room."""
        while True:
            run = await finished(self._store, key, call)
            if call.memory.reply.resize(len(run.result)):
                return run
            size, call.request.progress = len(run.result), None
            del run
            await call.memory.reply.wait(size, ROOM_SECONDS)

    async def _reserve_result(self, call: Call) -> None:
        """Waits for room to read a run that may have a result."""
        if not await call.memory.reply.wait(model.MAX_OUTPUT, ROOM_SECONDS):
            raise no_room()

    async def _await_run(self, call: Call, key: ObjectKey, *, keep: bool) -> Run:
        """`keep` is for a run whose caller can come back for it."""
        try:
            async with call.while_wanted():
                return await self.finished(call, key)
        except Failure as failure:
            if call.abandoned and not keep:
                await self._cancel_unless_started(call, key)
            if failure.retryable:
                raise Failure(
                    ErrorKind.LOST, f"the run {key.name} cannot be followed: {failure}"
                ) from None
            raise

    async def _cancel_unless_started(self, call: Call, key: ObjectKey) -> None:
        with contextlib.suppress(Failure):
            run = await self._store.read(key, call)
            if run and run.status.phase in ("Pending", "Queued"):
                await self._store.cancel(key)
