"""A workspace's manifest, which lists its files, and the rules by which changes enter it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from pydantic_core import to_json

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.diagnostics import quote
from skill_operator.runner.workspace.protocol import path_problem
from skill_operator.storage.recent import RecentValues

ANY = "any"
"""As the `base` of a change, this replaces whatever is at the path."""
_KEPT_SAVES = 64
_parsed: "RecentValues[WorkspaceManifest]" = RecentValues()
"""Manifests by their text, since a call mostly reads the one that the call before it wrote."""


class StoredFile(NamedTuple):
    sha256: str
    size: int
    executable: bool = False
    object: str = ""
    """The name of its content in the store. Files with one hash share it.

    A name is never used twice, so content can be deleted while another writer stores it anew.
    """


class Change(NamedTuple):
    base: str | None
    """The hash that the writer saw at the path, or None if it saw no file."""
    file: StoredFile | None
    """What the path holds from now on, or None to delete it."""


@dataclass(frozen=True)
class WorkspaceManifest:
    expires: float
    entries: Mapping[str, StoredFile]
    """The files by path. A path that ends in a slash is an empty folder."""
    saves: tuple[str, ...] = ()
    """The ids of the latest saves, so that one whose answer was lost can be sent again."""

    @staticmethod
    def parse(data: bytes) -> "WorkspaceManifest":
        if manifest := _parsed.get(data):
            return manifest
        try:
            fields = json.loads(data)
            entries = {path: StoredFile(*entry) for path, entry in fields["entries"].items()}
            manifest = WorkspaceManifest(fields["expires"], entries, tuple(fields["saves"]))
        except (ValueError, KeyError, TypeError):
            message = "the store holds a damaged list of this workspace's files"
            raise Failure(ErrorKind.STORAGE_FAILED, message) from None
        _parsed.put(data, manifest, len(data))
        return manifest

    def dump(self) -> bytes:
        fields = {"expires": self.expires, "saves": self.saves, "entries": self.entries}
        data = to_json(fields)
        _parsed.put(data, self, len(data))
        return data

    @cached_property
    def size(self) -> int:
        return sum(map(attrgetter("size"), self.entries.values()))

    @cached_property
    def objects(self) -> dict[str, int]:
        """The size of each stored content, by its name."""
        return {file.object: file.size for file in self.entries.values() if file.object}

    @property
    def by_hash(self) -> dict[str, StoredFile]:
        return {file.sha256: file for file in self.entries.values()}

    def merged(
        self, changes: Mapping[str, Change], limits: WorkspaceLimits, save: str
    ) -> "WorkspaceManifest":
        """Returns the manifest with all the changes. Raises `conflict` or `workspace_full`.

        A change clashes if its path has changed since the writer saw it. That holds even if both
        wrote the same, since each may have added one to a counter. Folders never clash.
        """
        if save in self.saves:
            return self
        entries, clashes = dict(self.entries), []
        for path, (base, file) in changes.items():
            now = entries.pop(path, None)
            if base not in (ANY, now and now.sha256) and not path.endswith("/"):
                clashes.append(path)
            if file:
                entries[path] = file
        if clashes:
            more = f" and {len(clashes) - 1} more" if len(clashes) > 1 else ""
            raise _conflict(f"another call or request changed {quote(min(clashes))}{more} first")
        if entries.keys() - self.entries.keys():
            _check_folders(entries)
        merged = replace(self, entries=entries, saves=(*self.saves, save)[-_KEPT_SAVES:])
        # A workspace that is over a lowered limit can still be made smaller.
        if len(entries) > max(limits.max_files, len(self.entries)):
            raise workspace_full(f"a workspace holds at most {limits.max_files:,} files")
        if merged.size > max(limits.max_bytes, self.size):
            raise too_large(limits)
        return merged


def check_path(path: str) -> None:
    if problem := path_problem(path):
        hint = "Use a relative path inside the workspace, such as data/in.csv."
        raise Failure(ErrorKind.INVALID_INPUT, f"the path {quote(path)} {problem}", hint=hint)


def workspace_full(message: str) -> Failure:
    return Failure(ErrorKind.WORKSPACE_FULL, message)


def too_large(limits: WorkspaceLimits) -> Failure:
    return workspace_full(f"a workspace holds at most {limits.max_bytes / 2**20:g} MiB")


def file_changed() -> Failure:
    return Failure(ErrorKind.CONFLICT, "a file changed while it was read", hint="Read it again.")


def _conflict(message: str) -> Failure:
    hint = "Look at the workspace's files before you repeat this."
    return Failure(ErrorKind.CONFLICT, message, hint=hint)


def _check_folders(entries: Mapping[str, StoredFile]) -> None:
    for folder in {path.rpartition("/")[0] for path in entries}:
        while folder:
            if folder in entries:
                raise _conflict(f"{quote(folder)} would be both a file and a folder")
            folder = folder.rpartition("/")[0]
