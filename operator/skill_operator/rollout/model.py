"""What goes into a rollout step and what comes out of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import ConfigDict

from skill_operator.api.revision import Revision
from skill_operator.api.skill import Analysis, Traffic
from skill_operator.contract.settings import Live, Model
from skill_operator.rollout.policy import Ceiling

KEPT_REVISIONS = 10


class Reason(Model):
    """A word to switch on and a sentence for people, as in a condition."""

    reason: str
    message: str


def because(reason: str, message: str) -> Reason:
    return Reason(reason=reason, message=message if len(message) < 2000 else message[:2000] + "…")


class Command(Model):
    """An order from `skillctl`. It names its revision, so it cannot hit a later one."""

    id: str
    verb: Literal["promote", "abort", "rollback", "retry"]
    revision: str


class Answer(Model):
    id: str
    refusal: str | None = None


class Trial(Model):
    """A canary that takes calls."""

    revision: str
    percent: float
    since: float
    """When this percentage began."""
    round: int = 0
    """Counts the analysis windows that filled up at this percentage."""


class State(Model):
    """All that a rollout must remember. It is stored in an annotation of the Skill."""

    model_config = ConfigDict(frozen=False, extra="ignore")

    stable: str | None = None
    history: list[str] = []
    """The revisions that have been stable, newest first."""
    canary: Trial | None = None
    announced: str | None = None
    """New content that arrived as a canary. Turning the canary off must not ship it."""
    pinned: str | None = None
    """The target of a rollback that is under way."""
    holds: dict[str, Reason] = {}
    """Revisions that failed or were stopped, and must not be tried again unasked."""
    live: Live = Live()
    answer: Answer | None = None
    unenforced: list[str] = []

    @property
    def window(self) -> str | None:
        if trial := self.canary:
            field = self.live.canary.hash_field
            return f"{trial.revision}/{field}/{trial.percent:g}/{trial.since:.0f}/{trial.round}"
        return None

    @property
    def serving(self) -> set[str]:
        return set(filter(None, (self.stable, self.canary.revision if self.canary else None)))

    @property
    def named(self) -> set[str]:
        """The revisions that a step may need to see."""
        return self.serving | ({self.pinned} if self.pinned else set())

    def dump(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)


@dataclass(frozen=True)
class Source:
    """What the skill's files say now: a revision, or why there is none."""

    revision: str | None = None
    problem: Reason | None = None
    live: dict[str, Any] = field(default_factory=dict)
    """Live settings to lay over those in force. All of them, if the files could be read."""
    warnings: list[str] = field(default_factory=list)
    transient: bool = False
    """The problem is expected to pass by itself."""


@dataclass(frozen=True)
class Verdict:
    """The result of checking a revision on one of its own pods."""

    failure: str | None = None
    unenforced: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Seen:
    """One revision, and what its pods and the gateways are doing."""

    revision: Revision
    replicas: int = 0
    ready: int = 0
    fault: Reason | None = None
    """Why its pods cannot start."""
    verdict: Verdict | None = None
    demand: int = 0
    """The most calls at once during the idle period."""
    settled: bool = True
    """`demand` covers a whole idle period, so it can justify fewer pods."""
    in_use: bool = False
    """A gateway still routes to it or has calls on it."""
    routed: bool = False
    """A gateway routes to it."""
    followed: bool = True
    """Every gateway routes to it."""
    has_runs: bool = False


@dataclass(frozen=True)
class Observed:
    source: Source
    revisions: dict[str, Seen]
    kept: list[str] = field(default_factory=list)
    """Every stored revision, newest first."""
    command: Command | None = None
    disabled: bool = False
    ceiling: Ceiling | None = None
    """None where no policy applies: on the author's own machine."""
    analysis: Analysis | None = None
    window_full: bool = False
    gateway_silent: bool = False


@dataclass
class Actions:
    """The state that a driver must bring about. Doing so twice changes nothing."""

    traffic: list[Traffic] = field(default_factory=list)
    replicas: dict[str, int] = field(default_factory=dict)
    """Revisions that are left out lose their pods and their permissions."""
    verify: str | None = None
    prune: list[str] = field(default_factory=list)
    stalled: Reason | None = None
    progress: Reason | None = None
    look_again: bool = False
    """Time alone may change the outcome."""
