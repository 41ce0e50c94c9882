"""Which queued runs may start, and which finished ones expire. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES
from skill_operator.base.clock import seconds_since
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.run import CachedRun

_LEAST_SECONDS = 60
"""For the caller to fetch the result, however many runs there are."""


def startable(
    runs: Iterable[CachedRun], limits: RunLimits, most_of: Callable[[CachedRun], int]
) -> set[ObjectKey]:
    """Oldest first, but a skill with few Jobs goes ahead of one with many."""
    active: Counter[ObjectKey] = Counter()
    queues: dict[ObjectKey, list[CachedRun]] = {}
    for run in sorted(runs, key=lambda run: run.metadata.created_at):
        if run.status.phase in ("Starting", "Running"):
            active[run.skill_key] += 1
        elif run.status.phase == "Queued":
            queues.setdefault(run.skill_key, []).append(run)
    chosen, share = set(), max(1, limits.max_running * 3 // 4)
    while queues and active.total() < limits.max_running:
        skill = min(queues, key=active.__getitem__)
        # No namespace may take every slot, since its runs may last for days.
        neighbours = sum(
            count for other, count in active.items() if other.namespace == skill.namespace
        )
        if queues[skill] and active[skill] < most_of(queues[skill][0]) and neighbours < share:
            chosen.add(queues[skill].pop(0).key)
            active[skill] += 1
        else:
            del queues[skill]
    return chosen


def _may_have_key(run: CachedRun) -> bool:
    """An older gateway did not say whether a run came with an Idempotency-Key."""
    return run.spec.origin is not None and run.spec.origin.idempotent is not False


def expired(
    runs: Iterable[CachedRun], limits: RunLimits, now: float
) -> tuple[list[CachedRun], list[CachedRun]]:
    """The runs to delete, and those that lose their result but stay for their key's sake."""
    finished = [run for run in runs if run.status.finished]
    finished.sort(key=lambda run: run.status.completion_time or "", reverse=True)
    deleted, emptied, size = [], [], 0
    for place, run in enumerate(finished):
        size += run.size
        age = seconds_since(run.status.completion_time or "", now)
        too_large = size > MAX_FINISHED_BYTES and age > _LEAST_SECONDS
        too_many = place >= limits.max_finished and age > _LEAST_SECONDS
        if age > limits.ttl_seconds or ((too_large or too_many) and not _may_have_key(run)):
            deleted.append(run)
        elif too_large and run.result_size:
            emptied.append(run)
    return deleted, emptied
