"""What a runner is told about its revision: the contents of `runner.json`."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

PORT = 8080
CONFIG_FILE, BUNDLE_FILE = "runner.json", "bundle.tar.gz"
DISK_BYTES = 2 << 30


class RunnerShape(StrEnum):
    """How a skill is called. It copies the contract's `Shape`, which the runner cannot import."""

    TYPED = "typed"
    SCRIPT = "script"
    INSTRUCTIONS = "instructions"


@dataclass(frozen=True)
class Config:
    shape: RunnerShape
    entrypoint: str | None  # typed: a path in the skill, else a program of the image
    scripts: list[str]  # script: the paths that a call may name
    python: str  # a path or a name on PATH; it need not be the runner's own, nor exist
    timeout_seconds: float
    memory_bytes: int  # for all the processes of one call together
    slots: int  # how many calls may run at once
    exclusive: bool  # it starts sealed, and takes no call until `POST /unseal`
    network: bool
    write: bool  # may create and change files under `writable`
    delete: bool  # may remove and rename there
    readable: list[str]  # beyond system folders, the interpreter, the skill and the workspace
    writable: list[str]  # readable too
    workdir: str | None  # a call's working directory, if not its workspace
    env: dict[str, str]
    secrets: dict[str, dict[str, str]]  # Secret -> {VARIABLE: key}; {} means every key
    programs: list[str]  # each must be on PATH or an installed system package
    flags: list[dict[str, Any]] | None = None  # typed: how inputs become a command line
    worker: bool = False  # one long-lived process takes all calls
    disk_bytes: int = DISK_BYTES  # for one call's workspace
    secret_paths: list[str] = field(default_factory=list)  # their contents are masked in messages
    shell: bool = False  # script: a call may be a bash command
    input_as_argument: bool = False  # typed: the JSON is the entrypoint's one argument
    precheck: str | None = None  # a path in the skill, which runs before each call
    # For each import that the skill does not declare, the package that is known to provide it.
    distributions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        fields["shape"] = RunnerShape(fields["shape"])
        return cls(**fields)


def checksum(config: str, bundle_hash: str) -> str:
    """Returns the hash of `runner.json` and the bundle, which a runner checks as it starts.

    The pod's spec holds it, so that whoever may write ConfigMaps cannot loosen a sandbox.
    """
    return hashlib.sha256((bundle_hash + config).encode()).hexdigest()
