"""Resolves npm dependencies into a package-lock.json. No package's code runs."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skill_operator.packages.programs import IndexUnreachable, InstallFailed, run_program
from skill_operator.runner.install import NPM_OPTIONS

_SECONDS = 90
_RESOLVE = (
    "--package-lock-only",
    "--lockfile-version=3",
    "--omit-lockfile-registry-resolved=false",
    # npm 10 does not know the last four, so `_check` looks at the result too.
    "--git=false",
    *(f"--allow-{source}=none" for source in ("git", "remote", "file", "directory")),
)
_UNUSED_FIELDS = ("funding", "license", "deprecated", "engines")
_NEEDS = ("dependencies", "optionalDependencies", "peerDependencies")
_FROM_THE_REGISTRY = re.compile(r"(npm:(@[^/:@]+/)?[^/:@]+@?)?[^/:]*")


class Npm:
    """Asks the registry for one lock."""

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self._folder, self._variables = folder, variables
        self.unreachable: IndexUnreachable | None = None
        """Once it is set, the registry is not asked again."""

    async def lock(self, dependencies: dict[str, str]) -> dict[str, Any]:
        """Returns a package-lock.json, which has the optional packages of every platform."""
        if self.unreachable:
            raise self.unreachable
        manifest = {"name": "skill", "dependencies": dependencies}
        _check("package.json", manifest)
        (self._folder / "package.json").write_text(json.dumps(manifest))
        lock_file = self._folder / "package-lock.json"
        lock_file.unlink(missing_ok=True)
        command = ["npm", "install", *NPM_OPTIONS, *_RESOLVE]
        try:
            await run_program(command, self._folder, self._variables, _SECONDS)
        except IndexUnreachable as error:
            self.unreachable = error
            raise
        lock: dict[str, Any] = json.loads(lock_file.read_bytes())
        for path, entry in lock["packages"].items():
            if path and not entry.get("inBundle"):
                name = path.rpartition("node_modules/")[2]
                _check(name, entry)
                if not entry.get("resolved", "").startswith(("https://", "http://")):
                    raise InstallFailed(f"{name} does not come from the registry")
                if not entry.get("integrity"):
                    raise InstallFailed(f"the registry gives no integrity hash for {name}")
            for name in _UNUSED_FIELDS:
                entry.pop(name, None)
        return lock


def _check(name: str, manifest: dict[str, Any]) -> None:
    """Refuses a package that needs another from git, a URL or a path."""
    for kind in _NEEDS:
        for other, source in manifest.get(kind, {}).items():
            if not _FROM_THE_REGISTRY.fullmatch(source):
                raise InstallFailed(f"{name} takes {other} from outside the registry")
