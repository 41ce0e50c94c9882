"""The SkillRun kind: one call, run as a Job."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field

from skill_operator.api.skill import Condition, Track
from skill_operator.contract.settings import Model, ObjectName

MAX_INPUT = 256 * 2**10
MAX_OUTPUT = 2**20
"""Together they must fit in etcd's 1.5 MiB."""
KEPT_TWICE = 128 * 2**10
"""Up to this size, a document is stored both as an object and as exact text."""

Phase = Literal["Pending", "Queued", "Starting", "Running", "Succeeded", "Failed", "Cancelled"]
FINISHED = ("Succeeded", "Failed", "Cancelled")

# Atomic, or the API server would keep a record of who wrote each key.
Document = Annotated[dict[str, Any], Field(json_schema_extra={"x-kubernetes-map-type": "atomic"})]


def storable(value: object, depth: int = 64) -> bool:
    """Whether Kubernetes can hold the value: it rounds integers past 64 bits."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(storable(item, depth - 1) for item in items)
    return not isinstance(value, int) or -(2**63) <= value < 2**63


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Origin(Model):
    caller: str
    """Who asked for it, and may read it through the gateway."""
    headers: dict[str, str] = {}
    """The request id and the trace context."""
    key: int | None = None
    """The hash that places it in a canary split."""


class SkillRunSpec(Model):
    """One call. Whoever may create it may call every skill of the namespace."""

    skill: ObjectName
    """The Skill to run."""
    input: Document = {}
    """Its input, of at most 256 KiB."""
    input_text: str | None = None
    """The input as JSON text, which wins. Kubernetes sorts an object's keys and rounds numbers."""
    confirm: bool = False
    """A person has confirmed this, for a skill that needs it."""
    cancel: bool = False
    """Set it to stop the run."""
    origin: Origin | None = None
    """Set by the gateway."""

    @property
    def value(self) -> Any:
        return json.loads(self.input_text) if self.input_text else self.input


class ProgressEvent(Model):
    sequence: int
    """Counts the run's events from 1."""
    event: str
    """Its name."""
    data: Any = None
    """What the skill sent with it, if that is under 2 KiB."""


class RunError(Model):
    error: str
    """The error code."""
    kind: str
    """What programs switch on."""
    message: str
    """The cause."""
    hint: str
    """What to do about it."""
    retryable: bool
    """Whether a new run may succeed."""
    details: list[dict[str, str]] = []
    """The fields at fault."""


class SkillRunStatus(Model):
    """How far the run has come, and its result."""

    phase: Phase = "Pending"
    """Pending, Queued, Starting or Running, and then Succeeded, Failed or Cancelled."""
    message: str | None = None
    """What it waits for."""
    conditions: list[Condition] = []
    """Finished, and with it Complete or Failed."""
    revision: str | None = None
    """The revision that runs it, whatever is swapped meanwhile."""
    version: str | None = None
    """That revision's version."""
    track: Track | None = None
    """`stable` or `canary`."""
    pod: str | None = None
    """The UID of the only pod that is ever sent the input."""
    start_time: str | None = None
    """When it left the queue."""
    completion_time: str | None = None
    """When it finished."""
    duration: str | None = None
    """How long the skill ran."""
    progress: ProgressEvent | None = None
    """The latest progress event."""
    earlier_progress: list[ProgressEvent] = []
    """Up to 19 events before that one."""
    output: Document | None = None
    """The result, of at most 1 MiB."""
    output_text: str | None = None
    """The result as exact JSON text, if it is under 128 KiB or `output` cannot hold it."""
    error: RunError | None = None
    """Why it failed."""

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def result(self) -> Any:
        return json.loads(self.output_text) if self.output_text else self.output

    @property
    def events(self) -> list[ProgressEvent]:
        return [*self.earlier_progress, *filter(None, [self.progress])]
