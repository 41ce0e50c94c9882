"""Runs as the gateway sees them: calls that outlive their request, kept in a store."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Protocol

from skill_operator.api import run as model
from skill_operator.api.names import Key, derived_name
from skill_operator.api.run import Origin, SkillRunSpec, SkillRunStatus
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure


@dataclass(frozen=True)
class Run:
    key: Key
    spec: SkillRunSpec
    status: SkillRunStatus

    def output(self) -> object:
        """Of a finished run. Raises its failure, if it has one."""
        if self.status.error:
            raise Failure.from_json(self.status.error.to_json())
        return self.status.result

    def to_json(self, id: str) -> dict[str, Any]:
        status = self.status
        shown = {"phase", "message", "revision", "version", "track", "progress", "error"}
        about = {"id": id, "skill": self.spec.skill} | status.model_dump(include=shown)
        return about | {"output": status.result}


class RunStore(Protocol):
    async def submit(self, key: Key, spec: SkillRunSpec, call: Call) -> Run:
        """Returns the run of that name if there is one already. Raises `overloaded`."""

    async def read(self, key: Key) -> Run | None: ...

    async def cancel(self, key: Key) -> None: ...

    def follow(self, key: Key) -> AsyncIterator[SkillRunStatus]:
        """The status now and after changes, perhaps without its output, until the run is over."""


def sized(value: object) -> str:
    if len((text := model.compact(value)).encode()) > model.MAX_INPUT:
        raise Failure("too_large", f"the input of a run may be {model.MAX_INPUT // 2**10} KiB")
    return text


async def submit(store: RunStore, call: Call, hashed_key: int | None) -> Run:
    assert call.key and call.caller and isinstance(call.input, dict)
    text = sized(call.input)
    namespace, skill = call.key
    identity = call.headers.get("idempotency-key") or os.urandom(16).hex()
    name = derived_name(skill, json.dumps([call.caller.name, identity]), length=20)
    origin = Origin(caller=call.caller.name, headers=call.context, key=hashed_key)
    shown = call.input if len(text) < model.KEPT_TWICE // 4 and model.storable(call.input) else {}
    spec = SkillRunSpec(
        skill=skill, input=shown, input_text=text, confirm=call.confirmed, origin=origin
    )
    try:
        run = await store.submit((namespace, name), spec, call)
    except Failure as failure:
        if failure.kind == "unavailable" and not call.headers.get("idempotency-key"):
            call.run = namespace, name
            raise Failure("lost", f"the run {name} may have been made: {failure}") from failure
        raise
    if not _is_callers(run, call) or run.spec.value != call.input:
        raise Failure("conflict", "this Idempotency-Key was used with another input")
    return run


async def read(store: RunStore, key: Key, call: Call) -> Run:
    run = await store.read(key)
    if not run or not _is_callers(run, call):
        hint = "A run is shown only to its caller, and only until it expires."
        raise Failure("not_found", f"there is no run {key[1][:128]}", hint=hint)
    return run


async def finished(store: RunStore, key: Key, call: Call) -> Run:
    """Waits for the run's end, and passes on its progress meanwhile."""
    told = 0
    async for status in store.follow(key):
        for event in status.events:
            if call.progress and event.sequence > told:
                told = event.sequence
                call.progress(event.event, event.data)
    # It has run by now, so this must not fail in a way that invites a second run.
    for _ in range(30):
        try:
            run = await store.read(key)
        except Failure:
            await asyncio.sleep(1)
            continue
        if not run or not run.status.finished:
            raise Failure("cancelled", "the run was deleted before it finished")
        return run
    raise Failure("lost", f"the run {key[1]} is over, but its result cannot be read now")


def _is_callers(run: Run, call: Call) -> bool:
    return bool(run.spec.origin and call.caller and run.spec.origin.caller == call.caller.name)
