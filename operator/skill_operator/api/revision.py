"""The SkillRevision kind: one immutable snapshot of a skill."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any, Self

from skill_operator.contract.model import Contract, Definition
from skill_operator.contract.settings import Model, Settings


class SkillRevisionSpec(Model):
    """One snapshot of a skill. Only the controller writes it, and it never changes."""

    skill: str
    """The Skill that it belongs to."""
    digest: str
    """SHA-256 of the files, the contract and the settings, without the live ones."""
    version: str | None = None
    """The version in the contract."""
    # Text, because the API server sorts an object's keys and the order of inputs matters.
    contract: str
    """The description, schemas, examples and error codes, as JSON."""
    settings: Settings
    """The effective settings, with the permissions that it asks for."""
    bundle: str
    """The files, as a base64 tar.gz."""

    @classmethod
    def of(cls, skill: str, definition: Definition, bundle: bytes) -> Self:
        return cls(
            skill=skill,
            digest=definition.digest,
            version=definition.contract.version,
            contract=definition.contract.model_dump_json(by_alias=True, exclude_none=True),
            settings=definition.settings,
            bundle=base64.b64encode(bundle).decode(),
        )


@dataclass(frozen=True)
class Revision:
    """A revision as it is kept in memory: without its files."""

    namespace: str
    skill: str
    name: str
    uid: str
    contract: Contract
    settings: Settings
    bundle_hash: str
    lock: str | None = None
    """The exact wheels for its requirements, as a pylock.toml, once they are resolved."""

    @classmethod
    def from_object(cls, body: dict[str, Any]) -> Self:
        metadata, spec = body["metadata"], body["spec"]
        return cls(
            namespace=metadata["namespace"],
            skill=spec["skill"],
            name=metadata["name"],
            uid=metadata["uid"],
            contract=Contract.model_validate_json(spec["contract"]),
            settings=Settings.model_validate(spec["settings"], extra="ignore"),
            bundle_hash=hashlib.sha256(base64.b64decode(spec["bundle"])).hexdigest(),
        )

    @property
    def awaits_lock(self) -> bool:
        return bool(self.settings.dependencies.python) and not self.lock

    @property
    def runs(self) -> bool:
        return self.contract.shape != "instructions"

    @property
    def mode(self) -> str:
        return self.settings.mode if self.runs else "instructions"

    @property
    def longest_call(self) -> float:
        """Seconds from start to result at the worst: three tries and the pauses between them."""
        return 3 * self.settings.timeout_seconds + 2
