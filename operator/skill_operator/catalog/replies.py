"""Defines the bodies of the gateway's replies. The OpenAPI document takes its schemas from them.

A skill's output is not among them: it is passed on as text, and its contract gives its schema.
"""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from skill_operator.api.provenance import Fact
from skill_operator.api.run import Phase, ProgressEvent, RunError
from skill_operator.api.skill import Analysis, Track
from skill_operator.contract.definition import ErrorCode, Shape
from skill_operator.rollout.state import Reason


class ReplyModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class SkillSummary(ReplyModel):
    name: str
    """The name by which this caller calls the skill."""
    namespace: str
    version: str | None
    description: str
    shape: Shape
    tags: list[str]


class SkillStanding(ReplyModel):
    """An entry of a list with `all=true`, in which a skill may have no revision."""

    name: str
    namespace: str
    version: str | None
    description: str
    enabled: bool
    serving: bool
    stalled: bool
    reason: str
    message: str


class Paged(ReplyModel):
    next_cursor: str | None = None
    """The `cursor` of the next page. It is left out on the last one."""


class SkillList(Paged):
    skills: list[SkillSummary]


class ToolList(Paged):
    tools: list[dict[str, Any]]
    """Function-calling definitions, in the format that was asked for."""


class ExampleCall(ReplyModel):
    input: dict[str, Any]
    error: str | None
    """The code with which this input fails, or null if it succeeds."""


class WorkflowStep(ReplyModel):
    id: str
    uses: str
    after: list[str]
    """The steps that must end first."""
    conditional: bool
    for_each: bool
    undo: str | None
    """The skill that takes the step back."""


class SkillDetails(SkillSummary):
    revision: str
    mode: str
    when_to_use: str | None
    when_not_to_use: str | None
    input_schema: dict[str, Any] | None
    output_schema: dict[str, Any] | None
    examples: list[ExampleCall]
    errors: dict[str, ErrorCode]
    """The skill's own error codes."""
    timeout_seconds: float
    confirm: bool
    """Whether a person must confirm each call."""
    instructions: str
    """The text of the skill's Markdown document."""
    files: list[str]
    """The paths that a caller may read."""
    workspace: bool
    """Whether a call may start in a workspace."""
    steps: list[WorkflowStep]
    """A workflow's steps, each after those that it waits for."""


class HostReach(ReplyModel):
    host: str
    methods: list[str] | None
    credential: bool


class VolumeReach(ReplyModel):
    path: str
    write: bool
    delete: bool


class SkillReach(ReplyModel):
    """What a call may reach, by itself or through the skills that it uses."""

    internet: bool
    hosts: list[HostReach]
    peers: list[str]
    volumes: list[VolumeReach]
    secrets: int
    kubernetes: bool
    models: bool
    commands: bool
    skills: list[str]
    permissions: list[str]


class RevisionOrigin(ReplyModel):
    revision: str
    artifact: str | None
    commit: Fact | None
    signed: bool
    signers: list[str]
    """The policies' keys that have verified a signature."""


class SkillTrust(ReplyModel):
    reach: SkillReach
    origins: list[RevisionOrigin]
    """Where the stable revision came from, and then any canary."""
    sandboxed: bool
    """False if the skill runs on a machine that cannot enforce all of the sandbox."""


class TrafficShare(ReplyModel):
    revision: str
    version: str | None
    track: Track
    percent: float


class SkillHealth(ReplyModel):
    ready: bool
    """Whether the newest source serves."""
    serving: bool
    """Whether any revision takes calls."""
    stalled: bool
    """Whether it needs a person."""
    enabled: bool
    reason: str
    message: str
    warnings: list[str]
    hash_field: str | None
    """What a running canary splits on."""
    traffic: list[TrafficShare]
    analysis: Analysis | None


class RevisionEntry(ReplyModel):
    revision: str
    version: str | None
    track: Track | None
    percent: float
    latest: bool
    was_stable: bool
    hold: Reason | None


class RevisionList(ReplyModel):
    revisions: list[RevisionEntry]


class WorkspaceFile(ReplyModel):
    path: str
    size: int
    sha256: str
    executable: bool


class WorkspaceDetails(ReplyModel):
    id: str
    size: int
    """The bytes of all its files."""
    expires: datetime
    """When it is deleted, unless it is used again."""
    files: list[WorkspaceFile]
    empty_folders: list[str]


class RunDetails(ReplyModel):
    id: str
    skill: str
    phase: Phase
    message: str | None
    revision: str | None
    version: str | None
    track: Track | None
    progress: ProgressEvent | None
    error: RunError | None
    workspace: str | None
    """The workspace in which it saved files: the one that it was given, or a new one."""
    artifacts: list[str]
    """The first 100 files that it saved there."""
    output: Any
    """The result. It is held as JSON text, so that its numbers stay exact."""
