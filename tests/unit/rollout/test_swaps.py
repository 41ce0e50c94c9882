"""New content replaces the old only once it is proven, and the old drains before it goes."""

import pytest

from skill_operator.policy.grants import ceiling_for
from skill_operator.rollout.model import Source
from skill_operator.rollout.state import because
from tests.harness.world import World


@pytest.fixture
def world():
    return World().edit("a")


def test_a_swap_starts_checks_routes_and_drains_in_that_order(world):
    world.report("a").touch("a", in_use=True)
    world.stuck = {"b"}
    world.edit("b")
    assert (world.traffic, world.actions.replicas) == ({"a": 100}, {"a": 1, "b": 1})

    world.stuck = set()
    world.see()
    assert (world.traffic, world.reason) == ({"b": 100}, "Routing")
    assert world.actions.replicas == {"a": 1, "b": 1}

    world.report("b").touch("a", in_use=False)
    assert (world.actions.replicas, world.reason) == ({"b": 1}, "Serving")


def test_a_steady_state_changes_nothing(world):
    state, status = world.state, world.status
    world.now += 86400
    world.step()
    assert (world.state, world.status, world.actions.requeue) == (state, status, False)


@pytest.mark.parametrize(
    ("spoil", "details", "reason", "pods"),
    [
        ("failing", {}, "CheckFailed", {"a"}),
        ("stuck", {}, "PodsFailing", {"a", "b"}),
        (None, {"required": ["new"]}, "BreakingChange", {"a"}),
        (None, {"memory_limit": "8Gi"}, "NotPermitted", {"a"}),
    ],
)
def test_a_bad_edit_leaves_the_serving_revision_alone(world, spoil, details, reason, pods):
    world.see(policy_violations=ceiling_for("team").violations)
    if spoil:
        setattr(world, spoil, {"b"})
    world.edit("b", **details)
    assert (world.traffic, world.reason, set(world.actions.replicas)) == ({"a": 100}, reason, pods)
    assert (world.edit("c").traffic, world.reason) == ({"c": 100}, "Serving")


def test_unreadable_files_keep_the_live_settings(world):
    world.edit("a", {"scope": "public"})
    world.see(source=Source(problem=because("InvalidSource", "skill.md:3: no")))
    assert (world.traffic, world.status.live.scope) == ({"a": 100}, "public")
    assert world.reason == "InvalidSource"


def test_a_new_major_version_may_break_callers_and_a_revert_may_break_them_back(world):
    assert world.edit("b", required=["new"], version="2").traffic == {"b": 100}
    assert world.edit("a").traffic == {"a": 100}


def test_a_broken_stable_does_not_block_its_fix(world):
    world.stuck = {"a"}
    assert world.see().reason == "PodsFailing"
    assert (world.edit("b").traffic, world.reason) == ({"b": 100}, "Serving")


@pytest.mark.parametrize(("shape", "pods"), [("script", {"a": 0}), ("instructions", {})])
def test_a_first_revision_with_nothing_to_check_starts_no_pod(shape, pods):
    world = World()
    world.stuck = {"a"}
    world.edit("a", shape=shape)
    assert (world.traffic, world.actions.replicas, world.reason) == ({"a": 100}, pods, "Serving")


def test_a_skill_whose_pods_cannot_start_never_looks_asleep():
    world = World().edit("a", shape="script")
    world.stuck = {"a"}
    world.touch("a", demand=1).touch("a", demand=0)
    assert (world.reason, world.status.condition("Serving").status) == ("PodsFailing", "False")
    world.stuck = set()
    assert (world.see().reason, world.actions.replicas) == ("Serving", {"a": 0})


def test_bad_edits_never_push_out_the_way_back(world):
    world.edit("b")
    world.failing = {f"bad-{number}" for number in range(30)}
    for name in sorted(world.failing):
        world.edit(name)
    assert len(world.observed.kept) == 12
    assert world.order("rollback", "a") is None
    assert world.traffic == {"a": 100}


@pytest.mark.parametrize(
    ("facts", "replicas"),
    [
        ({"demand": 0}, 1),
        ({"demand": 5}, 2),
        ({"demand": 500}, 4),
        ({"demand": 0, "replicas": 3, "settled": False}, 3),
    ],
)
def test_replicas_follow_the_calls_in_flight(world, facts, replicas):
    assert world.touch("a", **facts).actions.replicas == {"a": replicas}
