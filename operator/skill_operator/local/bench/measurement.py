"""Calls a running skill's examples in turn, and sums the calls up in a report.

Watching a call's memory slows it down, so the calls that are timed and those that are watched are
not the same.
"""

import math
import os
import platform
import time
from collections.abc import Iterator
from itertools import cycle

from skill_operator.api.bench import BenchMachine, BenchReport
from skill_operator.base.reply import CallUsage, Measure
from skill_operator.contract.definition import Example
from skill_operator.driver.checks import example_problem
from skill_operator.local.runners.standalone import StandaloneRunner

DEFAULT_SECONDS = 1.0
_TIMED_CALLS = 20
"""With fewer calls than this, p95 is the slowest one."""
_WATCHED_CALLS = 3
_WATCH_TRIES = 20
"""On a busy machine, a short call may end before the runner has looked at its memory."""
_WATCHED_SHARE = 0.25
"""How long memory is watched, as a share of the time for which calls are timed."""
_PATIENCE = 5
"""A pass may take this many times as long as planned to reach its number of calls."""
_CUTOFF = 30
"""After this many times the run's planned length, a pass ends even in the middle of a round."""


class ExampleFailed(Exception):
    def __init__(self, example: Example, problem: str) -> None:
        super().__init__(problem)
        self.example = example


async def measure(
    skill: StandaloneRunner, examples: list[Example], seconds: float, *, confirmed: bool
) -> BenchReport:
    """Raises ExampleFailed for the first call that fails, since its figures would mean nothing."""

    async def call(example: Example, what: Measure) -> CallUsage:
        reply = await skill.call(
            example.input, mocks=example.mocks, confirmed=confirmed, measure=what
        )
        if problem := example_problem(example, reply):
            raise ExampleFailed(example, problem)
        return reply.usage or CallUsage(reply.seconds)  # A workflow has no runner to measure it.

    async def peak_memory(example: Example) -> int:
        for _ in range(_WATCH_TRIES):
            if peak := (await call(example, "memory")).peak_memory:
                break
        return peak

    first, cutoff = await call(examples[0], "cpu"), _CUTOFF * seconds
    timed = [await call(each, "cpu") for each in _turns(examples, seconds, _TIMED_CALLS, cutoff)]
    covered, peaks = examples[: len(timed)], []
    if first.cpu_clock is not None:
        # This pass comes last, so that it sees what a worker has kept of all the calls before.
        turns = _turns(covered, _WATCHED_SHARE * seconds, _WATCHED_CALLS, cutoff)
        peaks = [await peak_memory(each) for each in turns]
        covered = covered[: len(peaks)]
    latencies = sorted(usage.seconds for usage in timed)
    return BenchReport(
        calls=len(timed),
        examples=len(covered),
        mocked=any(example.mocks is not None for example in covered),
        first_call_seconds=round(first.seconds, 6),
        latency_p50_seconds=_percentile(latencies, 50),
        latency_p95_seconds=_percentile(latencies, 95),
        cpu_seconds=_mean_cpu(first, timed),
        peak_memory_bytes=max(peaks, default=0) or None,
        machine=BenchMachine(
            os=platform.system().lower(), architecture=platform.machine(), cores=os.cpu_count() or 1
        ),
    )


def _turns(examples: list[Example], seconds: float, calls: int, cutoff: float) -> Iterator[Example]:
    """Yields the examples in whole rounds, so that each has the same weight."""
    began = time.monotonic()
    for done, example in enumerate(cycle(examples), 1):
        yield example
        elapsed = time.monotonic() - began
        is_enough = elapsed >= (seconds if done >= calls else _PATIENCE * seconds)
        if elapsed >= cutoff or (is_enough and done % len(examples) == 0):
            return


def _percentile(ordered: list[float], percent: int) -> float:
    """Returns the nearest rank, which is always the time of a real call."""
    return round(ordered[math.ceil(len(ordered) * percent / 100) - 1], 6)


def _mean_cpu(first: CallUsage, timed: list[CallUsage]) -> float | None:
    began, ended = first.cpu_clock, timed[-1].cpu_clock
    if began is None or ended is None:
        return None
    used = ended - began - sum(usage.startup_cpu for usage in timed)
    return round(max(used, 0) / len(timed), 6)
