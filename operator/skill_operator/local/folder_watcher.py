"""Loads the skills in a folder into the local driver, and again whenever a file is saved."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from watchfiles import awatch

from skill_operator.contract.definition import Files, Loaded
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.limits import MAX_DOCUMENT
from skill_operator.loader import restrictions
from skill_operator.loader.folder import SkillFolder, discover
from skill_operator.local.driver import LocalDriver

_GONE_SECONDS = 1
"""A skill is removed only after this long, as editors and git delete a file to rewrite it."""


def _read_document_and_manifests(path: Path) -> Files:
    """Reads only a skill's document and manifests, which may work where its whole folder fails."""
    files = {}
    with contextlib.suppress(OSError):
        paths = {"skill.md": path}
        if path.is_dir():
            paths = {file.name: file for file in path.iterdir()}
        for name, file in paths.items():
            if restrictions.is_document_or_manifest(name) and file.is_file():
                with file.open("rb") as opened:
                    files[name] = opened.read(MAX_DOCUMENT + 1)
    return files


class FolderWatcher:
    def __init__(
        self, root: Path, driver: LocalDriver, load: Callable[[SkillFolder], Loaded]
    ) -> None:
        self._root = root.resolve()
        self._driver = driver
        self._load = load
        self._loaded: dict[Path, Loaded] = {}
        self._served: dict[str, Loaded] = {}
        self._missing_since: dict[str, float] = {}
        self.scanned = asyncio.Event()

    async def run(self) -> None:
        folder = self._root if self._root.is_dir() else self._root.parent
        # The first scan comes after the watch has begun, so that no save falls between them.
        async for changes in awatch(folder, step=25, rust_timeout=100, yield_on_timeout=True):
            if changes or not self.scanned.is_set():
                await asyncio.to_thread(self._scan, {Path(path) for _, path in changes})
            if changes or self._missing_since or not self.scanned.is_set():
                self._publish()
                self.scanned.set()

    def _scan(self, changed: set[Path]) -> None:
        """Finds the skills, and loads those that are new or that a changed path concerns."""
        found = {}
        for skill in discover(self._root):
            directory = skill.directory
            before = self._loaded.get(skill.path)
            touched = any(
                path.is_relative_to(directory)
                or directory.is_relative_to(path)
                or path.name == ".skillignore"
                for path in changed
            )
            loaded = before if before and not touched else self._load(skill)
            # A broken file may hide its name, and must not take the serving revision away.
            if before and not loaded.definition and loaded.name != before.name:
                loaded = replace(loaded, name=before.name)
            found[skill.path] = loaded
        self._loaded = found

    def _publish(self) -> None:
        """Tells the driver which skills have changed, and which have gone."""
        paths_by_name: dict[str, list[Path]] = {}
        for path, loaded in self._loaded.items():
            paths_by_name.setdefault(loaded.name, []).append(path)
        for name, paths in paths_by_name.items():
            self._missing_since.pop(name, None)
            loaded = self._loaded[paths[0]]
            if len(paths) > 1:
                message = f"{paths[1]} has the name {name} too. Rename one of them."
                loaded = Loaded(
                    name, None, [Diagnostic("error", "name", str(paths[0]), 1, message)]
                )
            if self._served.get(name) is not loaded:
                self._served[name] = loaded
                files = {} if loaded.definition else _read_document_and_manifests(paths[0])
                self._driver.update(name, paths[0], loaded, files)
        for name in self._served.keys() - paths_by_name.keys():
            missing_since = self._missing_since.setdefault(name, time.monotonic())
            if time.monotonic() - missing_since > _GONE_SECONDS:
                del self._served[name], self._missing_since[name]
                self._driver.remove(name)
