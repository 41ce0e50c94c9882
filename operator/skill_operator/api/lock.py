"""A revision's lock: the exact packages that all its runners get, and what could not be locked.

It is stored as a pylock.toml, with all that the standard lacks in `tool` tables. Version 1 had no
such tables, and held only the requirements of the settings.
"""

import base64
import json
import tomllib
import zlib
from typing import Any, Literal, Self

import tomli_w

from skill_operator.contract.base_model import Model

Layer = Literal["required", "project", "inferred"]
"""Why a package is there: for the settings, for `pyproject.toml`, or for an undeclared import."""

ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
"""Python's name for each architecture, by the name that Kubernetes has for it."""

_TOOL = "skill-operator"
_VERSION = 2


def npm_key(name: str) -> str:
    """Returns the key of an npm dependency among failures, where Python requirements are too."""
    return f"npm:{name}"


class Wheel(Model):
    url: str
    name: str | None = None
    """The file's name, if the URL does not end with it."""
    hashes: dict[str, str] = {}


class LockedPackage(Model):
    name: str
    version: str
    marker: str | None = None
    """The Python versions and architectures that get it."""
    wheels: list[Wheel] = []
    """It is empty under `serve`, where uv finds the version again with the user's settings."""
    layer: Layer = "required"


class Lock(Model):
    packages: list[LockedPackage] = []
    npm: dict[str, Any] | None = None
    """A package-lock.json."""
    failures: dict[str, str] = {}
    """Why each requirement, inferred distribution or npm dependency was left out."""
    unfit_pythons: dict[str, str] = {}
    """The Python versions for which the required packages cannot be locked, each with why."""
    architecture: str | None = None
    """The only architecture that the required packages fit, if they do not fit all."""
    inputs: str = ""
    """A hash of all that it was resolved from."""

    @property
    def installs(self) -> bool:
        return bool(self.packages or self.npm)

    @property
    def tarballs(self) -> list[dict[str, Any]]:
        """The entries of the package-lock.json that are downloaded."""
        entries = self.npm["packages"].values() if self.npm else []
        return [entry for entry in entries if "resolved" in entry and not entry.get("inBundle")]

    def pack(self) -> str:
        """Returns the value of the annotation."""
        own: dict[str, Any] = self.to_json() | {"version": _VERSION}
        packages = own.pop("packages")
        for package in packages:
            package["tool"] = {_TOOL: {"layer": package.pop("layer")}}
        if self.npm:
            own["npm"] = json.dumps(self.npm)
        pylock = {"lock-version": "1.0", "created-by": _TOOL, "packages": packages}
        text = tomli_w.dumps(pylock | {"tool": {_TOOL: own}})
        return base64.b64encode(zlib.compress(text.encode())).decode()

    @classmethod
    def unpack(cls, packed: str | None) -> Self | None:
        """Reads the annotation. Returns None if it is absent, damaged or of a later version."""
        try:
            pylock = tomllib.loads(zlib.decompress(base64.b64decode(packed or "")).decode())
            own = _own_table(pylock)
            if own.get("version", 1) > _VERSION:
                return None
            packages = [package | _own_table(package) for package in pylock["packages"]]
            npm = json.loads(own.get("npm", "null"))
            return cls.model_validate(own | {"packages": packages, "npm": npm}, extra="ignore")
        except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
            return None


def _own_table(table: dict[str, Any]) -> dict[str, Any]:
    return dict(table.get("tool", {}).get(_TOOL, {}))


class InstallReport(Model):
    """What the installer found when it had installed a lock for one runner."""

    failures: dict[str, str] = {}
    """Why each thing that is locked was not installed. The keys are those of `Lock.failures`."""
    provided: list[str] = []
    """The inferred distributions whose modules the image or a declared package has."""
    absent: list[str] | None = None
    """The undeclared imports that still cannot be found, or None if Python was not asked."""
