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
    jobs: Counter[str] = Counter()  # by namespace
    lent: set[str | None] = {None}
    queues: dict[ObjectKey, deque[RunSummary]] = defaultdict(deque)

    def hold(run: RunSummary) -> None:
        held[run.pin.skill] += 1
        if not run.is_workflow:
            jobs[run.key.namespace] += 1
            lent.add(run.lender)

    for run in sorted(runs, key=lambda run: run.created):
        if run.phase == "Queued" and run.pin in skills:
            skill = skills[run.pin]
            if skill and skill.stopped:
                leaving.append(run)
            else:
                queues[run.pin.skill].append(run)
        elif run.holds_slot:
            hold(run)

    # A workflow needs no Job. A nested run takes the slot in which its parent waits, or parents
    # could fill every slot and wait for ever.
    for key, queue in queues.items():
        for run in [run for run in queue if run.is_workflow or run.lender]:
            needs_no_slot = run.is_workflow or run.lender not in lent
            if needs_no_slot and held[key] < _slots(skills[run.pin]):
                queue.remove(run)
                leaving.append(run)
                hold(run)

    # No namespace may take every slot, since its runs may last for days.
    namespace_slots = max(1, limits.max_running * 3 // 4)
    while queues and jobs.total() < limits.max_running:
        key = min(queues, key=lambda key: held[key])
        queue = queues[key]
        has_room = jobs[key.namespace] < namespace_slots
        if queue and has_room and held[key] < _slots(skills[queue[0].pin]):
            leaving.append(queue.popleft())
            hold(leaving[-1])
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
    A workflow's steps stay exactly as long as it runs.
    """
    runs = list(runs)
    unfinished = {run.uid for run in runs if run.finished is None}
    finished = [(run.finished, run) for run in runs if run.finished is not None and not run.step]
    finished.sort(key=lambda pair: pair[0], reverse=True)
    steps = (run for run in runs if run.step and run.step.uid not in unfinished)
    result, total_size = Expired([run.key for run in steps if run.finished is not None], []), 0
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
