"""Collects what the gateways report: routes applied, calls in flight, and canary samples."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, NotRequired, TypedDict

from skill_operator.api.skill import Track
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Crash
from skill_operator.rollout.analysis import Counts, Sample, Window
from skill_operator.rollout.model import Gateway, Observed, ObservedRevision, Routing

SILENT_SECONDS = 5
"""A gateway that has said nothing for this long blocks promotion."""
FORGOTTEN_SECONDS = 30
"""A gateway that has said nothing for this long no longer delays a drain."""
_SWEEP_SECONDS = 0.25


class WindowReport(TypedDict):
    name: str
    counts: dict[Track, Counts]
    samples: list[Sample]
    """The samples that have not been sent on this stream yet."""


class GatewayReport(TypedDict):
    """One gateway's view of one skill. It is sent whenever it changes.

    Gateways and controllers of different releases exchange it, so no field may be renamed.
    """

    namespace: str
    name: str
    routed: list[str]
    calls: dict[str, int]
    """The most calls at once, running or waiting, since the last report, by revision."""
    disabled: NotRequired[bool]
    crashing: NotRequired[list[str]]
    """The routed revisions whose latest calls have all crashed."""
    window: NotRequired[WindowReport]


class BriefMessage(TypedDict):
    """A line of a stream that was asked for with `?version=2`. Otherwise a line is the list."""

    reports: list[GatewayReport]
    calls: dict[str, int]
    """New numbers of calls, by `revision_id`, for the skills of which nothing else has changed."""


def revision_id(namespace: str, revision: str) -> str:
    return f"{namespace}/{revision}"


class ReportedRoute(NamedTuple):
    """All that a report says, other than its numbers of calls and its window."""

    routing: Routing
    in_use: frozenset[str]
    """The revisions that are routed or have calls."""
    crashing: tuple[str, ...]

    @classmethod
    def of(cls, report: GatewayReport) -> "ReportedRoute":
        routing = Routing.of(report["routed"], report.get("disabled", False))
        in_use = routing.revisions.union(report["calls"])
        return cls(routing, in_use, tuple(report.get("crashing", ())))


NO_ROUTE = ReportedRoute(Routing.of((), False), frozenset(), ())


@dataclass
class _GatewayState:
    reported_at: float
    synced: bool = False


@dataclass(slots=True)
class _Demand:
    """Tracks the most calls that a revision has had at once during the idle period."""

    skill: ObjectKey
    since: float
    calls: dict[str, int] = field(default_factory=dict)
    """The calls at each gateway that has the revision in use."""
    current: int = 0
    past: deque[tuple[float, int]] | None = None
    """When each total ended that no later one has reached. It is made at the first call's end."""
    peak: int = 0
    settled: bool = False

    def record(self, gateway: str, count: int, now: float) -> bool:
        """Takes the calls at one gateway, and returns whether the peak has risen."""
        before = self.current
        self.current = total = before + count - self.calls.get(gateway, 0)
        self.calls[gateway] = count
        if total < before:
            past = self.past = self.past or deque()
            while past and past[-1][1] <= before:
                past.pop()
            past.append((now, before))
        elif total > self.peak:
            self.peak = total
            return True
        return False

    def forget_before(self, start: float) -> bool:
        """Moves the start of the idle period, and returns whether a step would see that."""
        seen, past = (self.peak, self.settled), self.past
        while past and past[0][0] < start:
            past.popleft()
        self.peak, self.settled = max(self.current, past[0][1] if past else 0), self.since <= start
        return (self.peak, self.settled) != seen


class Feedback:
    """Adds up the reports of all gateways, for the steps of all skills.

    Its methods return the skills for which a step would now see something else. A busy skill is
    seldom among them, since a step sees the peak of its calls and not their present number.
    """

    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._gateways: dict[str, _GatewayState] = {}
        self._routes: dict[ObjectKey, dict[str, ReportedRoute]] = {}
        """What each gateway has reported of each skill."""
        self._demand: dict[ObjectKey, dict[str, _Demand]] = {}
        self._demand_by_id: dict[str, _Demand] = {}
        self._windows: dict[ObjectKey, dict[str, Window]] = {}
        self._sampled: set[ObjectKey] = set()
        """The skills whose windows have grown since the last sweep."""
        self._swept_at = 0.0

    def expect(self, gateway: str, now: float) -> None:
        """Notes a new gateway. Until its first report, it may be routing to any revision."""
        self._gateways.setdefault(gateway, _GatewayState(now))

    def drop(self, gateway: str, now: float) -> list[ObjectKey]:
        """Forgets a gateway that has gone."""
        if not self._gateways.pop(gateway, None):
            return []
        return [key for key in list(self._routes) if self._take(gateway, key, NO_ROUTE, {}, now)]

    def receive(
        self, gateway: str, reports: list[GatewayReport], now: float, *, whole: bool
    ) -> list[ObjectKey]:
        """Takes one message from a gateway.

        `whole` marks a stream's first message, which replaces all that was reported before.
        """
        known = self._gateways.setdefault(gateway, _GatewayState(now))
        # A gateway's first message also says which skills it lacks.
        changed = [] if known.synced else list(self._routes)
        known.reported_at, known.synced = now, True
        left_out = dict.fromkeys(self._routes if whole else ())
        for report in reports:
            key = ObjectKey(report["namespace"], report["name"])
            left_out.pop(key, None)
            if self._take(gateway, key, ReportedRoute.of(report), report["calls"], now):
                changed.append(key)
            if (sent := report.get("window")) and key in self._routes:
                self._sampled.add(key)
                windows = self._windows.setdefault(key, {})
                window = windows.setdefault(sent["name"], Window(sent["name"]))
                window.counts[gateway] = sent["counts"]
                for sample in sent["samples"]:
                    window.add(Sample(*sample))
        changed += [key for key in left_out if self._take(gateway, key, NO_ROUTE, {}, now)]
        return list(dict.fromkeys(changed + self.sweep(now)))

    def receive_calls(self, gateway: str, calls: Mapping[str, int], now: float) -> list[ObjectKey]:
        """Takes the `calls` of a BriefMessage."""
        known = self._demand_by_id
        return [known[id].skill for id, n in calls.items() if known[id].record(gateway, n, now)]

    def sweep(self, now: float) -> list[ObjectKey]:
        """Lets old peaks expire, and announces the samples of all gateways at once."""
        if abs(now - self._swept_at) < _SWEEP_SECONDS:
            return []
        changed, self._sampled, self._swept_at = sorted(self._sampled), set(), now
        start = now - self._idle_seconds
        for demand in self._demand_by_id.values():
            has_expired = demand.past and demand.past[0][0] < start
            has_settled = not demand.settled and demand.since <= start
            if (has_expired or has_settled) and demand.forget_before(start):
                changed.append(demand.skill)
        return changed

    def _take(
        self, gateway: str, key: ObjectKey, new: ReportedRoute, calls: Mapping[str, int], now: float
    ) -> bool:
        routes = self._routes.setdefault(key, {})
        old = routes.pop(gateway, NO_ROUTE)
        if new.in_use:
            # Gateways mostly agree, and then share one copy.
            routes[gateway] = next((other for other in routes.values() if other == new), new)
        changed, demands = new != old, self._demand.setdefault(key, {})
        for name in old.in_use | new.in_use:
            if not (demand := demands.get(name)):
                demand = demands[name] = _Demand(key, now)
                self._demand_by_id[revision_id(key.namespace, name)] = demand
            changed |= demand.record(gateway, calls.get(name, 0), now)
            if name not in new.in_use:
                del demand.calls[gateway]
                if not demand.calls:
                    del demands[name], self._demand_by_id[revision_id(key.namespace, name)]
        if not routes:
            del self._routes[key], self._demand[key]
            self._windows.pop(key, None)
        return changed

    def sample(
        self, key: ObjectKey, window: str, sample: Sample, crash: Crash | None = None
    ) -> None:
        """Adds the outcome of a run, which no gateway sees, to the analysis."""
        found = self._windows.setdefault(key, {}).setdefault(window, Window(window))
        found.count("runs", sample, crash)
        found.add(sample)

    def in_use(self, key: ObjectKey) -> set[str]:
        return set(self._demand.get(key, ()))

    def has_calls(self, key: ObjectKey) -> bool:
        return any(demand.current for demand in self._demand.get(key, {}).values())

    def with_reports(
        self, key: ObjectKey, observed: Observed, window: str | None, now: float
    ) -> Observed:
        """Adds what the gateways know to what a driver has observed."""
        if current := self._windows.pop(key, {}).get(window or ""):
            self._windows[key] = {current.name: current}
        routes = self._routes.get(key, {})
        gateways: dict[str, Gateway] = {}
        views: dict[tuple[int, bool], tuple[Gateway, ReportedRoute | None]] = {}
        for name, known in self._gateways.items():
            route = routes.get(name, NO_ROUTE) if known.synced else None
            is_awaited = now - known.reported_at < FORGOTTEN_SECONDS
            if (alike := (id(route), is_awaited)) not in views:
                views[alike] = Gateway(route.routing if route else None, is_awaited), route
            gateways[name] = views[alike][0]
        awaited = [route for gateway, route in views.values() if gateway.awaited]
        return replace(
            observed,
            revisions={
                name: self._with_usage(key, found, awaited, now)
                for name, found in observed.revisions.items()
            },
            analysis=current.analysis() if current else None,
            window_full=bool(current and current.full),
            gateway_silent=any(
                not known.synced or now - known.reported_at > SILENT_SECONDS
                for known in self._gateways.values()
            ),
            gateways=gateways,
        )

    def _with_usage(
        self,
        key: ObjectKey,
        found: ObservedRevision,
        routes: list[ReportedRoute | None],
        now: float,
    ) -> ObservedRevision:
        name = found.revision.name
        if demand := self._demand.get(key, {}).get(name):
            demand.forget_before(now - self._idle_seconds)
        return replace(
            found,
            demand=demand.peak if demand else 0,
            settled=bool(demand and demand.settled),
            in_use=any(not route or name in route.in_use for route in routes),
            crashing=any(route and name in route.crashing for route in routes),
        )
