"""Defines the store in which a gateway keeps runs, and what its implementations share.

They are `calls/run_stores/cluster.py` on a cluster, and `local/runs/store.py` under `serve`.
"""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Protocol

from skill_operator.api.run import MAX_INPUT, SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract import exact_json


@dataclass(frozen=True)
class Run:
    """A run as its store returns it.

    It holds no input and no parsed result, since many requests may each hold one at a time.
    """

    key: ObjectKey
    skill: str
    caller: str | None
    """Who may read it through the gateway. A nested run's result is only for its parent."""
    status: SkillRunStatus
    result: bytes = b"null"
    """The output as exact JSON text."""


class RunStore(Protocol):
    async def submit(self, key: ObjectKey, spec: SkillRunSpec) -> Run:
        """Stores a new run, or returns the one with this key if the spec repeats its request.

        Raises `conflict` if that run had another input, and `overloaded` if there is no room.
        """

    async def read(self, key: ObjectKey, reader: str) -> Run | None:
        """Returns the run, whoever made it. A store may make the reads of one reader take turns."""

    async def cancel(self, key: ObjectKey) -> None:
        """Asks for the run to be stopped, and does not wait for that."""

    def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        """Yields the status now and after each change. The last may hold little but the phase."""


def input_text(value: object) -> bytes:
    """Returns a run's input as JSON text. Raises `too_large` if a run cannot hold it."""
    text = exact_json.dumps(value)
    if len(text) > MAX_INPUT:
        raise Failure(ErrorKind.TOO_LARGE, f"the input of a run may be {MAX_INPUT // 2**10} KiB")
    return text


def request_digest(spec: SkillRunSpec) -> bytes:
    """Hashes a run's caller, workspace and input. Types count, and the order of keys does not."""
    origin = [spec.origin.caller, spec.origin.workspace] if spec.origin else None
    return hashlib.sha256(exact_json.dumps([origin, _with_sorted_keys(spec.value)])).digest()


def check_repeat(first: bytes | None, spec: SkillRunSpec) -> None:
    """Raises `conflict` unless the spec repeats the request whose digest is `first`."""
    if first != request_digest(spec):
        raise Failure(ErrorKind.CONFLICT, "this Idempotency-Key was used with another input")


def _with_sorted_keys(value: object) -> object:
    if isinstance(value, dict):
        return {name: _with_sorted_keys(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [_with_sorted_keys(item) for item in value]
    return value
