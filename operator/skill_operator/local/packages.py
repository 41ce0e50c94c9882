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
    holder: tempfile.TemporaryDirectory[str] | None

    @property
    def folder(self) -> Path | None:
        return Path(self.holder.name, "packages") if self.holder else None


class PackageCache:
    """Installs each set of packages once, so that all its runners get the same versions."""

    def __init__(self) -> None:
        self._by_inputs: dict[tuple[str, ...], Installation] = {}
        self._by_revision: dict[str, Installation] = {}
        self._locks: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def install(self, revision: Revision) -> Installation | None:
        """Returns None if the revision needs no packages. Raises InstallFailed."""
        if not revision.needs_packages:
            return None
        key = inputs_hash(revision, _HERE), *(each.module for each in revision.packages.imports)
        async with self._locks[key]:
            if revision.uid not in self._by_revision:
                installation = await _at_least(self._by_inputs.get(key), revision)
                self._by_inputs[key] = self._by_revision[revision.uid] = installation
        return self._by_revision[revision.uid]


async def _at_least(earlier: Installation | None, revision: Revision) -> Installation:
    """Returns the earlier installation of these packages, unless a new one would lack less."""
    if earlier and not earlier.lock.failures and not earlier.report.failures:
        return earlier
    with tempfile.TemporaryDirectory() as name:
        lock = await resolve(revision, _HERE, Uv(Path(name), {}), Npm(Path(name), {}))
    if earlier and not lock.failures.keys() < {*earlier.lock.failures, *earlier.report.failures}:
        return earlier
    return await _install(revision, lock)


async def _install(revision: Revision, lock: Lock) -> Installation:
    if not lock.installs:
        return Installation(lock, InstallReport(), None)
    holder = tempfile.TemporaryDirectory(prefix="skillctl-packages-")
    folder, report = Path(holder.name), Path(holder.name, "report.json")
    command = [sys.executable, "-I", "-S", install.__file__, str(folder / "packages")]
    command += ["--local", "--npm", f"--python={_PYTHON}", f"--uv={find_uv_bin()}"]
    command += [f"--report={report}", f"--seconds={_OPTIONAL_SECONDS}"]
    try:
        await run_program(command, folder, plan_variables(revision, lock), _SECONDS)
    except BaseException:
        holder.cleanup()
        raise
    return Installation(lock, InstallReport.model_validate_json(report.read_bytes()), holder)
