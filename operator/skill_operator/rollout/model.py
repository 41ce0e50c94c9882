"""Defines what goes into a rollout step and what comes out of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import ConfigDict, ValidationError

from skill_operator.api.revision import Revision
from skill_operator.api.skill import Analysis, SkillStatus, Traffic
from skill_operator.contract.base_model import Model
from skill_operator.contract.settings import Live, Settings
from skill_operator.loader.restrictions import Restrictions

KEPT_REVISIONS = 10
NOT_RECORDED = "Its canary, holds and `disable` cannot be recorded, and may be lost"
"""This begins a warning in the status."""


class Reason(Model):
    """A cause, as in a condition: one word for programs, and a sentence for people."""

    reason: str
    message: str


def because(reason: str, message: str) -> Reason:
    """Makes a Reason whose message is short enough for a status."""
    return Reason(reason=reason, message=message if len(message) < 2000 else message[:2000] + "…")


class Command(Model):
    """A command from `skillctl`. It names its revision, so it cannot hit a later one."""

    id: str
    verb: Literal["promote", "abort", "rollback", "retry"]
    revision: str


class Answer(Model):
    """Says that the command with this id was applied, or why it was refused."""

    id: str
    refusal: str | None = None


class ActiveCanary(Model):
    """A canary that takes calls."""

    revision: str
    percent: float
    since: float
    """The time at which this percentage began."""
    round: int = 0
    """Counts the analysis windows that filled up at this percentage."""


class Room(Model):
    """A rollback has stopped the stable revision's pods, since its own did not fit beside them."""

    freed_at: float | None = None
    """The time at which the last of those pods had gone."""


class State(Model):
    """All that a rollout must remember. It is stored in a record, and copied to the Skill.

    Later releases read what this one stores, so no field may be renamed.
    """

    model_config = ConfigDict(frozen=False, extra="ignore")

    stable: str | None = None
    """The revision that takes all calls but the canary's."""
    history: list[str] = []
    """The revisions that have been stable, newest first."""
    canary: ActiveCanary | None = None
    announced: str | None = None
    """A new revision that arrived while the canary was on. Turning it off must not ship that."""
    pinned: str | None = None
    """The target of a rollback that is under way."""
    holds: dict[str, Reason] = {}
    """Revisions that failed or were stopped, and must not be tried again unasked."""
    live: Live = Live()
    """The live settings in force."""
    answer: Answer | None = None
    """The answer to the last command."""
    unenforced: list[str] = []
    """What the sandbox of the last checked pod could not enforce."""
    disabled: bool = False
    """True while `skillctl disable` is in force."""
    room: Room | None = None
    """It is set while a rollback takes the place of the stable revision's pods."""
    latest: str | None = None
    """The last revision that the source gave."""
    refused: str | None = None
    """The identity of the source, while earlier code serves because that source cannot."""
    skipped_canary: str | None = None
    """A first revision that asked for a canary, and took all calls for want of a stable one."""
    dormant: bool = False
    """True while `stable` comes from an earlier Skill, and the source has not asked for it."""
    lineage: str = ""
    """Names this history of the skill. Of two names, the smaller began earlier."""
    serial: int = 0
    """Rises with each change, so that the newest copy of a lineage can be told."""
    skill_uid: str | None = None
    """The Skill that it was last stored for."""

    @property
    def holds_back(self) -> bool:
        """Whether a fresh start could give the source more calls than it has now."""
        return bool(self.canary or self.announced or self.holds or self.disabled)

    @property
    def is_disabled(self) -> bool:
        return self.disabled or not self.live.enabled

    @property
    def canary_revision(self) -> str | None:
        return self.canary.revision if self.canary else None

    @property
    def window(self) -> str | None:
        """Names the stretch of calls that the analysis compares now."""
        if canary := self.canary:
            field = self.live.canary.hash_field
            return f"{canary.revision}/{field}/{canary.percent:g}/{canary.since:.0f}/{canary.round}"
        return None

    @property
    def serving(self) -> set[str]:
        return {name for name in (self.stable, self.canary_revision) if name}

    @property
    def named(self) -> set[str]:
        """The revisions that a step may need to see."""
        return self.serving | ({self.pinned} if self.pinned else set())

    @classmethod
    def load(cls, text: str | None) -> Self | None:
        """Parses a stored state. Returns None for text that is missing or unreadable."""
        try:
            return cls.model_validate_json(text or "", extra="ignore")
        except ValidationError:
            return None

    def dump(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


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
    pods: int = 0
    """The pods that take up room, those that are stopping included."""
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
    policy_violations: Callable[[Settings, Live], list[str]] | None = None
    """Says why the namespace's policies refuse these settings. No policy applies under `serve`."""
    analysis: Analysis | None = None
    window_full: bool = False
    gateway_silent: bool = False
    """True if some gateway has stopped reporting, so that the analysis may miss calls."""
    gateways: dict[str, Gateway] = field(default_factory=dict)
    status: SkillStatus = field(default_factory=SkillStatus)
    """The status that the last step published."""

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
    look_again: bool = False
    """True if time alone may change the outcome, so that the driver must step again soon."""
