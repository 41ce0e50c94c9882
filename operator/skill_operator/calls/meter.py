"""Counts what this gateway is doing, and reports it to whoever drives the rollouts."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import RouteTable, Target
from skill_operator.rollout.analysis import Sample, Window
from skill_operator.rollout.feedback import GatewayReport

_TICK_SECONDS = 0.5
_CRASHES_IN_A_ROW = 3


@dataclass
class _Log:
    window: Window
    samples: list[Sample] = field(default_factory=list)


@dataclass(eq=False)
class _Listener:
    peaks: dict[ObjectKey, dict[str, int]]
    """The skills to report next, with the most calls at once since their last report."""
    sent: dict[ObjectKey, tuple[str, int]] = field(default_factory=dict)
    urgent: asyncio.Event = field(default_factory=asyncio.Event)


class Meter:
    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes
        self._calls: dict[ObjectKey, Counter[str]] = {}
        self._logs: dict[ObjectKey, _Log] = {}
        self._listeners: set[_Listener] = set()
        routes.listeners.append(self._route_changed)

    def total(self) -> int:
        return sum(calls.total() for calls in list(self._calls.values()))

    @contextlib.contextmanager
    def counting(self, key: ObjectKey, target: Target) -> Iterator[None]:
        name = target.revision.name
        calls = self._calls.setdefault(key, Counter())
        calls[name] += 1
        for listener in self._listeners:
            peaks = listener.peaks.setdefault(key, {})
            peaks[name] = max(peaks.get(name, 0), calls[name])
            if calls[name] == 1 and not target.pool.alive:
                listener.urgent.set()
        try:
            yield
        finally:
            calls[name] -= 1
            if not calls[name]:
                del calls[name]
            if not calls:
                del self._calls[key]
            for listener in self._listeners:
                listener.peaks.setdefault(key, {})

    def sample(self, key: ObjectKey, window: str, sample: Sample) -> None:
        if (log := self._logs.get(key)) and log.window.name == window:
            log.window.count("", sample)
            if log.window.add(sample):
                log.samples.append(sample)

    async def reports(self) -> AsyncIterator[list[GatewayReport]]:
        """Everything first, and then what changed. An empty list is a heartbeat."""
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
        route, now = self._routes.get(key), self._calls.get(key, Counter())
        calls = now | Counter(peaks)
        if calls != now:
            listener.peaks[key] = {}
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
            report["window"] = {
                "name": log.window.name,
                "counts": log.window.counts.get("", {}),
                "samples": log.samples[sent if window == log.window.name else 0 :],
            }
            listener.sent[key] = log.window.name, len(log.samples)
        return report

    def _route_changed(self, key: ObjectKey) -> None:
        route, log = self._routes.get(key), self._logs.pop(key, None)
        if route and (analysis := route.status.analysis):
            same = log and log.window.name == analysis.window
            self._logs[key] = log if log and same else _Log(Window(analysis.window))
        for listener in self._listeners:
            listener.peaks.setdefault(key, {})
            listener.urgent.set()
