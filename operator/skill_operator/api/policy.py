"""The SkillPolicy kind: the most that skills in some namespaces may ask for."""

from pydantic import Field

from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import Quantity
from skill_operator.contract.permissions import Peer, Rule


class VolumeGrant(Model):
    claim: str
    """The name of a PersistentVolumeClaim, or a pattern."""
    read_only: bool = False
    """Skills may only read it."""


class NetworkGrant(Model):
    internet: bool = False
    """Skills may ask for the public internet, or any part of it."""
    peers: list[Peer] = []
    """Private addresses and namespaces that skills may list."""
    with_internet: list[Peer] = []
    """Peers that every skill with `network: true` reaches too, such as a cloud identity server."""


class SkillPolicySpec(Model):
    """Grants add up over all policies that match a namespace. Patterns may hold * and ?."""

    namespaces: list[str] = Field(min_length=1)
    """The namespaces that it applies to, by name or pattern."""
    kubernetes: list[Rule] = []
    """RBAC rules that skills may declare. The controller must hold them too."""
    secrets: list[str] = []
    """Secrets that skills may read, by name or pattern."""
    volumes: list[VolumeGrant] = []
    """PersistentVolumeClaims that skills may mount."""
    service_accounts: list[str] = []
    """ServiceAccounts that skills may run as, by name or pattern."""
    images: list[str] = []
    """Images that skills may run in, by name or pattern."""
    network: NetworkGrant = NetworkGrant()
    """Where skills may connect to."""
    permissions: list[str] = []
    """Named grants for `required_permissions`, by name or pattern."""
    shell: bool = False
    """Skills may set `shell: true`, with which their callers run commands and hold their grants."""
    scopes: list[str] | None = None
    """The scopes that skills may choose besides `private`. If no policy lists any, all."""
    max_resources: dict[str, Quantity] = {}
    """The most of each resource for one container, and of `pods`. Replaces the chart's figure."""
