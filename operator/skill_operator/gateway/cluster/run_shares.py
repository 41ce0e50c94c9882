"""Decides whether a caller may add a run. No caller can take all the room that others need."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.run_store import too_many_keys
from skill_operator.kube.cached.run import CachedRun


class Usage(NamedTuple):
    """The room that one run takes."""

    namespace: str
    caller: str | None
    waiting: bool
    idempotent: bool
    size: int
    """The bytes that stay for as long as its Idempotency-Key must."""

    @classmethod
    def of(cls, run: CachedRun) -> Self:
        origin, waiting = run.spec.origin, run.status.phase in ("Pending", "Queued")
        caller, idempotent = (origin.caller, bool(origin.idempotent)) if origin else (None, False)
        return cls(run.key.namespace, caller, waiting, idempotent, run.size - run.result_size)


def _has_room(caller: str | None, amounts: list[tuple[str | None, int]], limit: int) -> bool:
    """A caller may take three quarters of what the other callers have left."""
    own = sum(amount for holder, amount in amounts if holder == caller)
    return own < 3 * (limit - sum(amount for _, amount in amounts))


def check_room(new: Usage, usages: Iterable[Usage], limits: RunLimits) -> None:
    """Raises `overloaded` if the caller has used its share of the queue or of remembered keys."""
    usages = list(usages)
    queue = [(c.caller, 1) for c in usages if c.waiting and c.namespace == new.namespace]
    if not _has_room(new.caller, queue, limits.max_queued):
        own = queue.count((new.caller, 1))
        message = f"{len(queue)} runs are queued in {new.namespace}, {own} of them this caller's"
        raise Failure(ErrorKind.OVERLOADED, message, retry_after=5)
    if new.idempotent:
        sizes = [(usage.caller, usage.size) for usage in usages if usage.idempotent]
        counts = [(caller, 1) for caller, _ in sizes]
        for amounts, limit in ((counts, limits.max_finished), (sizes, MAX_FINISHED_BYTES)):
            if not _has_room(new.caller, amounts, limit):
                raise too_many_keys()
