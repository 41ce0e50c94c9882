"""Defines the state that a rollout stores between its steps, and the commands that it takes."""

from typing import Literal, Self

from pydantic import ConfigDict, ValidationError

from skill_operator.contract.base_model import Model
from skill_operator.contract.settings import Live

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
    by: str | None = None
    """Who claims to have sent it."""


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
    tags: dict[str, str] = {}
    """The digest that each recent reference had when it first gave a revision, oldest first."""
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

    def __deepcopy__(self, memo: object = None) -> Self:
        """Copies the lists and dicts. All that they and the other fields hold is frozen."""
        fields = vars(self).items()
        copies = {name: value.copy() for name, value in fields if isinstance(value, list | dict)}
        return self.model_copy(update=copies)

    @classmethod
    def load(cls, text: str | None) -> Self | None:
        """Parses a stored state. Returns None for text that is missing or unreadable."""
        try:
            return cls.model_validate_json(text or "", extra="ignore")
        except ValidationError:
            return None

    def dump(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)
