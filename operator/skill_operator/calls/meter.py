"""Counts this gateway's calls and canary samples, and reports them to the rollouts' driver."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Crash, Reply
from skill_operator.calls.routes import Route, RouteTable, Target
from skill_operator.calls.stages.choose import Choice
from skill_operator.rollout.analysis import Sample, Window, sample_of
from skill_operator.rollout.feedback import GatewayReport
from skill_operator.rollout.split import is_compared

_TICK_SECONDS = 0.5
_CRASHES_IN_A_ROW = 3
"""A revision is reported as crashing after this many."""


@dataclass
class _SampleLog:
    """The samples that this gateway took in a canary's current window."""

    window: Window
    samples: list[Sample] = field(default_factory=list)


@dataclass(eq=False)
class _Listener:
    """One reader of the reports, and what it has not been told yet."""

    peaks: dict[ObjectKey, dict[str, int]]
    """The skills to report next, with the most calls at once since their last report."""
    sent: dict[ObjectKey, tuple[str, int]] = field(default_factory=dict)
    """For each skill, the name of the last window reported and how many of its samples were."""
    urgent: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the next report should not wait for the next tick."""


class Meter:
    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes
        self._calls: dict[ObjectKey, dict[str, int]] = {}
        self._logs: dict[ObjectKey, _SampleLog] = {}
        self._listeners: set[_Listener] = set()
        routes.listeners.append(self._route_changed)

    def total(self) -> int:
        """Returns how many calls run or wait. The thread that serves metrics may ask."""
        return sum(sum(calls.values()) for calls in list(self._calls.values()))

    @contextlib.contextmanager
    def counting(self, key: ObjectKey, target: Target) -> Iterator[None]:
        """Counts a call against its revision for as long as the block lasts."""
        self.begin(key, target)
        try:
            yield
        finally:
            self.end(key, target)

    def begin(self, key: ObjectKey, target: Target) -> None:
        """Counts a call against its revision until `end`."""
        name, calls = target.revision.name, self._calls.setdefault(key, {})
        count = calls[name] = calls.get(name, 0) + 1
        for listener in self._listeners:
            peaks = listener.peaks.setdefault(key, {})
            if count > peaks.get(name, 0):
                peaks[name] = count
            if count == 1 and target.revision.has_pods and not target.pool.alive:
                listener.urgent.set()  # The driver must start a pod for it.

    def end(self, key: ObjectKey, target: Target) -> None:
        name, calls = target.revision.name, self._calls[key]
        calls[name] -= 1
        if not calls[name]:
            del calls[name]
            if not calls:
                del self._calls[key]
        for listener in self._listeners:
            if key not in listener.peaks:
                listener.peaks[key] = {}

    def add_outcome(self, route: Route, choice: Choice, reply: Reply) -> None:
        """Counts a call that ran for its revision's health and, if it is evidence, its canary.

        `route` is the one on which it started.
        """
        choice.target.count_crashes(reply.failure)
        if (split_hash := choice.split_hash) is None:
            return
        if not (analysis := route.status.analysis) or not is_compared(split_hash, route.percent):
            return
        if sample := sample_of(choice.track, split_hash, reply.failure, reply.seconds):
            self.sample(route.key, analysis.window, sample, reply.crash)

    def sample(
        self, key: ObjectKey, window: str, sample: Sample, crash: Crash | None = None
    ) -> None:
        """Keeps a call's outcome for the canary's analysis, unless its window has closed."""
        log = self._logs.get(key)
        if log and log.window.name == window:
            log.window.count("", sample, crash)
            if log.window.add(sample):
                log.samples.append(sample)

    async def reports(self) -> AsyncIterator[list[GatewayReport]]:
        """Yields reports on all skills, then on changed ones. An empty list is a heartbeat."""
        keys = [*(route.key for route in self._routes), *self._calls]
        listener = _Listener({key: {} for key in keys})
        self._listeners.add(listener)
        try:
            while True:
                listener.urgent.clear()
                due, listener.peaks = listener.peaks, {}
                yield [self._report(listener, key, peaks) for key, peaks in due.items()]
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(listener.urgent.wait(), _TICK_SECONDS)
        finally:
            self._listeners.remove(listener)

    def _report(self, listener: _Listener, key: ObjectKey, peaks: dict[str, int]) -> GatewayReport:
        route, in_flight = self._routes.get(key), Counter(self._calls.get(key))
        calls = in_flight | Counter(peaks)  # The larger count for each revision.
        if calls != in_flight:
            listener.peaks[key] = {}  # The next report must correct the peak.
        targets = route.targets if route else []
        routed = [target.revision.name for target in targets]
        report = GatewayReport(
            namespace=key.namespace, name=key.name, routed=routed, calls=dict(calls)
        )
        if route and not route.enabled:
            report["disabled"] = True
        if crashing := [t.revision.name for t in targets if t.crashes >= _CRASHES_IN_A_ROW]:
            report["crashing"] = crashing
        window, sent = listener.sent.pop(key, ("", 0))
        if log := self._logs.get(key):
            first_unsent = sent if window == log.window.name else 0
            report["window"] = {
                "name": log.window.name,
                "counts": log.window.counts.get("", {}),
                "samples": log.samples[first_unsent:],
            }
            listener.sent[key] = log.window.name, len(log.samples)
        return report

    def _route_changed(self, key: ObjectKey) -> None:
        route, log = self._routes.get(key), self._logs.pop(key, None)
        if route and (analysis := route.status.analysis):
            if not log or log.window.name != analysis.window:
                log = _SampleLog(Window(analysis.window))
            self._logs[key] = log
        for listener in self._listeners:
            listener.peaks.setdefault(key, {})
            listener.urgent.set()
