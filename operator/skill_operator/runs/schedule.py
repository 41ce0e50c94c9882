"""Decides which queued runs may start, and which finished ones expire."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES
from skill_operator.base.object_key import ObjectKey
from skill_operator.runs.model import ObservedSkill, Pin, RunSummary


def leaving_queue(
    runs: Iterable[RunSummary], skills: Mapping[Pin, ObservedSkill | None], limits: RunLimits
) -> list[RunSummary]:
    """Returns the queued runs whose revision is stopped, and those that get a slot now.

    The oldest get a slot first, but a skill that holds few slots goes ahead of one with many.
    `skills` has the pins of the queued runs. A run whose pin is left out stays in the queue.
    """
    leaving = []
    held: Counter[ObjectKey] = Counter()
    queues: dict[ObjectKey, deque[RunSummary]] = defaultdict(deque)
    for run in sorted(runs, key=lambda run: run.created):
        if run.phase == "Queued" and run.pin in skills:
            skill = skills[run.pin]
            if skill and skill.stopped:
                leaving.append(run)
            else:
                queues[run.pin.skill].append(run)
        elif run.holds_slot:
            held[run.pin.skill] += 1

    # No namespace may take every slot, since its runs may last for days.
    namespace_slots = max(1, limits.max_running * 3 // 4)
    while queues and held.total() < limits.max_running:
        key = min(queues, key=lambda key: held[key])
        queue = queues[key]
        in_namespace = sum(n for other, n in held.items() if other.namespace == key.namespace)
        if queue and held[key] < _slots(skills[queue[0].pin]) and in_namespace < namespace_slots:
            leaving.append(queue.popleft())
            held[key] += 1
        else:
            del queues[key]
    return leaving


def _slots(skill: ObservedSkill | None) -> int:
    """Returns how many slots a skill may hold.

    A deleted skill keeps one, so that its queued runs start and learn that it is gone.
    """
    if not (skill and skill.live and skill.revision) or skill.revision.settings.exclusive:
        return 1
    return skill.live.scaling.max


class Expired(NamedTuple):
    delete: list[ObjectKey]
    drop_result: list[ObjectKey]
    """Runs that lose their result, and stay so that their Idempotency-Key is remembered."""


def expired(
    runs: Iterable[RunSummary], limits: RunLimits, now: float, *, grace_seconds: float
) -> Expired:
    """Returns the finished runs that are too old, or that newer ones leave no room for.

    A run younger than `grace_seconds` stays in any case, so that its caller can fetch the result.
    """
    finished = [(run.finished, run) for run in runs if run.finished is not None]
    finished.sort(key=lambda pair: pair[0], reverse=True)
    result, total_size = Expired([], []), 0
    for newer_runs, (ended, run) in enumerate(finished):
        total_size += run.size
        age = now - ended
        too_large = total_size > MAX_FINISHED_BYTES and age >= grace_seconds
        too_many = newer_runs >= limits.max_finished and age >= grace_seconds
        may_have_key = run.has_idempotency_key is not False
        if age > limits.ttl_seconds or ((too_large or too_many) and not may_have_key):
            result.delete.append(run.key)
        elif too_large and run.result_size:
            result.drop_result.append(run.key)
    return result
