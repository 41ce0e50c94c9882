"""Defines the SkillRun kind, which is one call that runs as a Job, and the limits of a run."""

import base64
import gzip
import json
import math
import re
from typing import Annotated, Any, Literal

from pydantic import Field

from skill_operator.api.skill import Condition, Track
from skill_operator.contract import exact_json
from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import ObjectName
from skill_operator.runner.errors import RUN_OUTPUT_LIMIT

MAX_INPUT = 256 * 2**10
MAX_OUTPUT = RUN_OUTPUT_LIMIT
"""A run's input and its output must together fit in etcd's 1.5 MiB."""
MAX_PRINTED = 4 * MAX_OUTPUT
"""The limit for a result as the skill printed it, with white space and escapes."""
MAX_STORED_TWICE = 128 * 2**10
"""Up to this size, a document is stored both as an object and as exact text."""
MAX_FINISHED_BYTES = 256 * 2**20
"""The limit for all finished runs together."""

Phase = Literal["Pending", "Queued", "Starting", "Running", "Succeeded", "Failed", "Cancelled"]
RESULT_FIELDS = ("output", "outputText", "outputGzip")
FINISHED = ("Succeeded", "Failed", "Cancelled")
SURROGATE = re.compile("[\ud800-\udfff]")

# It is atomic, or the API server would keep a record of who wrote each key.
Document = Annotated[dict[str, Any], Field(json_schema_extra={"x-kubernetes-map-type": "atomic"})]


def is_storable(value: object, depth: int = 64) -> bool:
    """Says whether Kubernetes can hold a value. It needs UTF-8, and integers within 64 bits."""
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth > 0 and all(is_storable(item, depth - 1) for item in items)
    if isinstance(value, str):
        return value.isascii() or not SURROGATE.search(value)
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return True


def as_document(text: str | bytes) -> dict[str, Any] | None:
    """Returns the JSON text as an object for Kubernetes, or None if it cannot be one."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and is_storable(value) else None


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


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


class Nesting(Model):
    """A call's place among nested calls, and what it has inherited from the first."""

    ancestors: list[str] = []
    """The skills above it, as NAMESPACE/NAME, from the first to its parent."""
    parent_request_id: str | None = None
    """The request id of its parent."""
    versions: str = ""
    """The range of versions that its parent accepts."""
    deadline: float | None = None
    """When its parent ends at the latest, in seconds since 1970."""
    lender: str | None = None
    """The run above it that waits in a Job. It lends its slot to one run at a time."""
    admitted: list[str] = []
    """The skills below that admit the first caller, for the calls that cross a namespace."""
    split_hashes: dict[str, int] = {}
    """The first call's hash for each skill below whose canary splits on a header."""


class StepOrigin(Model):
    """The step of a workflow that a run carries out."""

    run: str
    """The workflow's run, as NAMESPACE/NAME."""
    uid: str
    """That run's UID."""
    step: str
    """The step's id."""
    item: int = 0
    """The index in its `for_each`."""
    attempt: int = 0
    """How many tries came before this one."""
    number: int = 0
    """How many runs the workflow had made before this one. It tells when one has been deleted."""
    undoes: RunError | None = None
    """Set for the step's `undo`, to the error with which the workflow will end."""


class Origin(Model):
    caller: str
    """Who asked for it, and may read it through the gateway."""
    headers: dict[str, str] = {}
    """The request id, the trace context and `X-Skill-Spill`."""
    split_hash: int | None = Field(None, alias="key")
    """The hash that places it in a canary split."""
    idempotent: bool | None = None
    """Whether it came with an Idempotency-Key. Unset if an older gateway made it."""
    workspace: str | None = None
    """The caller's workspace in which it runs."""
    new_workspace: str | None = None
    """The id of the workspace that is made if it has files that its result cannot hold."""
    nesting: Nesting | None = None
    """Set if another skill made the call, or if this one calls others."""
    step: StepOrigin | None = None
    """Set if it is a step of a workflow."""
    precheck_only: bool | None = None
    """Only the skill's pre-check runs, to show a person what it finds."""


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
    """Only the operator may set it, and it cannot change."""

    @property
    def nesting(self) -> Nesting | None:
        return self.origin.nesting if self.origin else None

    @property
    def is_nested(self) -> bool:
        return bool(self.nesting and self.nesting.ancestors)

    @property
    def deadline(self) -> float | None:
        return self.nesting.deadline if self.nesting else None

    @property
    def value(self) -> Any:
        """The input, from the most exact form that is stored."""
        if not self.input_text:
            return self.input
        return exact_json.loads(self.input_text, unique_keys=True)


class ProgressEvent(Model):
    sequence: int
    """Counts the run's events from 1."""
    event: str
    """Its name."""
    data: Any = None
    """What the skill sent with it, if that is under 2 KiB."""


class StoredEvent(ProgressEvent):
    data_text: str | None = None
    """The data as exact JSON text. Kubernetes sorts the keys of `data`, and rounds its numbers."""

    @property
    def exact_data(self) -> Any:
        return exact_json.Text(self.data_text.encode()) if self.data_text else self.data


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
    workflow: bool | None = None
    """True for a workflow, which has no pod. Each of its steps is a SkillRun of its own."""
    start_time: str | None = None
    """When it left the queue."""
    completion_time: str | None = None
    """When it finished."""
    duration: str | None = None
    """How long the skill ran."""
    progress: StoredEvent | None = None
    """The latest progress event."""
    earlier_progress: list[StoredEvent] = []
    """Up to 19 events before that one, and for a workflow the newest of each step."""
    output: Document | None = None
    """The result, of at most 1 MiB."""
    output_text: str | None = None
    """The result as exact JSON text, if it is under 128 KiB or `output` cannot hold it."""
    output_gzip: str | None = None
    """The exact text of a larger result, as gzip in base64."""
    error: RunError | None = None
    """Why it failed."""
    crash: Document | None = None
    """After a crash, the exception's type with its files and lines, or the exit code or signal."""
    workspace: str | None = None
    """The workspace in which it saved files."""
    artifacts: list[str] | None = None
    """The first 100 of those files."""

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def result_text(self) -> bytes:
        """The result as JSON, from the most exact form that is stored."""
        if self.output_gzip:
            return gzip.decompress(base64.b64decode(self.output_gzip))
        return (self.output_text or compact_json(self.output)).encode()

    @property
    def result(self) -> Any:
        return exact_json.loads(self.result_text)

    @property
    def events(self) -> list[StoredEvent]:
        """The progress events that are kept, oldest first."""
        latest = [self.progress] if self.progress else []
        return self.earlier_progress + latest
