"""Seeded simulations of the comparison between a canary and stable."""

import random

import pytest

from skill_operator.rollout.analysis import MIN_CALLS, Sample, Window

many_rollouts = pytest.mark.repeats(100, bench=1000)


def rollout(seed, fails, *, canary_calls, users=10**9, share=0.05, seconds=lambda *_: 0.01):
    """Returns the last verdict. It looks after every failure, the only time that evidence rises."""
    chance, window, calls = random.Random(seed), Window("w"), 0
    while calls < canary_calls:
        user = chance.randrange(users)
        track = "canary" if user < share * users else "stable"
        sample = Sample(track, user, fails(chance, track, user), seconds(chance, track))
        window.count("gateway", sample)
        calls += track == "canary"
        if window.add(sample) and sample.failure and window.judge()[0] == "abort":
            break
    return window.judge()[0]


def failing(stable, canary):
    rates = {"stable": stable, "canary": canary}
    return lambda chance, track, _: "E" if chance.random() < rates[track] else None


def aborted(fails, rollouts, **options):
    return sum(rollout(seed, fails, **options) == "abort" for seed in range(rollouts))


@many_rollouts
def test_an_equal_canary_is_rarely_aborted(repeats):
    assert aborted(failing(0.02, 0.02), repeats, canary_calls=200) < repeats * 0.01


@many_rollouts
def test_users_who_always_fail_do_not_abort_it(repeats):
    def fails(chance, track, user):
        return "E" if hash((user, salt)) % 50 == 0 else None

    count = 0
    for salt in range(repeats):
        count += rollout(salt, fails, canary_calls=200, users=400) == "abort"
    assert count < repeats * 0.01


@many_rollouts
def test_a_canary_that_fails_a_fifth_is_aborted_within_200_calls(repeats):
    assert aborted(failing(0.02, 0.2), repeats, canary_calls=200) >= repeats * 0.99


def test_a_new_error_code_shows_beneath_a_common_one():
    def fails(chance, track, _):
        draw = chance.random()
        return None if draw > 0.3 else "NEW" if track == "canary" and draw < 0.1 else "COMMON"

    assert rollout(1, fails, canary_calls=200) == "abort"


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.2, "pass"), (5, "abort")])
def test_latency(factor, verdict):
    def seconds(chance, track):
        return chance.lognormvariate(-3, 0.4) * (factor if track == "canary" else 1)

    assert rollout(1, failing(0, 0), canary_calls=200, seconds=seconds) == verdict


def test_too_few_calls_is_never_a_pass():
    assert rollout(1, failing(0, 0), canary_calls=MIN_CALLS - 1) == "wait"
    assert rollout(1, failing(0, 0), canary_calls=MIN_CALLS) == "pass"


@pytest.mark.parametrize(
    ("stable", "canary", "verdict"),
    [(0, 1, "abort"), (0.2, 1, "abort"), (1, 1, "pass"), (0, 0.5, "wait")],
)
def test_a_canary_with_one_key_is_aborted_only_if_it_fails_every_call(stable, canary, verdict):
    assert rollout(1, failing(stable, canary), canary_calls=500, users=2, share=0.5) == verdict


def test_a_few_failed_calls_of_one_key_abort_nothing():
    assert rollout(1, failing(0, 1), canary_calls=9, users=2, share=0.5) == "wait"


def test_a_few_slow_keys_do_not_pass():
    def seconds(_, track):
        return 4 if track == "canary" else 0.01

    assert (
        rollout(1, failing(0, 0), canary_calls=300, users=16, share=0.5, seconds=seconds) == "wait"
    )
