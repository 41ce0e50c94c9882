"""Locks and installs skills' packages on this computer, with the user's uv and npm settings."""

import asyncio
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from skill_operator.api.lock import InstallReport, Lock
from skill_operator.api.revision import Revision
from skill_operator.packages.npm import Npm
from skill_operator.packages.plan import plan_variables
from skill_operator.packages.programs import run_program
from skill_operator.packages.pypi import TargetPython, Uv
from skill_operator.packages.resolver import inputs_hash, resolve
from skill_operator.runner import install

_HERE = [[TargetPython()]]
_PYTHON = getattr(sys, "_base_executable", sys.executable)
"""Packages' programs name it in their first line, and calls cannot read skillctl's environment."""
_OPTIONAL_SECONDS = 300
_SECONDS = 900


@dataclass(frozen=True)
class Installation:
    lock: Lock
    report: InstallReport
    holder: tempfile.TemporaryDirectory[str]

    @property
    def folder(self) -> Path | None:
        return Path(self.holder.name, "packages") if self.lock.installs else None


class PackageCache:
    """Installs each set of packages once, so that all its runners get the same versions."""

    def __init__(self) -> None:
        self._installed: dict[tuple[str, ...], Installation] = {}
        self._locks: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._incomplete: dict[str, Installation] = {}
        """Those that lack something, by revision. The next revision tries again."""

    async def install(self, revision: Revision) -> Installation | None:
        """Returns None if the revision needs no packages. Raises InstallFailed."""
        if not revision.needs_packages:
            return None
        key = inputs_hash(revision, _HERE), *(each.module for each in revision.packages.imports)
        async with self._locks[key]:
            installation = self._incomplete.get(revision.uid) or self._installed.get(key)
            if not installation:
                installation = await _install(revision)
                if installation.lock.failures or installation.report.failures:
                    self._incomplete[revision.uid] = installation
                else:
                    self._installed[key] = installation
            return installation


async def _install(revision: Revision) -> Installation:
    holder = tempfile.TemporaryDirectory(prefix="skillctl-packages-")
    try:
        folder = Path(holder.name)
        lock = await resolve(revision, _HERE, Uv(folder, {}), Npm(folder, {}))
        if not lock.installs:
            return Installation(lock, InstallReport(), holder)
        report = folder / "report.json"
        command = [sys.executable, "-I", "-S", install.__file__, str(folder / "packages")]
        command += ["--local", "--npm", f"--python={_PYTHON}", f"--uv={find_uv_bin()}"]
        command += [f"--report={report}", f"--seconds={_OPTIONAL_SECONDS}"]
        await run_program(command, folder, plan_variables(revision, lock), _SECONDS)
        return Installation(lock, InstallReport.model_validate_json(report.read_bytes()), holder)
    except BaseException:
        holder.cleanup()
        raise
