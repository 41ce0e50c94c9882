"""Decides whether a caller may add a run, so that no caller takes the room that others need."""

from collections import Counter
from collections.abc import Iterable

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.runs.model import RunSummary


def check_room(new: RunSummary, runs: Iterable[RunSummary], limits: RunLimits) -> None:
    """Raises `overloaded` if the caller has used its share of the queue or of remembered keys."""
    waiting: Counter[str | None] = Counter()
    keys: Counter[str | None] = Counter()
    key_bytes: Counter[str | None] = Counter()
    for run in runs:
        if run.phase in ("Pending", "Queued") and run.key.namespace == new.key.namespace:
            waiting[run.caller] += 1
        if new.has_idempotency_key and run.has_idempotency_key:
            keys[run.caller] += 1
            # A result can be dropped, but the rest of a run stays as long as its key must.
            key_bytes[run.caller] += run.size - run.result_size

    if not _has_room(new.caller, waiting, limits.max_queued):
        message = (
            f"{waiting.total()} runs are queued in {new.key.namespace}, "
            f"{waiting[new.caller]} of them this caller's"
        )
        raise Failure(ErrorKind.OVERLOADED, message, retry_after=5)
    if new.has_idempotency_key and not (
        _has_room(new.caller, keys, limits.max_finished)
        and _has_room(new.caller, key_bytes, MAX_FINISHED_BYTES)
    ):
        message = "this caller has as many runs with an Idempotency-Key as can be remembered"
        hint = "Nothing ran. Wait for earlier runs to expire, or have runs.maxFinished raised."
        raise Failure(ErrorKind.OVERLOADED, message, hint=hint, retry_after=60)


def _has_room(caller: str | None, used: Counter[str | None], limit: int) -> bool:
    """Lets a caller take three quarters of what the other callers have left of the limit."""
    left_by_others = limit - (used.total() - used[caller])
    return used[caller] < left_by_others * 3 / 4
