"""Decides whether a canary is worse than stable, from the calls of one window.

If the tracks are alike, each failure falls on the canary with a probability equal to the canary's
share of the keys. `_evidence` is the log likelihood ratio against that. It is a martingale, so it
passes ln(1000) with a chance of at most 1 in 1000 however often it is looked at. A key counts once,
because a sticky key that always fails is one fact and not many.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from skill_operator.api.skill import Analysis, Track, TrackFigures

MIN_CALLS = 100
MAX_KEYS = 20_000
_ABORT = math.log(1000)
_DOUBT = math.log(10)
_RATIOS = (1.5, 3, 10)
_MAX_CODES = 32
_BUCKET = 1.1


class Sample(NamedTuple):
    track: Track
    key: int
    failure: str | None
    seconds: float


@dataclass
class _Tally:
    keys: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    failed_by_code: dict[str, set[int]] = field(default_factory=dict)
    latency: Counter[int] = field(default_factory=Counter)

    def quantile(self, share: float) -> float | None:
        remaining = share * len(self.keys)
        for bucket in sorted(self.latency):
            remaining -= self.latency[bucket]
            if remaining <= 0:
                return _BUCKET**bucket
        return None

    def slower_than(self, seconds: float) -> int:
        return sum(count for bucket, count in self.latency.items() if _BUCKET**bucket > seconds)


@dataclass
class Window:
    """Gateways fill one each, and the controller merges their samples into its own."""

    name: str
    tallies: dict[Track, _Tally] = field(
        default_factory=lambda: {"stable": _Tally(), "canary": _Tally()}
    )
    counts: dict[str, dict[Track, list[int]]] = field(default_factory=dict)
    """Calls and failed calls, by gateway and track."""

    @property
    def full(self) -> bool:
        return sum(len(tally.keys) for tally in self.tallies.values()) >= MAX_KEYS

    def count(self, gateway: str, sample: Sample) -> None:
        counts = self.counts.setdefault(gateway, {"stable": [0, 0], "canary": [0, 0]})
        counts[sample.track][0] += 1
        counts[sample.track][1] += sample.failure is not None

    def add(self, sample: Sample) -> bool:
        """False if the sample says nothing new, so that it need not be passed on."""
        tally = self.tallies[sample.track]
        news = sample.key not in tally.keys
        if news and self.full:
            return False
        if news:
            tally.keys.add(sample.key)
            tally.latency[math.ceil(math.log(max(sample.seconds, 1e-4), _BUCKET))] += 1
        if (code := sample.failure) is not None:
            known = code in tally.failed_by_code or len(tally.failed_by_code) < _MAX_CODES
            keys = tally.failed_by_code.setdefault(code if known else "other", set())
            news |= sample.key not in keys
            keys.add(sample.key)
            tally.failed.add(sample.key)
        return news

    def analysis(self) -> Analysis:
        verdict, message = self.judge()
        stable, canary = self._figures("stable"), self._figures("canary")
        return Analysis(
            window=self.name, verdict=verdict, message=message, stable=stable, canary=canary
        )

    def judge(self) -> tuple[Literal["wait", "pass", "abort"], str]:
        stable, canary = self.tallies["stable"], self.tallies["canary"]
        tests = [("failed", len(canary.failed), len(stable.failed), 0.0)]
        # Each code is one more chance of a false alarm, so each needs more evidence.
        penalty = math.log(len(canary.failed_by_code) or 1)
        for code, keys in canary.failed_by_code.items():
            theirs = len(stable.failed_by_code.get(code, ()))
            tests.insert(0, (f"failed with {code}", len(keys), theirs, penalty))
        if usual := stable.quantile(0.9):
            # A new pod's first calls are slow, and a few milliseconds matter to nobody.
            limit = max(2 * usual, usual + 0.025)
            slow = canary.slower_than(limit)
            if slow >= max(10, len(canary.keys) / 4):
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

        calls, failures = self._totals("canary")
        stable_calls, stable_failures = self._totals("stable")
        if calls < MIN_CALLS or stable_calls < MIN_CALLS / 10:
            return "wait", f"too few calls: {calls} of {MIN_CALLS} on the canary"
        # A handful of keys cannot prove a canary bad, but their calls can keep it from passing.
        by_call = _evidence(failures, stable_failures, calls, stable_calls)
        if worst >= _DOUBT or (sizes[0] < 2 * MIN_CALLS and by_call >= _ABORT):
            return "wait", "the canary looks worse, but not yet beyond chance"
        return "pass", "the canary is no worse than stable"

    def _totals(self, track: Track) -> tuple[int, int]:
        counts = [gateway[track] for gateway in self.counts.values()]
        return sum(count[0] for count in counts), sum(count[1] for count in counts)

    def _figures(self, track: Track) -> TrackFigures:
        calls, failures = self._totals(track)
        p50, p90 = (self.tallies[track].quantile(share) for share in (0.5, 0.9))
        return TrackFigures(
            calls=calls,
            failures=failures,
            p50_ms=p50 and round(p50 * 1000, 1),
            p90_ms=p90 and round(p90 * 1000, 1),
        )


def _evidence(ours: int, theirs: int, our_size: int, their_size: int) -> float:
    if not ours:
        return 0.0
    share = our_size / (our_size + their_size)
    logs = [ours * math.log(r) - (ours + theirs) * math.log(1 + (r - 1) * share) for r in _RATIOS]
    top = max(logs)
    return top + math.log(sum(math.exp(log - top) for log in logs) / len(logs))
