"""The Skill kind: where a skill's files are, and what became of them."""

from operator import not_
from typing import Literal

from pydantic import Field, field_validator

from skill_operator.api.artifact import MAX_REFERENCE
from skill_operator.api.models import ModelAccess
from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import ObjectName
from skill_operator.contract.settings import Live, Settings

MAX_WARNINGS = 20

Track = Literal["stable", "canary", "previous"]


class ConfigMapRef(Model):
    name: ObjectName
    """A ConfigMap in the Skill's namespace."""


class SourceSpec(Model):
    config_map_ref: ConfigMapRef | None = None
    """Read the files from a ConfigMap, and follow its edits."""
    files: dict[str, str] | None = None
    """The files as text, by path."""
    oci: str | None = Field(None, max_length=MAX_REFERENCE)
    """An artifact in a registry, as oci://HOST/REPOSITORY:TAG or with @sha256:DIGEST."""


class SkillSpec(Live, Settings):
    """Where the files are, and settings that win over theirs."""

    source: SourceSpec
    """Where the skill's files are: exactly one of configMapRef, files and oci."""


class Condition(Model):
    type: str
    """What it is about."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """The cause in one word."""
    message: str
    """The cause in a sentence, with file and line where there is one."""
    last_transition_time: str
    """When `status` last changed."""


class Traffic(Model):
    revision: str
    """The SkillRevision that takes these calls."""
    uid: str
    """That SkillRevision's UID."""
    version: str | None = None
    """The version in its contract."""
    track: Track
    """`stable`, `canary` or `previous`, which takes only the nested calls that need its version."""
    percent: float
    """Its share of the keys."""
    slots: int | None = None
    """The calls that one pod takes at once, if its memory holds fewer than `concurrency`."""


class KeptRevision(Model):
    name: str
    """The SkillRevision."""
    version: str | None = None
    """The version in its contract."""


class TrackFigures(Model):
    calls: int = 0
    """Calls of the keys that are compared."""
    failures: int = 0
    """Those that failed, callers' own mistakes aside."""
    p50_ms: float | None = None
    """Median execution time in milliseconds."""
    p90_ms: float | None = None
    """90th percentile of the same."""


class Analysis(Model):
    window: str
    """Names the stretch of calls that is being compared."""
    verdict: Literal["wait", "pass", "abort"] = "wait"
    """What the comparison shows so far."""
    message: str = ""
    """Why."""
    stable: TrackFigures = TrackFigures()
    """The stable track in this window."""
    canary: TrackFigures = TrackFigures()
    """The canary in this window."""


class PackagesStatus(Model):
    revision: str
    """The SkillRevision that this describes."""
    installed: list[str] = []
    """What was inferred from imports or read from pyproject.toml or package.json, with versions."""
    missing: list[str] = []
    """What is imported or declared there but not installed, with the cause and the line to add."""


class SkillStatus(Model):
    """What serves, and why the newest source does not. The controller can derive all of it anew."""

    observed_generation: int = -1
    """The generation of the spec that this status describes."""
    conditions: list[Condition] = []
    """Ready, Serving, Reconciling, Stalled, Scaled and Sandboxed."""
    version: str | None = None
    """The version of the stable revision."""
    mode: str | None = None
    """`deployment`, `job`, `workflow`, or `instructions` where nothing runs."""
    latest_revision: str | None = None
    """The revision that the source gives, if it can be read."""
    traffic: list[Traffic] = []
    """The revisions that take calls."""
    pending_gateways: list[str] = []
    """The gateways that have not confirmed this traffic, or that the skill is disabled."""
    revisions: list[KeptRevision] = []
    """The revisions that are kept, newest first."""
    live: Live | None = None
    """The live settings in force."""
    analysis: Analysis | None = None
    """The running canary, compared with stable."""
    packages: PackagesStatus | None = None
    """The packages of the newest revision, beyond its requirements."""
    dependencies: list[str] = Field([], exclude_if=not_)
    """The skills that its newest revision uses, and those that are routed or still have calls."""
    models: ModelAccess | None = None
    """What the policies let it use of the platform's models."""
    warnings: list[str] = Field([], max_length=MAX_WARNINGS)
    """What is doubtful in the source, and what checks were skipped."""
    rollout: str | None = None
    """A spare copy of the controller's state annotation."""

    @field_validator("live")
    @classmethod
    def _intern(cls, live: Live | None) -> Live | None:
        return live and live.interned()

    def condition(self, kind: str) -> Condition | None:
        return next((found for found in self.conditions if found.type == kind), None)

    @property
    def disabled(self) -> bool:
        serving = self.condition("Serving")
        return bool(serving and serving.reason == "Disabled")
