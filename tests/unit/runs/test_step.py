"""A run's step, as tables: a status and an observation go in, a status and actions come out."""

from dataclasses import replace

import pytest

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_OUTPUT, SkillRunStatus
from skill_operator.base.clock import timestamp
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract.settings import Live
from skill_operator.runs.model import (
    Admission,
    ObservedRunner,
    ObservedSkill,
    RunActions,
    RunObservation,
)
from skill_operator.runs.step import deadline_seconds, step
from tests.harness.world import revision

REVISION = revision("a", version="1.2", timeout_seconds=120)
SKILL = ObservedSkill(REVISION, Live())
STOPPED = replace(SKILL, stopped=True)
DISABLED = replace(SKILL, disabled=True)
NOT_GRANTED = replace(SKILL, missing_grants=["network"])
DEADLINE = 900 + 362 + 3600


def changed(status, **changes):
    return status.model_copy(update=changes)


# The run was created at time 0, and left the queue then too.
PENDING = SkillRunStatus()
QUEUED = changed(PENDING, phase="Queued", revision="a", version="1.2", track="canary")
STARTING = changed(QUEUED, phase="Starting", start_time=timestamp(0))
RUNNING = changed(STARTING, phase="Running", pod="pod")


def failure(kind):
    return Failure(ErrorKind.parse(kind, default=ErrorKind.INTERNAL), "why")


def admitted(queued=0):
    return {"admission": Admission(REVISION, "canary", queued)}


def refused(kind):
    return {"admission": failure(kind)}


def stuck(kind):
    return {"runner": ObservedRunner(fault=failure(kind))}


def take_step(status, now=0, **observed):
    observation = RunObservation(created=0, **{"skill": SKILL} | observed)
    return step(status, observation, RunLimits(max_queued=10, patience_seconds=60), now)


UP = {"runner": ObservedRunner("pod")}
EVICTED = {"runner": ObservedRunner("pod", ended=failure("evicted"))}
NOTHING = RunActions()
START = RunActions(start=REVISION, requeue_after=1)
CALL = RunActions(call=REVISION, requeue_after=2)

GOES_ON = {
    "admission pins the revision": (changed(PENDING, message="why"), admitted(9), QUEUED, NOTHING),
    "a missing skill is waited for": (
        PENDING,
        refused("not_found") | {"now": 60},
        changed(PENDING, message="why"),
        RunActions(requeue_after=0.5),
    ),
    "so is one that does not serve yet": (
        PENDING,
        refused("unavailable"),
        changed(PENDING, message="why"),
        RunActions(requeue_after=0.5),
    ),
    "a queued run waits without limit": (QUEUED, {"now": 1e6}, QUEUED, RunActions(schedule=True)),
    "a slot starts it": (QUEUED, {"has_slot": True}, STARTING, NOTHING),
    "it leaves a stopped revision": (QUEUED, {"skill": STOPPED}, PENDING, NOTHING),
    "even with a slot": (QUEUED, {"skill": STOPPED, "has_slot": True}, PENDING, NOTHING),
    "and while it starts": (STARTING, UP | {"skill": STOPPED}, PENDING, RunActions(stop=True)),
    "a deleted skill's queue moves on": (
        QUEUED,
        {"skill": None, "has_slot": True},
        STARTING,
        NOTHING,
    ),
    "a runner is asked for": (STARTING, {"now": 900}, STARTING, START),
    "a slow start says why": (
        STARTING,
        stuck("cannot_start") | {"now": 900},
        changed(STARTING, message="why"),
        START,
    ),
    "a full quota is waited out": (
        STARTING,
        stuck("quota_exceeded") | {"now": 60},
        changed(STARTING, message="why"),
        replace(START, requeue_after=0.5),
    ),
    "the runner is recorded before it is called": (
        changed(STARTING, message="why"),
        UP,
        RUNNING,
        NOTHING,
    ),
    "a restored skill's status is waited for": (
        STARTING,
        UP | {"skill": replace(SKILL, live=None)},
        STARTING,
        RunActions(requeue_after=0.5),
    ),
    "the recorded runner is called": (RUNNING, UP | {"now": DEADLINE}, RUNNING, CALL),
    "a rollback spares a running run": (RUNNING, UP | {"skill": STOPPED}, RUNNING, CALL),
    "so does disable": (RUNNING, UP | {"skill": DISABLED}, RUNNING, CALL),
}


@pytest.mark.parametrize("case", GOES_ON)
def test_a_run_goes_on(case):
    before, observed, after, actions = GOES_ON[case]
    assert take_step(before, **observed) == (after, actions)


FAILS = {
    "bad input": (PENDING, refused("invalid_input"), "invalid_input"),
    "the skill never came": (PENDING, refused("not_found") | {"now": 61}, "not_found"),
    "the queue is full": (PENDING, admitted(10), "overloaded"),
    "the skill was deleted": (STARTING, {"skill": None}, "not_found"),
    "the revision was deleted": (RUNNING, {"skill": replace(SKILL, revision=None)}, "not_found"),
    "disabled by command": (STARTING, UP | {"skill": DISABLED}, "disabled"),
    "disabled by a setting": (
        STARTING,
        UP | {"skill": replace(SKILL, live=Live(enabled=False))},
        "disabled",
    ),
    "not granted": (STARTING, UP | {"skill": NOT_GRANTED}, "cannot_start"),
    "no longer granted": (RUNNING, UP | {"skill": NOT_GRANTED}, "cannot_start"),
    "an unreadable revision": (
        STARTING,
        {"skill": replace(SKILL, revision=replace(REVISION, unreadable="unknown key"))},
        "cannot_start",
    ),
    "the image never came": (
        STARTING,
        stuck("image_pull_failed") | {"now": 61},
        "image_pull_failed",
    ),
    "the runner never came": (STARTING, {"now": 901}, "cannot_start"),
    "the runner ended early": (STARTING, EVICTED, "evicted"),
    "the runner ended without a result": (RUNNING, EVICTED, "evicted"),
    "the deadline passed": (RUNNING, UP | {"now": DEADLINE + 1}, "timeout"),
    "the skill failed": (RUNNING, {"reply": Reply(1, failure=failure("crashed"))}, "crashed"),
    "the result is too large": (
        RUNNING,
        {"reply": Reply(1, b"0" * (MAX_OUTPUT + 1))},
        "output_too_large",
    ),
}


@pytest.mark.parametrize("case", FAILS)
def test_a_run_fails(case):
    before, observed, kind = FAILS[case]
    status, actions = take_step(before, **observed)
    assert (status.phase, status.error.kind) == ("Failed", kind)
    assert [condition.type for condition in status.conditions] == ["Finished", "Failed"]
    assert actions.finish and actions == RunActions(finish=actions.finish)


@pytest.mark.parametrize("before", [PENDING, QUEUED, STARTING, RUNNING], ids=lambda s: s.phase)
def test_a_run_can_be_cancelled_in_every_phase(before):
    status, actions = take_step(before, cancel=True, has_slot=True, **UP)
    assert (status.phase, actions.finish.failure.kind) == ("Cancelled", "cancelled")


@pytest.mark.parametrize("meanwhile", [{}, {"cancel": True}, {"skill": None}, EVICTED])
def test_a_reply_that_has_come_is_never_thrown_away(meanwhile):
    reply = Reply(1.5, b"{}")
    status, actions = take_step(RUNNING, now=DEADLINE + 1, reply=reply, **meanwhile)
    assert (status.phase, status.duration, status.revision) == ("Succeeded", "1.500s", "a")
    assert actions == RunActions(finish=reply)


def test_a_finished_run_never_changes():
    finished, _ = take_step(RUNNING, reply=Reply(1, b"{}"))
    assert take_step(finished, cancel=True, skill=None, **EVICTED) == (finished, NOTHING)


def test_the_deadline_covers_the_start_three_tries_and_the_wait_for_a_turn():
    assert deadline_seconds(REVISION) == DEADLINE
