"""Loads the skills in a folder into the local driver, and again whenever a file is saved."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from watchfiles import awatch

from skill_operator.contract import layout
from skill_operator.contract.definition import Files, Loaded
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.limits import MAX_DOCUMENT
from skill_operator.loader.folder import SkillFolder, discover
from skill_operator.local.driver import LocalDriver
from skill_operator.local.mounts import Mounts
from skill_operator.local.open_files import OpenFiles
from skill_operator.local.values.document import Overrides

_GONE_SECONDS = 1
"""A skill is removed only after this long, as editors and git delete a file to rewrite it."""
_RETRY_SECONDS = 1
"""Faulty values are read again this often, since the fix may be a folder that is not watched."""


@dataclass(frozen=True)
class _Found:
    loaded: Loaded
    overrides: Overrides
    spec: dict[str, Any]
    """The outside settings in force. While `overrides` has errors, the last ones without."""


def _read_document_and_manifests(path: Path) -> Files:
    """Reads only a skill's document and manifests, which may work where its whole folder fails."""
    files = {}
    with contextlib.suppress(OSError):
        paths = {"skill.md": path}
        if path.is_dir():
            paths = {file.name: file for file in path.iterdir()}
        for name, file in paths.items():
            if layout.may_describe(name) and file.is_file():
                with file.open("rb") as opened:
                    files[name] = opened.read(MAX_DOCUMENT + 1)
    return files


class FolderWatcher:
    def __init__(self, root: Path, driver: LocalDriver, mounts: Mounts) -> None:
        self._root = root.resolve()
        self._driver = driver
        self._mounts = mounts
        self._found: dict[Path, _Found] = {}
        self._scanned_at = 0.0
        self._scanned_stamp = self._polled_stamp = self._mounts.values.stamp()
        self._served: dict[str, Loaded] = {}
        self._missing_since: dict[str, float] = {}
        self._open_files = OpenFiles()
        self._awaited: set[Path] = set()
        """The files that hold a skill back, since they are still being written."""
        self.scanned = asyncio.Event()

    async def run(self) -> None:
        folder = self._root if self._root.is_dir() else self._root.parent
        # The first scan comes after the watch has begun, so that no save falls between them.
        async for changes in awatch(folder, step=25, rust_timeout=100, yield_on_timeout=True):
            was_closed = self._awaited and not self._awaited <= self._open_files.among(())
            must_scan = changes or was_closed or not self.scanned.is_set() or self._values_are_due()
            if must_scan:
                changed = {Path(path) for _, path in changes} | self._awaited
                await asyncio.to_thread(self._scan, changed)
            if must_scan or self._missing_since:
                self._publish()
                self.scanned.set()

    def _values_are_due(self) -> bool:
        """Polls the values files, which may lie outside the folder. A change must have ended."""
        before, self._polled_stamp = self._polled_stamp, self._mounts.values.stamp()
        if self._polled_stamp != before:
            return False
        retry = self._mounts.values.faults and time.monotonic() - self._scanned_at > _RETRY_SECONDS
        return bool(retry) or before != self._scanned_stamp

    def _scan(self, changed: set[Path]) -> None:
        """Finds the skills, and loads those that are new, or whose files or values have changed."""
        values = self._mounts.values
        values.refresh()
        self._scanned_stamp = values.stamp()
        found, self._awaited = {}, set()
        being_written = self._open_files.among(changed)
        for skill in discover(self._root):
            directory = skill.directory
            before = self._found.get(skill.path)
            touched = any(
                path.is_relative_to(directory)
                or directory.is_relative_to(path)
                or path.name == ".skillignore"
                for path in changed
            )
            overrides = values.overrides(skill)
            unchanged = before and not touched and overrides == before.overrides
            now = before if before and unchanged else self._load(skill, overrides, before)
            files = now.loaded.definition.files if now.loaded.definition and being_written else ()
            awaited = being_written.intersection(directory / name for name in files)
            self._awaited |= awaited
            if current := before if awaited else now:
                found[skill.path] = current
        self._found, self._scanned_at = found, time.monotonic()

    def _load(self, skill: SkillFolder, overrides: Overrides, before: _Found | None) -> _Found:
        loaded, spec = self._mounts.load(skill, overrides), overrides.settings
        # A broken file may hide its name, and must not take the serving revision away.
        if before and not loaded.definition:
            loaded = replace(loaded, name=before.loaded.name)
        if overrides.errors:
            # As on a cluster, settings that are refused can disable a skill, but cannot enable it.
            disabled = {"enabled": False} if spec.get("enabled") is False else {}
            spec = (before.spec if before else {}) | disabled
        return _Found(loaded, overrides, spec)

    def _publish(self) -> None:
        """Tells the driver which skills have changed, and which have gone."""
        paths_by_name: dict[str, list[Path]] = {}
        for path, found in self._found.items():
            paths_by_name.setdefault(found.loaded.name, []).append(path)
        for name, paths in paths_by_name.items():
            self._missing_since.pop(name, None)
            loaded = self._found[paths[0]].loaded
            if len(paths) > 1:
                message = f"{paths[1]} has the name {name} too. Rename one of them."
                loaded = Loaded(
                    name, None, [Diagnostic("error", "name", str(paths[0]), 1, message)]
                )
            if self._served.get(name) is not loaded:
                self._served[name] = loaded
                files = {} if loaded.definition else _read_document_and_manifests(paths[0])
                self._driver.update(name, paths[0], loaded, files, self._found[paths[0]].spec)
        for name in self._served.keys() - paths_by_name.keys():
            missing_since = self._missing_since.setdefault(name, time.monotonic())
            if time.monotonic() - missing_since > _GONE_SECONDS:
                del self._served[name], self._missing_since[name]
                self._driver.remove(name)
