"""Defines the store in which a gateway keeps runs, and what its two implementations share."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol

from skill_operator.api import run as model
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.contract import exact_json


@dataclass(frozen=True)
class Run:
    """It holds no input and no parsed result, since many requests may hold one at a time."""

    key: ObjectKey
    skill: str
    caller: str | None
    status: SkillRunStatus
    result: bytes = b"null"

    def output_text(self) -> bytes:
        """The exact JSON of a finished run's result. Raises its failure, if it has one."""
        if self.status.error:
            raise Failure.from_json(self.status.error.to_json())
        return self.result


class RunStore(Protocol):
    async def submit(self, key: ObjectKey, spec: SkillRunSpec, call: Call) -> Run:
        """Returns the run of that name if there is one. Raises `conflict` or `overloaded`."""

    async def read(self, key: ObjectKey, call: Call) -> Run | None: ...

    async def cancel(self, key: ObjectKey) -> None: ...

    def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        """The status now and after each change. The last may hold little more than the phase."""


def input_text(value: object) -> bytes:
    if len(text := exact_json.dumps(value)) > model.MAX_INPUT:
        raise Failure(
            ErrorKind.TOO_LARGE, f"the input of a run may be {model.MAX_INPUT // 2**10} KiB"
        )
    return text


def _with_sorted_keys(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_sorted_keys(value[name]) for name in sorted(value)}
    return [_with_sorted_keys(item) for item in value] if isinstance(value, list) else value


def request_digest(spec: SkillRunSpec) -> bytes:
    """Equal for the same caller and input. The order of keys does not count, and types do."""
    request = [spec.origin and spec.origin.caller, _with_sorted_keys(spec.value)]
    return hashlib.sha256(exact_json.dumps(request)).digest()


def check_repeat(first: bytes | None, spec: SkillRunSpec) -> None:
    """Raises `conflict` unless the spec repeats the request whose digest is `first`."""
    if first != request_digest(spec):
        raise Failure(ErrorKind.CONFLICT, "this Idempotency-Key was used with another input")


def too_many_keys() -> Failure:
    message = "this caller has as many runs with an Idempotency-Key as can be remembered"
    hint = "Nothing ran. Wait for earlier runs to expire, or have runs.maxFinished raised."
    return Failure(ErrorKind.OVERLOADED, message, hint=hint, retry_after=60)
