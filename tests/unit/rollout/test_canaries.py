"""A canary is promoted only on purpose or on evidence, and whoever stops it never ships it."""

import random

import pytest

from skill_operator.api.skill import Analysis
from skill_operator.rollout.model import Gateway, Source
from skill_operator.rollout.split import hash_for_split, in_canary
from skill_operator.rollout.state import because
from tests.harness.world import CANARY, World

STEPS = {"canary": CANARY | {"steps": [5, 50], "interval": 60}}


def at(percent):
    return {"canary": CANARY | {"trafficPercent": percent}}


@pytest.fixture
def world():
    return World().edit("a").edit("b", at(5))


def key(value, field="id"):
    return hash_for_split(
        "skill", field, {"id": value, "a": {"b": value}}, {"x-user": value}, value
    )


def test_the_hash_never_changes_and_ignores_how_a_key_arrives():
    assert key("42") == 0x6CBD8CFE9666
    assert {
        key(42),
        key(42.0),
        key(42, "a.b"),
        key("42", "header:X-User"),
        key("42", "caller"),
    } == {key("42")}
    assert {key(None), key(""), key(1, "a.c"), key(1, "id.x"), key("1", "header:Other")} == {None}


@pytest.mark.parametrize("percent", [0, 0.5, 5, 50, 100])
def test_the_share_follows_the_percentage(percent):
    share = sum(in_canary(key(number), percent) for number in range(40_000)) / 400
    assert share == pytest.approx(percent, abs=min(0.5, percent / 5))


def test_a_percentage_moves_keys_but_no_pods(world):
    assert (world.traffic, world.reason) == ({"a": 95, "b": 5}, "Canary")
    assert (world.edit("b", at(0.5)).traffic, world.actions.replicas) == (
        {"a": 99.5, "b": 0.5},
        {"a": 1, "b": 1},
    )
    assert world.judge("pass", after=86400).traffic == {"a": 99.5, "b": 0.5}
    assert world.edit("b", at(100)).traffic == {"b": 100}


def test_a_first_revision_takes_all():
    world = World().edit("a", at(5))
    assert world.traffic == {"a": 100}
    assert world.status.warnings[0].startswith("The canary was skipped")
    world.edit("b", at(5)).order("promote", "b")
    assert world.status.warnings == []


def test_steps_need_both_time_and_a_pass(world):
    world.edit("b", STEPS)
    assert world.judge("pass", after=59).traffic["b"] == 5
    assert world.judge("wait", after=600).traffic["b"] == 5
    assert world.see(gateway_silent=True).judge("pass").traffic["b"] == 5
    assert world.see(gateway_silent=False).traffic["b"] == 50
    world.now += 600
    assert world.see().traffic["b"] == 50, "the verdict of the last step must not count again"
    assert world.judge("pass").traffic == {"b": 100}


@pytest.mark.parametrize(
    ("stop", "reason"),
    [
        (lambda world: world.judge("abort"), "Aborted"),
        (lambda world: world.order("abort", "b"), "Aborted"),
        (lambda world: world.order("rollback", "a"), "RolledBack"),
    ],
)
def test_a_stopped_canary_stays_stopped_until_a_retry(world, stop, reason):
    stop(world)
    for live in (at(100), {}, at(5) | {"scope": "public"}):
        assert (world.edit("b", live).traffic, world.reason) == ({"a": 100}, reason)
    world.now += 1
    assert world.order("retry", "b") is None
    assert world.traffic == {"a": 95, "b": 5}


@pytest.mark.parametrize("started", [True, False])
def test_turning_it_off_withdraws_it(started):
    world = World().edit("a")
    world.stuck = set() if started else {"b"}
    world.edit("b", at(5))
    world.stuck = set()
    assert (world.edit("b").traffic, world.reason) == ({"a": 100}, "Withdrawn")
    assert "turn the canary on" in world.order("retry", "b")
    assert world.edit("b", at(5)).traffic == {"a": 95, "b": 5}


def test_a_revert_ends_it_and_skips_the_canary(world):
    assert world.edit("a", at(5)).traffic == {"a": 100}
    world.edit("b", at(100))
    assert world.edit("a", at(5)).traffic == {"a": 100}


def test_a_third_edit_replaces_it_only_once_proven_and_never_promotes_it(world):
    world.failing = {"c"}
    assert world.edit("c", at(100)).traffic == {"a": 95, "b": 5}
    world.see(source=Source(problem=because("InvalidSource", "no")))
    assert world.traffic == {"a": 95, "b": 5}
    assert world.edit("d", at(10)).traffic == {"a": 90, "d": 10}


def test_a_rollback_holds_until_the_content_changes(world):
    world.order("promote", "b")
    assert "never been stable" in world.edit("c", at(5)).order("rollback", "c")
    world.order("rollback", "a")
    assert (world.traffic, world.reason) == ({"a": 100}, "RolledBack")
    assert world.edit("d").traffic == {"d": 100}


@pytest.mark.parametrize(
    ("order", "routed", "then"),
    [
        (("abort", "b"), "a", ["Stalled"]),
        (("rollback", "a"), "a", ["Stalled"]),
        (("promote", "b"), "b", []),
    ],
)
def test_a_command_is_under_way_until_every_gateway_has_applied_it(world, order, routed, then):
    def beside_ready_and_serving():
        return [condition.type for condition in world.status.conditions[2:]]

    world.report("a", "b").order(*order)
    assert (beside_ready_and_serving(), world.actions.requeue) == ([*then, "Reconciling"], True)
    assert world.status.pending_gateways == ["gateway"]
    world.report(routed)
    assert (beside_ready_and_serving(), world.status.pending_gateways) == (then, [])


def test_a_silent_gateway_holds_up_no_rollout_but_stays_named(world):
    world.report("a", "b", awaited=False).order("promote", "b")
    assert (world.reason, world.status.pending_gateways) == ("Serving", ["gateway"])


def test_a_disable_is_pending_until_the_gateway_refuses_calls(world):
    assert world.report("a", "b").see(disabled=True).status.pending_gateways == ["gateway"]
    assert world.report("a", "b", disabled=True).status.pending_gateways == []


def test_a_gateway_that_has_not_reported_is_pending_only_for_a_change(world):
    assert world.see(gateways={"new": Gateway(None)}).status.pending_gateways == []
    world.order("abort", "b")
    assert world.status.pending_gateways == ["new"]


def test_a_rollback_to_the_newest_content_is_under_way_until_it_serves(world):
    world.order("promote", "b")
    world.order("rollback", "a")
    world.stuck = {"b"}
    world.order("rollback", "b")
    assert (world.traffic, world.state.pinned) == ({"a": 100}, "b")
    world.stuck = set()
    assert (world.see().traffic, world.reason) == ({"b": 100}, "Serving")


def test_a_command_for_an_earlier_canary_misses_a_later_one(world):
    assert "not a running canary" in world.edit("c", at(5)).order("promote", "b")


def test_losing_the_stable_revision_promotes_nothing(world):
    world.see(revisions={"b": world.observed.revisions["b"]})
    assert (world.traffic, world.reason) == ({"b": 5}, "RevisionLost")
    assert world.status.condition("Serving").status == "False"


def test_a_lost_revision_is_the_reason_also_after_an_abort(world):
    world.order("abort", "b")
    world.see(revisions={"b": world.observed.revisions["b"]})
    assert (world.traffic, world.reason) == ({}, "RevisionLost")


def test_a_canary_with_no_pod_gets_no_more_calls(world):
    world.stuck = {"b"}
    assert "b has no running pod: no image" in world.see().order("promote", "b")
    assert world.edit("b", at(100)).traffic == {"a": 95, "b": 5}
    assert world.edit("b", STEPS).judge("pass", after=600).traffic == {"a": 95, "b": 5}
    world.stuck = set()
    assert world.edit("b", at(100)).traffic == {"b": 100}


@pytest.mark.parametrize(
    ("stuck", "crashing", "reason", "serving"),
    [({"a"}, False, "PodsFailing", "False"), (set(), True, "StableFailing", "True")],
)
def test_a_canary_beside_a_broken_stable_names_promote(world, stuck, crashing, reason, serving):
    world.stuck = stuck
    world.touch("a", crashing=crashing)
    assert (world.reason, world.status.condition("Serving").status) == (reason, serving)
    assert "`skillctl promote`" in world.status.condition("Ready").message


@pytest.mark.parametrize(
    ("crashing", "reason"), [("b", "Aborted"), ("", "Canary"), ("ab", "Canary")]
)
def test_a_canary_that_gets_every_call_is_aborted_if_it_alone_crashes(world, crashing, reason):
    for name in crashing:
        world.touch(name, crashing=True)
    analysis = Analysis(window=world.state.window, canary={"calls": 10, "failures": 10})
    assert world.see(analysis=analysis).reason == reason


def test_a_hold_outlives_its_pruned_revision(world):
    world.order("abort", "b")
    for number in range(12):
        world.edit(f"edit-{number}")
    assert "b" not in world.observed.kept
    assert (world.edit("b").traffic, world.reason) == ({"edit-11": 100}, "Aborted")


@pytest.mark.parametrize("seed", range(100))
def test_no_sequence_of_mishaps_promotes_an_unproven_canary(seed):
    chance, world = random.Random(seed), World().edit("a")
    world.edit("a", at(5))
    newest = "a"
    for turn in range(40):
        world.now += 100
        world.stuck = {newest} if chance.random() < 0.2 else set()
        match chance.randrange(6):
            case 0:
                newest = f"edit-{turn}"
                world.failing |= {newest} if chance.random() < 0.3 else set()
                world.edit(newest, chance.choice([at(5), STEPS]))
            case 1:
                world.edit(newest, chance.choice([{}, at(50), STEPS]))
            case 2:
                world.order(
                    chance.choice(["abort", "retry", "rollback"]), chance.choice([newest, "a"])
                )
            case 3 if world.state.canary:
                world.judge(chance.choice(["wait", "abort"]))
            case 4:
                world.see(source=Source(problem=because("InvalidSource", "no")))
        assert world.state.stable == "a"
        assert sum(world.traffic.values()) == 100


def test_reverting_a_failed_fix_does_not_ship_what_was_rolled_back(world):
    world.order("promote", "b")
    world.order("rollback", "a")
    world.edit("c", at(5)).judge("abort")
    assert (world.edit("b", at(5)).traffic, world.reason) == ({"a": 100}, "RolledBack")


def test_a_rollback_that_cannot_start_blocks_no_edit(world):
    world.order("promote", "b")
    world.stuck = {"a"}
    world.order("rollback", "a")
    assert (world.traffic, world.reason) == ({"b": 100}, "PodsFailing")
    assert world.edit("c").traffic == {"c": 100}
    assert (world.edit("b").traffic, world.reason) == ({"c": 100}, "RolledBack")


def test_a_canary_does_not_cancel_a_rollback(world):
    world.order("promote", "b")
    world.stuck = {"a"}
    world.order("rollback", "a")
    world.edit("c", at(5))
    world.stuck = set()
    assert world.see().traffic == {"a": 95, "c": 5}


@pytest.mark.parametrize(("spoil", "serves"), [(None, "a"), ("stuck", "b"), ("failing", "b")])
def test_a_rollback_takes_the_room_and_gives_it_back_if_it_fails(world, spoil, serves):
    world.order("promote", "b")
    world.most_pods = 1
    if spoil:
        setattr(world, spoil, {"a"})
    world.order("rollback", "a")
    assert (world.traffic, world.actions.replicas) == ({serves: 100}, {serves: 1})
    assert (world.state.pinned, world.state.room) == (None, None)


def test_a_rollback_that_fails_is_not_shown_as_done(world):
    world.order("promote", "b")
    world.failing = {"a"}
    world.order("rollback", "a")
    assert (world.traffic, world.reason) == ({"b": 100}, "Serving")
    assert world.state.holds["a"].reason == "CheckFailed"
