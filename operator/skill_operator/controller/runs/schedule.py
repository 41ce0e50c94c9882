"""Which queued runs may start, and which finished ones expire. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES
from skill_operator.base.clock import seconds_since
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.kinds import Object, key_of

_LEAST_SECONDS = 60
"""For the caller to fetch the result, however many runs there are."""


def skill_key(run: Object) -> ObjectKey:
    return ObjectKey(key_of(run).namespace, run["spec"]["skill"])


def startable(
    runs: Iterable[Object], limits: RunLimits, most_of: Callable[[Object], int]
) -> set[ObjectKey]:
    """Oldest first, but a skill with few Jobs goes ahead of one with many."""
    active: Counter[ObjectKey] = Counter()
    queues: dict[ObjectKey, list[Object]] = {}
    for run in sorted(runs, key=lambda run: run["metadata"]["creationTimestamp"]):
        if run["status"].phase in ("Starting", "Running"):
            active[skill_key(run)] += 1
        elif run["status"].phase == "Queued":
            queues.setdefault(skill_key(run), []).append(run)
    chosen, share = set(), max(1, limits.max_running * 3 // 4)
    while queues and active.total() < limits.max_running:
        skill = min(queues, key=active.__getitem__)
        # No namespace may take every slot, since its runs may last for days.
        neighbours = sum(
            count for other, count in active.items() if other.namespace == skill.namespace
        )
        if queues[skill] and active[skill] < most_of(queues[skill][0]) and neighbours < share:
            chosen.add(key_of(queues[skill].pop(0)))
            active[skill] += 1
        else:
            del queues[skill]
    return chosen


def _may_have_key(run: Object) -> bool:
    """An older gateway did not say whether a run came with an Idempotency-Key."""
    return "origin" in run["spec"] and run["spec"]["origin"].get("idempotent", True)


def expired(
    runs: Iterable[Object], limits: RunLimits, now: float
) -> tuple[list[Object], list[Object]]:
    """The runs to delete, and those that lose their result but stay for their key's sake."""
    finished = [run for run in runs if run["status"].finished]
    finished.sort(key=lambda run: run["status"].completion_time or "", reverse=True)
    deleted, emptied, size = [], [], 0
    for place, run in enumerate(finished):
        size += run["size"]
        age = seconds_since(run["status"].completion_time, now)
        too_large = size > MAX_FINISHED_BYTES and age > _LEAST_SECONDS
        too_many = place >= limits.max_finished and age > _LEAST_SECONDS
        if age > limits.ttl_seconds or ((too_large or too_many) and not _may_have_key(run)):
            deleted.append(run)
        elif too_large and run["result_size"]:
            emptied.append(run)
    return deleted, emptied
