"""The `permissions` setting, which says what a skill asks to reach."""

from typing import Annotated, Self

from pydantic import (
    Discriminator,
    Field,
    IPvAnyNetwork,
    Tag,
    model_validator,
)

from skill_operator.contract.base_model import Model
from skill_operator.contract.field_types import AbsolutePath, EnvName, ObjectName, Port
from skill_operator.contract.grants.hosts import Credential, Host
from skill_operator.contract.limits import MAX_HOST_GRANTS


class Peer(Model):
    cidr: IPvAnyNetwork | None = None
    """An address range."""
    namespace: ObjectName | None = None
    """A namespace of this cluster."""
    pod_labels: dict[str, str] = {}
    """Only the pods of that namespace that have these labels."""
    ports: list[Port] = []
    """TCP ports. None means all ports."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_one_target = (self.cidr is None) != (self.namespace is None)
        if not has_one_target or (self.cidr and self.pod_labels):
            raise ValueError("a peer has either cidr, or namespace with optional pod_labels")
        return self


def _kind_of(entry: object) -> str:
    is_host = isinstance(entry, Host) or (isinstance(entry, dict) and "host" in entry)
    return "a host" if is_host else "a peer"


Destination = Annotated[
    Annotated[Host, Tag("a host")] | Annotated[Peer, Tag("a peer")], Discriminator(_kind_of)
]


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
    network: bool | list[Destination] = False
    """False: no network. True: the public internet. A list: those hosts and peers."""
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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (
            sum(len(host.model_dump_json(exclude_none=True)) for host in self.hosts)
            > MAX_HOST_GRANTS
        ):
            raise ValueError(f"its hosts take over {MAX_HOST_GRANTS >> 10} KiB. Use patterns")
        keys: dict[str, object] = {name: None for use in self.secrets for name in use.env}
        for credential in self.credentials:
            if any(use.name == credential.secret for use in self.secrets):
                fix = "Remove it from `secrets`, or keep the key in a Secret of its own"
                raise ValueError(f"the skill would see its credential {credential.secret}. {fix}")
            source = credential.secret, credential.key
            if credential.env and keys.setdefault(credential.env, source) != source:
                raise ValueError(f"the variable {credential.env} is given two different keys")
        return self

    @property
    def hosts(self) -> list[Host]:
        return [entry for entry in self._destinations if isinstance(entry, Host)]

    @property
    def peers(self) -> list[Peer]:
        return [entry for entry in self._destinations if isinstance(entry, Peer)]

    @property
    def credentials(self) -> list[Credential]:
        return [host.credential for host in self.hosts if host.credential]

    @property
    def _destinations(self) -> list[Host | Peer]:
        return self.network if isinstance(self.network, list) else []

    def may_change(self, volume: Volume) -> bool:
        """Tells whether calls may write or delete on the volume."""
        return not volume.read_only and (self.filesystem.write or self.filesystem.delete)
