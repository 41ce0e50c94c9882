"""What goes into a run's step and the rules that compare runs, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from skill_operator.api.revision import Revision
from skill_operator.api.run import Phase, SkillRunSpec, SkillRunStatus, StepOrigin
from skill_operator.api.skill import Track
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.contract.settings import Live


@dataclass(frozen=True)
class Admission:
    """The revision that accepts a pending run's input, and the queue that the run would join."""

    revision: Revision
    track: Track
    queued: int
    """How many runs are queued in the run's namespace."""


@dataclass(frozen=True)
class ObservedSkill:
    """A run's skill, and the revision that the run is pinned to."""

    revision: Revision | None
    """None if the revision has been deleted."""
    live: Live | None
    """None until the skill has a status, which it lacks for a moment after a restore."""
    disabled: bool = False
    """`skillctl disable` is in force."""
    stopped: bool = False
    """The revision was aborted, withdrawn or rolled back. A swap does not stop a revision."""
    missing_grants: Sequence[str] = ()
    """What the revision needs and no policy grants. No policy applies under `serve`."""


@dataclass(frozen=True)
class ObservedRunner:
    """The runner that is to take the run's call: a Job's pod, or a process under `serve`."""

    id: str | None = None
    """Set once the runner is up."""
    fault: Failure | None = None
    """Why the runner has not started. The cause may still go away."""
    ended: Failure | None = None
    """Why the runner is gone for good, without a result."""


@dataclass(frozen=True)
class RunObservation:
    """What a driver sees of one run. It needs to fill in only what the run's phase depends on."""

    created: float
    cancel: bool = False
    deadline: float | None = None
    """When the call above a nested run ends at the latest."""
    admission: Admission | Failure | None = None
    """For a Pending run: the revision that accepts it, or why none does."""
    skill: ObservedSkill | None = None
    """From Queued on. None if the skill has been deleted."""
    has_slot: bool = False
    """For a Queued run: `schedule.leaving_queue` has chosen it."""
    runner: ObservedRunner = ObservedRunner()
    """From Starting on."""
    reply: Reply | None = None
    """For a Running run: the runner's answer, once it has come."""


@dataclass(frozen=True)
class RunActions:
    """What a driver must do besides storing the new status. Doing so twice changes nothing."""

    schedule: bool = False
    """Ask `schedule.leaving_queue` which queued runs get a slot."""
    start: Revision | None = None
    """Have a runner of this revision started for the run."""
    stop: bool = False
    """Remove the runner that was started for this run alone, if there is one."""
    call: Revision | None = None
    """Send the input to the run's runner, or carry out its workflow, unless that is under way."""
    finish: Reply | None = None
    """The run ends with this reply. Store its output with the status, and record the run's end."""
    requeue_after: float | None = None
    """The seconds after which time alone may change the outcome."""


class Pin(NamedTuple):
    """A skill, and the revision of it that admitted a run."""

    skill: ObjectKey
    revision: str
    """Empty while the run is Pending."""


@dataclass(frozen=True, slots=True)
class RunSummary:
    """What the rules that compare runs need to know of each."""

    key: ObjectKey
    pin: Pin
    phase: Phase
    created: float
    finished: float | None = None
    """When it ended."""
    caller: str | None = None
    has_idempotency_key: bool | None = False
    """Whether it came with an Idempotency-Key. None if an older gateway made it and did not say."""
    size: int = 0
    """The bytes that it takes in its store, with its result."""
    result_size: int = 0
    uid: str = ""
    is_workflow: bool = False
    lender: str | None = None
    """The run above it that waits in a Job."""
    step: StepOrigin | None = None

    @classmethod
    def of(
        cls,
        key: ObjectKey,
        spec: SkillRunSpec,
        status: SkillRunStatus,
        *,
        created: float,
        finished: float | None = None,
        size: int,
        result_size: int = 0,
        uid: str = "",
    ) -> Self:
        pin = Pin(ObjectKey(key.namespace, spec.skill), status.revision or "")
        caller = spec.origin.caller if spec.origin else None
        has_idempotency_key = spec.origin.idempotent if spec.origin else False
        return cls(
            key,
            pin,
            status.phase,
            created,
            finished,
            caller,
            has_idempotency_key,
            size,
            result_size,
            uid,
            bool(status.workflow),
            spec.nesting.lender if spec.nesting else None,
            spec.origin.step if spec.origin else None,
        )

    @property
    def holds_slot(self) -> bool:
        """True if it counts among its skill's runs at once. A workflow takes no Job's slot."""
        return self.phase in ("Starting", "Running")
