"""The chart's values, as the controller and the gateway receive them."""

import json
import os
from typing import Any, Self

from pydantic import Field, IPvAnyNetwork

from skill_operator.api import defaults
from skill_operator.api.models import ModelEndpoint
from skill_operator.api.oidc import Oidc
from skill_operator.api.policy import SkillPolicySpec
from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import Quantity, amount
from skill_operator.contract.settings import Resources

_URL = r"^https?://[^/@?#\s]+(/[^?#\s]*)?$"


class RateLimit(Model):
    """The most requests that each matching caller may send to one gateway."""

    callers: str = "*"
    """A pattern for the caller's user name."""
    per_second: float = Field(gt=0)
    burst: int = Field(ge=1)


class SkillPods(Model):
    """What every skill pod gets. The chart's values.yaml explains each."""

    labels: dict[str, str] = defaults.POD_LABELS
    annotations: dict[str, str] = defaults.POD_ANNOTATIONS
    default_resources: Resources = Resources()
    runtime_class_name: str | None = None
    priority_class_name: str | None = None
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []

    @property
    def placement(self) -> dict[str, Any]:
        """The fields that go into a pod's spec as they are."""
        others = {"labels", "annotations", "default_resources"}
        return self.model_dump(by_alias=True, exclude_none=True, exclude=others)


class WarmPoolSizes(Model):
    """How many runners wait empty in each namespace. The chart's values.yaml explains each."""

    size: int = Field(defaults.WARM_POOL_SIZE, ge=0)
    namespaces: dict[str, int] = {}


class RunLimits(Model):
    """The limits on runs. The chart's values.yaml explains each."""

    max_running: int = defaults.MAX_RUNNING_RUNS
    max_queued: int = defaults.MAX_QUEUED_RUNS
    max_finished: int = defaults.MAX_FINISHED_RUNS
    ttl_seconds: float = defaults.RUN_TTL_SECONDS
    patience_seconds: float = defaults.RUN_PATIENCE_SECONDS


class WorkspaceLimits(Model):
    """The limits on workspaces. The chart's values.yaml explains each."""

    ttl_seconds: float = defaults.WORKSPACE_TTL_SECONDS
    max_size: Quantity = defaults.WORKSPACE_MAX_SIZE
    max_files: int = defaults.WORKSPACE_MAX_FILES
    max_per_caller: Quantity = defaults.WORKSPACE_MAX_PER_CALLER

    @property
    def max_bytes(self) -> int:
        return int(amount(self.max_size))

    @property
    def caller_bytes(self) -> int:
        return int(amount(self.max_per_caller))


class Storage(Model):
    url: str = ""
    options: dict[str, str] = {}
    """Passed to obstore, such as `endpoint` and `region`."""
    claim: str = ""


class PackageIndex(Model):
    url: str = ""
    proxy: str = ""


class NpmRegistry(Model):
    url: str = ""


class Registries(Model):
    plain_http: list[str] = []
    """The hosts, each with its port, that are reached without TLS."""
    proxy: str = ""
    no_proxy: list[str] = []


class Embeddings(Model):
    model: str = ""
    """Without one, search is by keywords alone."""
    url: str = ""
    """An OpenAI-compatible API. Without one, the model runs in the gateway."""


class ConsulSettings(Model):
    url: str = Field(pattern=_URL)
    """The HTTP API of a Consul agent or server."""
    gateway_url: str = Field(pattern=_URL)
    """Where Consul's clients reach the gateway. The chart fills in the default."""
    service_prefix: str = Field("skill", pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=20)
    """Starts the name of every service."""
    token_secret: str = ""
    """A Secret in the operator's namespace with the key token."""
    ca_config_map: str = ""
    """A ConfigMap in the operator's namespace with the key ca.crt."""


class Platform(Model):
    """The settings of one installation. The chart's values.yaml explains each."""

    namespace: str
    """The namespace in which the operator runs."""
    pod: str
    """The name of this process's pod."""
    image: str
    image_pull_policy: str = defaults.IMAGE_PULL_POLICY
    image_pull_secrets: list[str] = []
    node_image: str = defaults.NODE_IMAGE
    registry_override: str = ""
    package_index: PackageIndex = PackageIndex()
    npm_registry: NpmRegistry = NpmRegistry()
    registries: Registries = Registries()
    embeddings: Embeddings = Embeddings()
    models: list[ModelEndpoint] = []
    consul: ConsulSettings | None = None
    oidc: Oidc = Oidc()
    mcp_origins: list[str] = []
    runs: RunLimits = RunLimits()
    storage: Storage = Storage()
    workspaces: WorkspaceLimits = WorkspaceLimits()
    default_namespace: str = defaults.NAMESPACE
    namespaces: list[str] = []
    """The namespaces in which skills may run. Empty means all."""
    max_resources: dict[str, Quantity] = defaults.MAX_RESOURCES
    cluster_cidrs: list[IPvAnyNetwork] = []
    policies: dict[str, SkillPolicySpec] = {}
    skill_pods: SkillPods = SkillPods()
    warm_pools: WarmPoolSizes = WarmPoolSizes()
    open_shift: bool = False
    rate_limits: list[RateLimit] = [
        RateLimit(per_second=defaults.CALLS_PER_SECOND, burst=defaults.CALL_BURST)
    ]
    allow_unconfined: bool = False
    """Whether skills may run on nodes that have no Landlock."""
    network_policy_enforced: bool = False
    """Whether NetworkPolicy alone may limit connections, on nodes where the runner cannot."""
    max_mcp_tools: int = defaults.MAX_MCP_TOOLS
    orphan_seconds: float = defaults.ORPHAN_SECONDS
    idle_seconds: float = defaults.IDLE_SECONDS
    lease_seconds: int = defaults.LEASE_SECONDS
    stop_delay_seconds: int = defaults.STOP_DELAY_SECONDS
    """The time that every node needs to learn that a gateway pod has come or is going."""
    drain_seconds: float = defaults.DRAIN_SECONDS
    """How long a stopping gateway asks its callers to reconnect."""

    @classmethod
    def from_environment(cls) -> Self:
        where = {"namespace": os.environ["POD_NAMESPACE"], "pod": os.environ["POD_NAME"]}
        return cls.model_validate(json.loads(os.environ["SKILL_OPERATOR_CONFIG"]) | where)
