"""The SkillRevision kind: one immutable snapshot of a skill."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import ValidationError

from skill_operator.api.artifact import Artifact
from skill_operator.api.lock import Lock
from skill_operator.api.names import LOCK_ANNOTATION, PROVENANCE_ANNOTATION
from skill_operator.api.provenance import Provenance
from skill_operator.contract.base_model import Model
from skill_operator.contract.definition import Contract, Definition, Packages, Shape
from skill_operator.contract.settings import Settings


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
    """The files, as a base64 tar.gz. It is empty if they are in `artifact`."""
    artifact: Artifact | None = None
    """Where the files are, if they come from a registry."""
    outline: str | None = None
    """That artifact's documents and the names of its other files, as a base64 tar.gz."""
    warnings: list[str] | None = None
    """What was doubtful in that artifact."""
    needs_landlock: bool = False
    """Its pods refuse a node that cannot confine calls, unless the chart accepts such nodes."""
    packages: Packages | None = None
    """What its files need beyond the requirements in its settings, if anything."""

    @classmethod
    def of(cls, skill: str, definition: Definition, bundle: bytes) -> Self:
        return cls(
            skill=skill,
            digest=definition.digest,
            version=definition.contract.version,
            contract=definition.contract.model_dump_json(by_alias=True, exclude_none=True),
            settings=definition.settings,
            bundle=base64.b64encode(bundle).decode(),
            needs_landlock=True,
            packages=None if definition.packages == Packages() else definition.packages,
        )


def stored_bundle(body: dict[str, Any]) -> bytes:
    """Returns the tar.gz in a SkillRevision: its files, or the outline of its artifact."""
    return base64.b64decode(body["spec"].get("outline") or body["spec"]["bundle"])


def _cause(error: ValueError) -> str:
    """Says in one line which part of a stored revision could not be read, and why."""
    if not isinstance(error, ValidationError):
        return f"bundle: {error}"
    first = error.errors()[0]
    place = ".".join(map(str, (error.title.lower(), *first["loc"])))
    message = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
    return f"{place}: {message}"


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
    lock: Lock | None = None
    """Its exact packages, once they are resolved."""
    needs_landlock: bool = False
    packages: Packages = field(default_factory=Packages)
    unreadable: str | None = None
    """Why this release must not run it. Its contract and settings are then placeholders."""
    artifact: Artifact | None = None
    """Where its files are, if they come from a registry."""
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def from_object(cls, body: dict[str, Any]) -> Self:
        """Reads a SkillRevision, which a newer release may have written.

        An unknown key in the contract is ignored. One in the settings makes the revision
        unreadable, since it may be a limit that this release would not enforce.
        """
        metadata, spec = body["metadata"], body["spec"]
        annotations, unreadable, artifact = metadata.get("annotations", {}), None, None
        try:
            bundle = base64.b64decode(spec["bundle"])
            contract = Contract.model_validate_json(spec["contract"], extra="ignore")
            settings = Settings.model_validate(spec["settings"])
            packages = Packages.model_validate(spec.get("packages", {}), extra="ignore")
            if "artifact" in spec:
                artifact = Artifact.model_validate(spec["artifact"], extra="ignore")
        except ValueError as error:
            bundle, settings, unreadable = b"", Settings(), _cause(error)
            packages = Packages()
            contract = Contract(name=spec["skill"], description="", shape=Shape.TYPED, document="")
        return cls(
            namespace=metadata["namespace"],
            skill=spec["skill"],
            name=metadata["name"],
            uid=metadata["uid"],
            contract=contract,
            settings=settings.interned(),
            bundle_hash=artifact.layer_hash if artifact else hashlib.sha256(bundle).hexdigest(),
            lock=Lock.unpack(annotations.get(LOCK_ANNOTATION)),
            needs_landlock=spec.get("needsLandlock", False),
            packages=packages.interned(),
            unreadable=unreadable,
            artifact=artifact,
            provenance=Provenance.load(annotations.get(PROVENANCE_ANNOTATION)).interned(),
        )

    @property
    def inferred(self) -> dict[str, list[str]]:
        """The distributions that are supplied for its undeclared imports, each with the modules."""
        modules: dict[str, list[str]] = {}
        for each in self.packages.imports:
            if each.supplied and each.distribution:
                modules.setdefault(each.distribution, []).append(each.module)
        return modules

    @property
    def needs_python_packages(self) -> bool:
        return bool(self.settings.dependencies.python or self.packages.python or self.inferred)

    @property
    def needs_packages(self) -> bool:
        return self.has_pods and (self.needs_python_packages or bool(self.packages.npm))

    @property
    def awaits_lock(self) -> bool:
        """True while it needs packages that are not yet resolved."""
        return not self.lock and self.needs_packages

    @property
    def installs_packages(self) -> bool:
        """True if its runners install packages as they start, or may do so once it is locked."""
        return self.lock.installs if self.lock else self.needs_packages

    @property
    def architecture(self) -> str | None:
        """The only architecture that its packages fit, if they do not fit all."""
        return self.lock.architecture if self.lock else None

    @property
    def has_proxy(self) -> bool:
        """True if it has host grants, or a network that mocks stand in for."""
        has_mocks = any(example.mocks is not None for example in self.contract.examples)
        return bool(self.settings.permissions.hosts) or (has_mocks and self.settings.has_network)

    @property
    def has_code(self) -> bool:
        """False for an instructions skill, which is read and never called."""
        return self.contract.shape != Shape.INSTRUCTIONS

    @property
    def has_pods(self) -> bool:
        return self.has_code and not self.contract.workflow

    @property
    def takes_workspace(self) -> bool:
        return self.contract.takes_files or self.settings.workspace

    @property
    def is_always_a_run(self) -> bool:
        """A workflow's undo must survive a gateway, and only runs take turns across gateways."""
        workflow, settings = self.contract.workflow, self.settings
        must_be_stored = workflow is not None and (workflow.has_undo or settings.exclusive)
        return settings.mode == "job" or must_be_stored

    @property
    def mode(self) -> str:
        if self.contract.workflow:
            return "workflow"
        return self.settings.mode if self.has_code else "instructions"

    @property
    def longest_call(self) -> float:
        """The most seconds that one call can take: three tries and the pauses between them."""
        return 3 * self.settings.timeout_seconds + 2
