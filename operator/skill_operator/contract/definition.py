"""The result of loading a skill: its contract and, if it has no errors, its whole definition."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from operator import not_
from typing import Any, Literal

from pydantic import Field

from skill_operator.contract.base_model import Model
from skill_operator.contract.composition.settings import ModelMock, SkillMock
from skill_operator.contract.composition.workflow import Workflow
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.grants.hosts import Mock
from skill_operator.contract.settings import Live, Settings

Files = Mapping[str, bytes]
"""A skill's folder, by relative POSIX path."""
Mocks = list[Mock | SkillMock | ModelMock]


class Shape(StrEnum):
    # A skill is called with typed inputs, by the name of one of its scripts, or not at all.
    TYPED = "typed"
    SCRIPT = "script"
    INSTRUCTIONS = "instructions"


_TEXTS = {"type": "array", "items": {"type": "string"}}
_OPTIONAL_SCRIPT_OUTPUTS = {
    **{
        f"{stream}_base64": {
            "type": "string",
            "description": f"The exact bytes of {stream}, if they are not UTF-8.",
        }
        for stream in ("stdout", "stderr")
    },
    "stdout_file": {"type": "string", "description": "The file that took a long stdout, if asked."},
    "changed": _TEXTS | {"description": "The files of the workspace that it wrote or changed."},
    "deleted": _TEXTS | {"description": "The files, sent or in the workspace, that it removed."},
    "crashed": {"type": "boolean", "description": "True if a traceback or a signal ended it."},
    "empty_folders": _TEXTS | {"description": "The empty folders that lie beside `files`."},
    "names_base64": {
        "type": "object",
        "additionalProperties": {"type": "string"},
        "description": "The exact bytes of each path in `files` that is not UTF-8, if any.",
    },
    "warnings": _TEXTS | {"description": "What may have misled the script, if anything."},
}


class Example(Model):
    input: dict[str, Any]
    error: str | None = None
    """The code that the example must fail with. Without one it must succeed."""
    file: str
    line: int
    mocks: Mocks | None = None
    """If set, the example reaches only these."""


class ErrorCode(Model):
    meaning: str = ""
    hint: str = ""


class Flag(Model):
    """How one input reaches the command line."""

    input: str
    style: Literal["value", "switch", "spread", "count", "positional", "subcommand"]
    flag: str = ""
    negation: str = ""
    """The flag to pass for false, such as `--no-color`. Only the style `switch` has one."""
    required: bool = False


class Contract(Model):
    """All that a caller needs to know of a skill."""

    name: str
    version: str | None = None
    description: str
    shape: Shape
    document: str
    """The path of the file that describes the skill."""
    when_to_use: str | None = None
    when_not_to_use: str | None = None
    input_schema: dict[str, Any] | None = None
    """A JSON Schema. An instructions skill has none."""
    output_schema: dict[str, Any] | None = None
    examples: list[Example] = Field(default=[])
    errors: dict[str, ErrorCode] = Field(default={})
    scripts: list[str] = Field(default=[])
    """The paths that a call to a script skill may name."""
    libraries: list[str] = Field(default=[])
    """The programs that are not offered as scripts, since they are only there to be imported."""
    flags: list[Flag] | None = None
    """If set, a typed skill gets its inputs on the command line, in this order."""
    triggers: list[str] = Field(default=[], exclude_if=not_)
    """Words and phrases. A search that holds one always finds the skill."""
    workflow: Workflow | None = None
    """If set, a typed skill has these steps in the place of an entrypoint."""

    @property
    def takes_files(self) -> bool:
        """True if a call takes `files` and gives a script's reply."""
        return self.shape == Shape.SCRIPT or bool(self.flags)

    @property
    def takes_commands(self) -> bool:
        """True if a call may send `command`, which the setting `shell` turns on."""
        inputs = (self.input_schema or {}).get("properties", {})
        return self.shape == Shape.SCRIPT and "command" in inputs

    @property
    def is_mocked(self) -> bool:
        """True if no example would reach a real host, skill or model."""
        return all(example.mocks is not None for example in self.examples)

    @property
    def reply_schema(self) -> dict[str, Any] | None:
        """The output schema as callers see it, with the fields that the runner may add.

        They stay out of `output_schema`, which is stored with each revision and is in its digest.
        """
        if not self.output_schema or not self.takes_files:
            return self.output_schema
        properties = self.output_schema["properties"] | _OPTIONAL_SCRIPT_OUTPUTS
        return self.output_schema | {"properties": properties}


class UndeclaredImport(Model):
    module: str
    """The name that the skill's code imports."""
    distribution: str | None = None
    """The package that provides it, if that is well known."""
    supplied: bool = False
    """The platform installs that package. If not, the skill must declare it."""
    file: str
    """The first file that imports it."""
    line: int
    """The line of that import."""


class Packages(Model):
    """What a skill's files need beyond `dependencies.python`. It is no part of the digest."""

    python: list[str] = []
    """The requirements in `pyproject.toml`."""
    imports: list[UndeclaredImport] = []
    """The Python imports that neither a declaration nor the skill itself provides."""
    npm: dict[str, str] = {}
    """The version range of each package in `package.json`, and of well-known ones it omits."""


@dataclass(frozen=True)
class Definition:
    """A skill that loaded without errors."""

    contract: Contract
    settings: Settings
    live: Live
    files: Files
    digest: str
    """The SHA-256 that identifies its revision. It covers everything but the live settings."""
    packages: Packages = field(default_factory=Packages)


@dataclass(frozen=True)
class Loaded:
    """The outcome of loading a skill, with or without errors."""

    name: str
    """The name that the files give, or the fallback where they cannot be read."""
    definition: Definition | None
    """None if there is any error."""
    diagnostics: list[Diagnostic]

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]
