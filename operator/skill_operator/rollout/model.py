"""Defines what a driver observes for a rollout step, and the actions that the step returns."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from skill_operator.api.lock import InstallReport
from skill_operator.api.revision import Revision
from skill_operator.api.skill import Analysis, SkillStatus, Traffic
from skill_operator.contract.settings import Live
from skill_operator.graph.graph import NO_SKILLS, GraphNode, SkillGraph
from skill_operator.loader.settings.restrictions import Restrictions
from skill_operator.rollout.state import Command, Reason


@dataclass(frozen=True)
class Source:
    """What the skill's files say now: a revision, or why there is none."""

    revision: str | None = None
    problem: Reason | None = None
    live: dict[str, Any] = field(default_factory=dict)
    """The live settings that replace those in force. If the files load, it holds them all."""
    warnings: list[str] = field(default_factory=list)
    transient: bool = False
    """True if the problem is expected to pass by itself."""
    identity: str | None = None
    """A value that is equal for the same revision or error. It is None if there are no files."""
    restrictions: Restrictions = field(default_factory=Restrictions)
    """What files that do not load still take away from the live settings."""
    tag: tuple[str, str] | None = None
    """The reference to a registry's tag that gave the revision, and the digest that it had."""


@dataclass(frozen=True)
class Verdict:
    """The result of checking a revision on one of its own pods."""

    failure: str | None = None
    unenforced: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ObservedRevision:
    """One revision, and what its pods and the gateways are doing."""

    revision: Revision
    replicas: int = 0
    ready: int = 0
    """The pods that are ready, or have just started and await their first probe."""
    fault: Reason | None = None
    """Why its pods cannot start."""
    lacks_room: bool = False
    """True if the fault is a full quota or full nodes."""
    needs_own_pod: bool = False
    """True if it is to replace another revision and has a fault. A warm pod then does not count."""
    pods: int = 0
    """The pods that take up room, those that are stopping included."""
    slots: int | None = None
    """The calls that one pod takes at once, if its memory holds fewer than `concurrency`."""
    verdict: Verdict | None = None
    demand: int = 0
    """The most calls at once during the idle period."""
    settled: bool = True
    """True once `demand` covers a whole idle period, so that it can justify fewer pods."""
    in_use: bool = False
    """True while a gateway routes to it or has calls on it."""
    crashing: bool = False
    """True if its latest calls at some gateway have all crashed."""
    has_runs: bool = False
    install_report: InstallReport | None = None
    """What the installers of its present pods have found, if any has finished."""

    @property
    def can_run(self) -> bool:
        """Whether a call that was routed to it now would find a pod, or get one of its own."""
        if self.revision.mode == "deployment":
            return self.ready > 0
        return self.ready > 0 or not self.fault


@dataclass(frozen=True)
class Routing:
    """What a gateway does with a skill's calls."""

    revisions: frozenset[str]
    disabled: bool

    @classmethod
    def of(cls, revisions: Iterable[str], disabled: bool) -> Self:
        routed = frozenset(revisions)
        return cls(routed, disabled and bool(routed))


@dataclass(frozen=True)
class Gateway:
    routing: Routing | None
    """What it last reported, or None before its first report."""
    awaited: bool = True
    """False once it has been silent for so long that a rollout goes on without it."""


@dataclass(frozen=True)
class Observed:
    """All that a driver has found out about one skill, just before a step."""

    source: Source
    revisions: dict[str, ObservedRevision]
    kept: list[str] = field(default_factory=list)
    """Every stored revision, newest first."""
    command: Command | None = None
    disabled: bool = False
    policy_violations: Callable[[Revision, Live], list[str]] | None = None
    """Says why the namespace's policies refuse a revision. No policy applies under `serve`."""
    fit_to_policy: Callable[[Live], Live] | None = None
    """Lowers the defaults of the live settings to what the policies grant."""
    policy_faults: Sequence[str] = ()
    """What is wrong with the skill's policies that cannot be read."""
    analysis: Analysis | None = None
    window_full: bool = False
    gateway_silent: bool = False
    """True if some gateway has stopped reporting, so that the analysis may miss calls."""
    gateways: dict[str, Gateway] = field(default_factory=dict)
    status: SkillStatus = field(default_factory=SkillStatus)
    """The status that the last step published."""
    graph: SkillGraph = NO_SKILLS
    """The skills that its revisions may lead to."""
    dependants: Sequence[GraphNode] = ()
    """The skills of its namespace that use it."""
    ranges: Collection[str] = ()
    """The versions that those ask for, in every revision that may still make a call."""

    def revision(self, name: str | None) -> ObservedRevision | None:
        return self.revisions.get(name) if name else None

    def analysis_of(self, window: str | None) -> Analysis | None:
        """Returns the analysis, unless it is of another window."""
        return self.analysis if self.analysis and self.analysis.window == window else None

    @property
    def published(self) -> Routing:
        return Routing.of([share.revision for share in self.status.traffic], self.status.disabled)


@dataclass
class Actions:
    """The state that a driver must bring about. Doing so twice changes nothing."""

    traffic: list[Traffic] = field(default_factory=list)
    replicas: dict[str, int] = field(default_factory=dict)
    """Revisions that are left out lose their pods and their permissions."""
    verify: str | None = None
    """The revision to check on one of its pods."""
    prune: list[str] = field(default_factory=list)
    """The revisions to delete."""
    stalled: Reason | None = None
    """Why the rollout cannot go on without a person."""
    progress: Reason | None = None
    """What the rollout is waiting for."""
    outage: Reason | None = None
    """Why the stable revision cannot take its calls."""
    pending_gateways: list[str] = field(default_factory=list)
    requeue: bool = False
    """True if time alone may change the outcome, so that the driver must step again soon."""
