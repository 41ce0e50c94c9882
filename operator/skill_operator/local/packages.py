"""Installs skills' Python requirements on the user's computer, from the user's own index."""

import asyncio
import tempfile
from pathlib import Path

from skill_operator.api.revision import Revision
from skill_operator.packages.installer import run_uv


class PackageCache:
    """Installs each set of requirements once, so that all its runners get the same versions."""

    def __init__(self) -> None:
        self._installed: dict[tuple[str, ...], tempfile.TemporaryDirectory[str]] = {}
        self._locks: dict[tuple[str, ...], asyncio.Lock] = {}

    async def folder_for(self, revision: Revision) -> Path | None:
        """Returns the folder with the revision's packages, if it has any. Raises InstallFailed."""
        wanted = tuple(revision.settings.dependencies.python)
        if not wanted:
            return None
        async with self._locks.setdefault(wanted, asyncio.Lock()):
            if wanted not in self._installed:
                folder = tempfile.TemporaryDirectory(prefix="skillctl-packages-")
                arguments = ["install", f"--target={folder.name}", "--compile-bytecode", "-r"]
                await run_uv(arguments, list(wanted), {})
                self._installed[wanted] = folder
        return Path(self._installed[wanted].name)
