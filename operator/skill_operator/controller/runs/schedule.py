"""Which queued runs may start, and which finished ones expire. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime

from skill_operator.api.names import Key
from skill_operator.api.platform import RunLimits
from skill_operator.kube.kinds import Object, key_of


def seconds_since(timestamp: str, now: float) -> float:
    return now - datetime.fromisoformat(timestamp).timestamp()


def skill_key(run: Object) -> Key:
    return key_of(run)[0], run["spec"]["skill"]


def startable(
    runs: Iterable[Object], limits: RunLimits, most_of: Callable[[Object], int]
) -> set[Key]:
    """Oldest first, but a skill with few Jobs goes ahead of one with many."""
    active: Counter[Key] = Counter()
    queues: dict[Key, list[Object]] = {}
    for run in sorted(runs, key=lambda run: run["metadata"]["creationTimestamp"]):
        if run["status"].phase in ("Starting", "Running"):
            active[skill_key(run)] += 1
        elif run["status"].phase == "Queued":
            queues.setdefault(skill_key(run), []).append(run)
    chosen = set()
    while queues and active.total() < limits.max_running:
        skill = min(queues, key=active.__getitem__)
        if queues[skill] and active[skill] < most_of(queues[skill][0]):
            chosen.add(key_of(queues[skill].pop(0)))
            active[skill] += 1
        else:
            del queues[skill]
    return chosen


def expired(runs: Iterable[Object], limits: RunLimits, now: float) -> list[Object]:
    finished = [run for run in runs if run["status"].finished]
    finished.sort(key=lambda run: run["status"].completion_time or "", reverse=True)
    return [
        run
        for place, run in enumerate(finished)
        if place >= limits.max_finished
        or seconds_since(run["status"].completion_time, now) > limits.ttl_seconds
    ]
