"""Which queued runs start, which finished ones expire, and how many runs a caller may add."""

from dataclasses import replace

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import FINISHED, StepOrigin
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.settings import Live
from skill_operator.runs.model import ObservedSkill, Pin, RunSummary
from skill_operator.runs.schedule import expired, leaving_queue
from skill_operator.runs.shares import check_room
from tests.harness.world import revision


def runs(text, namespace="n", **fields):
    """Makes runs named 0, 1, ... and a second apart, from `skill:Phase skill:Phase ...`."""
    made = []
    for number, word in enumerate(text.split()):
        skill, phase = word.split(":")
        keys = ObjectKey(namespace, str(number)), Pin(ObjectKey(namespace, skill), "r")
        finished = number if phase in FINISHED else None
        made.append(RunSummary(*keys, phase, created=number, finished=finished, **fields))
    return made


def names(keys):
    return "".join(sorted(key.name for key in keys))


def skill(slots=9, stopped=False, **settings):
    live = Live.model_validate({"scaling": {"max": slots}})
    return ObservedSkill(revision(**settings), live, stopped=stopped)


TWO, MANY = {"a": skill(2), "b": skill(2)}, {"a": skill(), "b": skill()}
LEAVING = {
    "the oldest of each skill": ("a:Running a:Queued a:Queued b:Queued", 9, TWO, "13"),
    "none while every slot is held": ("a:Starting b:Running a:Queued", 2, MANY, ""),
    "an idle skill before a busy one": ("a:Running a:Queued a:Queued b:Queued", 3, MANY, "3"),
    "a namespace leaves a quarter": ("a:Queued b:Queued " * 4, 8, MANY, "012345"),
    "other phases hold no slot": ("a:Failed a:Pending a:Queued", 1, MANY, "2"),
    "one of an exclusive skill": ("a:Queued a:Queued", 9, {"a": skill(concurrency=False)}, "0"),
    "one of a deleted skill": ("a:Queued a:Queued", 9, {"a": None}, "0"),
    "none of a skill that was not observed": ("a:Queued b:Queued", 9, {"b": skill()}, "1"),
    "all of a stopped revision, and they hold no slot": (
        "a:Queued a:Queued b:Queued b:Queued",
        1,
        {"a": skill(stopped=True), "b": skill()},
        "012",
    ),
}


@pytest.mark.parametrize("case", LEAVING)
def test_which_runs_leave_the_queue(case):
    text, max_running, skills, expected = LEAVING[case]
    by_pin = {Pin(ObjectKey("n", name), "r"): observed for name, observed in skills.items()}
    newest_first = reversed(runs(text))
    leaving = leaving_queue(newest_first, by_pin, RunLimits(max_running=max_running))
    assert names(run.key for run in leaving) == expected


@pytest.mark.parametrize(
    ("now", "limits", "grace", "deleted"),
    [
        (12.5, {"ttl_seconds": 10}, 60, "02"),
        (99, {"max_finished": 2}, 60, "0"),
        (3, {"max_finished": 2}, 60, ""),
        (3, {"max_finished": 2}, 0, "0"),
    ],
)
def test_finished_runs_expire_by_age_and_by_number(now, limits, grace, deleted):
    stored = runs("a:Failed a:Running a:Succeeded a:Cancelled")
    assert names(expired(stored, RunLimits(**limits), now, grace_seconds=grace).delete) == deleted


@pytest.mark.parametrize(
    ("now", "deleted", "dropped"), [(30, "", ""), (3599, "23", "01"), (3605, "01234", "")]
)
def test_a_run_that_may_have_a_key_loses_only_its_result_early(now, deleted, dropped):
    stored = runs("a:Succeeded " * 5, size=200 * 2**20, result_size=200 * 2**20)
    stored[:2] = (
        replace(stored[0], has_idempotency_key=True),
        replace(stored[1], has_idempotency_key=None),
    )
    found = expired(stored, RunLimits(max_finished=1), now, grace_seconds=60)
    assert (names(found.delete), names(found.drop_result)) == (deleted, dropped)


def fill(stored, run, limits):
    """Adds the run until it is refused, and returns how many times it went in."""
    before = len(stored)
    with pytest.raises(Failure) as refusal:
        for _ in range(1000):
            check_room(run, stored, limits)
            stored.append(run)
    assert refusal.value.kind == "overloaded"
    return len(stored) - before


def test_each_caller_leaves_a_quarter_of_what_is_left_of_a_queue():
    stored, limits = [], RunLimits(max_queued=64)
    callers = [("n", "a"), ("n", "b"), ("n", "c"), ("n", "d"), ("n", "e"), ("other", "a")]
    new = [runs("a:Queued", namespace, caller=caller)[0] for namespace, caller in callers]
    assert [fill(stored, run, limits) for run in new] == [48, 12, 3, 1, 0, 48]


@pytest.mark.parametrize(("size", "shares"), [(1, [60, 15]), (8 * 2**20, [24, 6])])
def test_keys_are_shared_by_number_and_by_size(size, shares):
    stored, limits = [], RunLimits(max_finished=80)
    [keyed] = runs("a:Succeeded", has_idempotency_key=True, size=size)
    assert [fill(stored, replace(keyed, caller=caller), limits) for caller in "ab"] == shares
    check_room(replace(keyed, caller="a", has_idempotency_key=False), stored, limits)


def test_a_parent_lends_its_slot_to_one_child_and_a_workflow_holds_none():
    parent, first, second, other, flow = runs("a:Running b:Queued b:Queued b:Queued a:Queued")
    children = [replace(child, lender=str(parent.key)) for child in (first, second)]
    queued = [*children, other, replace(flow, is_workflow=True)]
    skills = {run.pin: skill() for run in queued}
    leaving = leaving_queue([parent, *queued], skills, RunLimits(max_running=1))
    assert names(run.key for run in leaving) == "14"


def test_a_workflows_steps_stay_exactly_as_long_as_it_runs():
    running, ended, kept, gone = runs("a:Running a:Failed b:Succeeded b:Succeeded")
    parents = [replace(run, uid=run.key.name) for run in (running, ended)]
    steps = [
        replace(run, step=StepOrigin(run=str(parent.key), uid=parent.uid, step="s"))
        for run, parent in zip((kept, gone), parents, strict=True)
    ]
    for now, expected in ((5, "3"), (10**9, "13")):
        assert names(expired(parents + steps, RunLimits(), now, grace_seconds=0).delete) == expected
