"""Decides whether a canary is worse than stable, from the calls of one window.

If the tracks are alike, each failure falls on the canary with a probability equal to the canary's
share of the keys. `_evidence` is the log likelihood ratio against that. It is a martingale, so it
passes ln(1000) with a chance of at most 1 in 1000 however often it is looked at. A key counts once,
because a sticky key that always fails is one fact and not many.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from skill_operator.api.skill import Analysis, Track, TrackFigures

MIN_CALLS = 100
MAX_KEYS = 20_000
ALL_FAILED = 10
"""A track that has failed so many calls, and passed none, fails every call."""
_ABORT = math.log(1000)
_SUSPICIOUS = math.log(10)
_RATIOS = (1.5, 3, 10)
_ENOUGH_ON_STABLE = 5
_MAX_CODES = 32
_BUCKET_RATIO = 1.1


_Verdict = tuple[Literal["wait", "pass", "abort"], str]


class Sample(NamedTuple):
    track: Track
    key: int
    failure: str | None
    seconds: float


class Counts(TypedDict):
    """Of every call, where the rest of a window knows each key once."""

    failures: int
    latency: dict[str, int]
    """Calls by bucket. The keys are text, as in JSON."""


def _bucket(seconds: float) -> int:
    return math.ceil(math.log(max(seconds, 1e-4), _BUCKET_RATIO))


def _quantile(latency: Counter[int], share: float) -> float:
    remaining = share * latency.total()
    for bucket in sorted(latency):
        remaining -= latency[bucket]
        if remaining <= 0:
            return _BUCKET_RATIO**bucket
    return 0


def _slow_threshold(usual: float) -> float:
    """A few milliseconds matter to nobody."""
    return max(2 * usual, usual + 0.025)


@dataclass
class _Tally:
    keys: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    failed_by_code: dict[str, set[int]] = field(default_factory=dict)
    latency: Counter[int] = field(default_factory=Counter)

    def slower_than(self, seconds: float) -> int:
        return sum(
            count for bucket, count in self.latency.items() if _BUCKET_RATIO**bucket > seconds
        )


@dataclass
class Window:
    """Gateways fill one each, and the controller merges their samples into its own."""

    name: str
    tallies: dict[Track, _Tally] = field(
        default_factory=lambda: {"stable": _Tally(), "canary": _Tally()}
    )
    counts: dict[str, dict[Track, Counts]] = field(default_factory=dict)
    """By gateway and track."""

    @property
    def full(self) -> bool:
        return sum(len(tally.keys) for tally in self.tallies.values()) >= MAX_KEYS

    def count(self, gateway: str, sample: Sample) -> None:
        tracks = self.counts.setdefault(gateway, {})
        counts = tracks.setdefault(sample.track, {"failures": 0, "latency": {}})
        counts["failures"] += sample.failure is not None
        bucket = str(_bucket(sample.seconds))
        counts["latency"][bucket] = counts["latency"].get(bucket, 0) + 1

    def add(self, sample: Sample) -> bool:
        """False if the sample says nothing new, so that it need not be passed on."""
        tally = self.tallies[sample.track]
        is_new = sample.key not in tally.keys
        if is_new and self.full:
            return False
        if is_new:
            tally.keys.add(sample.key)
            tally.latency[_bucket(sample.seconds)] += 1
        if (code := sample.failure) is not None:
            known = code in tally.failed_by_code or len(tally.failed_by_code) < _MAX_CODES
            keys = tally.failed_by_code.setdefault(code if known else "other", set())
            is_new |= sample.key not in keys
            keys.add(sample.key)
            tally.failed.add(sample.key)
        return is_new

    def analysis(self) -> Analysis:
        verdict, message = self.judge()
        stable, canary = self._figures("stable"), self._figures("canary")
        return Analysis(
            window=self.name, verdict=verdict, message=message, stable=stable, canary=canary
        )

    def judge(self) -> _Verdict:
        stable, canary = self.tallies["stable"], self.tallies["canary"]
        tests = [("failed", len(canary.failed), len(stable.failed), 0.0)]
        # Each code is one more chance of a false alarm, so each needs more evidence.
        penalty = math.log(len(canary.failed_by_code) or 1)
        for code, keys in canary.failed_by_code.items():
            theirs = len(stable.failed_by_code.get(code, ()))
            tests.insert(0, (f"failed with {code}", len(keys), theirs, penalty))
        if usual := _quantile(stable.latency, 0.9):
            limit = _slow_threshold(usual)
            slow = canary.slower_than(limit)
            if slow >= max(10, len(canary.keys) / 4):  # a new pod's first calls are slow
                tests.append(
                    (f"took over {limit * 1000:.0f} ms", slow, stable.slower_than(limit), 0)
                )

        sizes = len(canary.keys), len(stable.keys)
        worst = 0.0
        for what, ours, theirs, penalty in tests:
            worst = max(worst, _evidence(ours, theirs, *sizes) - penalty)
            if worst >= _ABORT:
                against = f"against {theirs} of {sizes[1]} on stable"
                return "abort", f"{ours} of {sizes[0]} keys {what}, {against}"

        return self._judge_by_calls(
            suspicious=worst >= _SUSPICIOUS, few_keys=sizes[0] < 2 * MIN_CALLS
        )

    def _judge_by_calls(self, *, suspicious: bool, few_keys: bool) -> _Verdict:
        """Calls of the same keys can keep a canary from passing, and abort it only if all fail."""
        (failures, ours), (stable_failures, theirs) = self._totals("canary"), self._totals("stable")
        calls, stable_calls = ours.total(), theirs.total()
        stable_works = stable_calls >= _ENOUGH_ON_STABLE and stable_failures < stable_calls / 2
        if failures == calls >= ALL_FAILED and stable_works:
            against = f"against {stable_failures} of {stable_calls} on stable"
            return "abort", f"all {calls} calls failed, {against}"
        if calls < MIN_CALLS:
            return "wait", f"too few calls: {calls} of {MIN_CALLS} on the canary"
        if stable_calls < MIN_CALLS / 10:
            return "wait", "too few calls on stable to compare with"
        failing = few_keys and _evidence(failures, stable_failures, calls, stable_calls) >= _ABORT
        if suspicious or failing or _quantile(ours, 0.75) > _slow_threshold(_quantile(theirs, 0.9)):
            return "wait", "the canary looks worse, but not yet beyond chance"
        return "pass", "the canary is no worse than stable"

    def _totals(self, track: Track) -> tuple[int, Counter[int]]:
        failures, latency = 0, Counter[int]()
        for counts in (tracks[track] for tracks in self.counts.values() if track in tracks):
            failures += counts["failures"]
            latency.update({int(bucket): calls for bucket, calls in counts["latency"].items()})
        return failures, latency

    def _figures(self, track: Track) -> TrackFigures:
        failures, latency = self._totals(track)
        p50, p90 = (round(_quantile(latency, share) * 1000, 1) or None for share in (0.5, 0.9))
        return TrackFigures(calls=latency.total(), failures=failures, p50_ms=p50, p90_ms=p90)


def _evidence(ours: int, theirs: int, our_size: int, their_size: int) -> float:
    if not ours:
        return 0.0
    share = our_size / (our_size + their_size)
    logs = [ours * math.log(r) - (ours + theirs) * math.log(1 + (r - 1) * share) for r in _RATIOS]
    top = max(logs)
    return top + math.log(sum(math.exp(log - top) for log in logs) / len(logs))
