"""The settings of a skill, in their one canonical form.

Files spell them in snake_case and `Skill.spec` in camelCase. The field descriptions are what
`kubectl explain` prints.
"""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    model_validator,
)
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    def to_json(self) -> dict[str, Any]:
        """The form stored in Kubernetes."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


MIB = 2**20
_UNITS: dict[str, int | Decimal] = {
    "": 1,
    "m": Decimal("0.001"),
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "T": 10**12,
}
_UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
QUANTITY = r"([0-9]{1,18}(?:\.[0-9]{1,9})?)(" + "|".join(_UNITS) + ")"


def amount(quantity: str) -> Decimal:
    """The number that a Kubernetes quantity such as `500m` or `256Mi` stands for."""
    match = re.fullmatch(QUANTITY, quantity)
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 500m, 2 or 256Mi")
    return Decimal(match[1]) * _UNITS[match[2]]


def _quantity(value: object) -> str:
    amount(str(value))
    return str(value)


def _memory(value: object) -> str:
    """A bare number is MiB, and so is what people write as `MB`."""
    text = re.sub(r"(?i)\s*([kmg])i?b$", lambda unit: unit[1].upper() + "i", str(value))
    text = text + "Mi" if text.isdecimal() else text.replace(" ", "")
    if amount(text) < 16 * MIB:
        raise ValueError(f"{value!r} is under the 16Mi that a process needs to start")
    return text


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected seconds, or a duration such as 30s, 5m or 1h")
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h)", str(value))
    return float(match[1]) * {"ms": 0.001, "s": 1, "m": 60, "h": 3600}[match[2]] if match else value


def _concurrency(value: object) -> object:
    """Python takes 0 for False and True for 1, and neither is what the author meant."""
    if value is True or (value == 0 and value is not False):
        raise ValueError("expected false, or a number from 1 to 256")
    return value


def _absolute(path: str) -> str:
    if not re.fullmatch(r"(/[^/\0:]+)+/?", path) or {".", ".."} & set(path.split("/")):
        raise ValueError(f"{path!r} must be an absolute path below /, with no . or ..")
    return path.rstrip("/")


Quantity = Annotated[str, BeforeValidator(_quantity, json_schema_input_type=str | float)]
Memory = Annotated[str, BeforeValidator(_memory, json_schema_input_type=str | int)]
Seconds = Annotated[
    float, Field(gt=0, le=7 * 86400), BeforeValidator(_seconds, json_schema_input_type=str | float)
]
AbsolutePath = Annotated[str, AfterValidator(_absolute)]
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Percent = Annotated[float, Field(ge=0, le=100)]


class Canary(Model):
    enabled: bool = False
    """Send new content only a share of the calls. Turning it off withdraws a running canary."""
    traffic_percent: Percent = 5
    """The share of keys that go to the canary. 100 promotes it."""
    hash_field: str | None = Field(None, max_length=200)
    """What keeps a user on one track: a dotted input path, `header:NAME` or `caller`."""
    steps: list[Percent] = Field([], max_length=100)
    """Rising percentages to advance through, promoting after the last. Replaces trafficPercent."""
    interval: Seconds = 300
    """The least time at each step, in seconds or as `5m`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.enabled and not self.hash_field:
            raise ValueError("a canary needs hash_field: an input field, header:NAME or caller")
        if self.steps != sorted(set(self.steps)) or 0 in self.steps:
            raise ValueError("steps must rise from above zero, as in [5, 25, 50]")
        return self


class Scaling(Model):
    min: int | None = Field(None, ge=0)
    """The fewest pods. Default: 1 for a typed skill, 0 for a script skill."""
    max: int = Field(4, ge=1)
    """The most pods."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.min or 0) > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


class Live(Model):
    """Settings that apply at once, with no new revision."""

    canary: Canary = Canary()
    """How new content is introduced."""
    scope: str = Field("private", pattern=r"^[A-Za-z0-9][-_.:@A-Za-z0-9]*$", max_length=253)
    """Who may call: `private` (by RBAC), a team's name, or `public` (any authenticated caller)."""
    enabled: bool = True
    """False refuses all calls."""
    scaling: Scaling = Scaling()
    """Bounds on the number of pods, which follows the calls in flight."""
    tags: list[Annotated[str, Field(max_length=100)]] = Field([], max_length=100)
    """Words for search and for `skillctl disable --tag`."""


class Resources(Model):
    requests: dict[str, Quantity] = {}
    """Container requests. Default: 10m of CPU and 64Mi."""
    limits: dict[str, Quantity] = {}
    """Container limits. Default: 2 CPUs, and concurrency x memoryLimit plus the runner."""


class Peer(Model):
    cidr: IPvAnyNetwork | None = None
    """An address range."""
    namespace: ObjectName | None = None
    """A namespace of this cluster."""
    pod_labels: dict[str, str] = {}
    """Only the pods of that namespace that have these labels."""
    ports: list[Annotated[int, Field(ge=1, le=65535)]] = []
    """TCP ports. None means all ports."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.cidr is None) == (self.namespace is None) or (self.cidr and self.pod_labels):
            raise ValueError("a peer has either cidr, or namespace with optional pod_labels")
        return self


class Filesystem(Model):
    write: bool = False
    """May create and change files on its volumes and allowed paths."""
    delete: bool = False
    """May remove and rename files there."""


class Volume(Model):
    claim: ObjectName
    """A PersistentVolumeClaim in the skill's namespace."""
    path: AbsolutePath
    """Where it is mounted."""
    read_only: bool = False
    """Mount it read-only, whatever `filesystem` allows."""


class Rule(Model):
    api_groups: list[str] = Field([""], min_length=1, max_length=16)
    """API groups. Default: the core group."""
    resources: list[str] = Field(min_length=1, max_length=64)
    """Resources, such as `pods` or `pods/log`."""
    verbs: list[str] = Field(min_length=1, max_length=16)
    """Verbs, such as `get` and `list`."""
    resource_names: list[str] = []
    """Only the objects with these names."""


class SecretUse(Model):
    name: ObjectName
    """A Secret in the skill's namespace. With no `env` or `path`, each key becomes a variable."""
    env: dict[EnvName, str] = {}
    """Environment variables, each naming a key of the Secret."""
    path: AbsolutePath | None = None
    """A folder in which each key appears as a file."""


class Permissions(Model):
    network: bool | list[Peer] = False
    """False: no network. True: the public internet. A list: those peers. DNS is implied."""
    filesystem: Filesystem = Filesystem()
    """What it may do beyond its own workspace."""
    allowed_paths: list[AbsolutePath] = []
    """Narrows access to these paths of its volumes."""
    volumes: list[Volume] = []
    """PersistentVolumeClaims to mount."""
    workdir: AbsolutePath | None = None
    """The folder that a call starts in. Default: its empty workspace."""
    kubernetes: list[Rule] = Field([], max_length=32)
    """RBAC rules, in the skill's namespace."""
    secrets: list[SecretUse] = []
    """Secrets that it reads."""

    def changes(self, volume: Volume) -> bool:
        return not volume.read_only and (self.filesystem.write or self.filesystem.delete)


class Dependencies(Model):
    python: list[str] = []
    """Python requirements, installed from wheels before the revision takes traffic."""
    apt: list[str] = []
    """Programs that must already be in the image."""


class Settings(Model):
    """Settings that are part of a revision."""

    mode: Literal["deployment", "job"] = "deployment"
    """`deployment` serves calls from warm pods. `job` runs one Kubernetes Job per call."""
    entrypoint: str | None = None
    """The file that a typed skill runs. Default: run.py, else main.py."""
    timeout_seconds: Seconds = 5
    """The hard limit on one call. Default: 5, and 30 for a script skill."""
    memory_limit: Memory = "256Mi"
    """The memory of one call. A bare number is MiB."""
    resources: Resources = Resources()
    """Requests and limits of the container."""
    concurrency: Annotated[
        Literal[False] | Annotated[int, Field(ge=1, le=256)], BeforeValidator(_concurrency)
    ] = 4
    """Calls at once per pod. False: never two calls at once, anywhere."""
    isolation: Literal["process", "worker"] = "process"
    """`worker`: one long-lived process a pod takes its calls in turn, and keeps its imports."""
    permissions: Permissions = Permissions()
    """What it may reach. Most of these need a SkillPolicy."""
    required_permissions: list[str] = []
    """Named grants, such as `patient.read`, that a SkillPolicy must give."""
    confirm: bool | None = None
    """Refuse calls without `X-Skill-Confirm: true`. Default: on if it may delete on a volume."""
    dependencies: Dependencies = Dependencies()
    """What it needs beyond the image."""
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][-_.:/@A-Za-z0-9]*$")
    """A container image to run in. It needs no Python."""
    env: dict[EnvName, str] = {}
    """Environment variables for its calls."""
    service_account: ObjectName | None = None
    """An existing ServiceAccount to run as, in place of `permissions.kubernetes`."""
    idempotent: bool = False
    """A call whose result was lost may be sent again."""
    smoke_test: bool | None = None
    """Run the examples before routing. Default: only if the skill can have no effect."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.service_account and self.permissions.kubernetes:
            raise ValueError("set service_account or permissions.kubernetes, not both")
        return self

    @property
    def exclusive(self) -> bool:
        return self.concurrency is False

    @property
    def slots(self) -> int:
        return self.concurrency or 1

    @property
    def processes(self) -> int:
        """How many calls one pod executes at once."""
        return 1 if self.mode == "job" or self.isolation == "worker" else self.slots

    @property
    def has_token(self) -> bool:
        return bool(self.permissions.kubernetes or self.service_account)

    @property
    def has_network(self) -> bool:
        return bool(self.permissions.network) or self.has_token

    @property
    def has_effects(self) -> bool:
        return self.has_network or bool(self.permissions.volumes or self.permissions.secrets)

    @property
    def needs_confirmation(self) -> bool:
        writable = any(not volume.read_only for volume in self.permissions.volumes)
        default = self.permissions.filesystem.delete and writable
        return default if self.confirm is None else self.confirm
