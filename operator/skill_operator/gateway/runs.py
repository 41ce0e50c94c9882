"""Runs as the gateway sees them: calls that outlive their request, kept in a store."""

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


async def submit(store: RunStore, call: Call, hashed_key: int | None) -> Run:
    assert call.key and call.caller and isinstance(call.input, dict)
    if len(json.dumps(call.input, ensure_ascii=False).encode()) > model.MAX_INPUT:
        raise Failure("too_large", f"the input of a run may be {model.MAX_INPUT // 2**10} KiB")
    if not model.storable(call.input):
        raise Failure("invalid_input", "a run cannot keep an integer past 64 bits; send it as text")
    namespace, skill = call.key
    identity = call.headers.get("idempotency-key") or os.urandom(16).hex()
    name = derived_name(skill, json.dumps([call.caller.name, identity]), length=20)
    origin = Origin(caller=call.caller.name, headers=call.context, key=hashed_key)
    spec = SkillRunSpec(skill=skill, input=call.input, confirm=call.confirmed, origin=origin)
    run = await store.submit((namespace, name), spec, call)
    if not _is_callers(run, call) or run.spec.input != spec.input:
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
    run = await store.read(key)
    if not run or not run.status.finished:
        raise Failure("cancelled", "the run was deleted before it finished")
    return run


def _is_callers(run: Run, call: Call) -> bool:
    return bool(run.spec.origin and call.caller and run.spec.origin.caller == call.caller.name)
