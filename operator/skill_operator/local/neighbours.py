"""Finds the skills that a skill on disk uses, for the commands that have no server to ask.

They are those of its skills repository or, outside one, those in the folders beside it.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract import layout
from skill_operator.contract.definition import Definition, Loaded
from skill_operator.contract.settings import Live
from skill_operator.graph.graph import GraphNode, SkillGraph
from skill_operator.loader.folder import SkillFolder, discover
from skill_operator.local.values.repository import repository_of


def folders_beside(skill: SkillFolder) -> list[SkillFolder]:
    parent = skill.path.resolve().parent
    if repository := repository_of(parent):
        return discover(repository)
    found: list[SkillFolder] = []
    with contextlib.suppress(OSError):
        is_shared = parent.stat().st_mode & stat.S_ISVTX  # In /tmp, anyone could add a skill.
        for folder in sorted(filter(Path.is_dir, parent.iterdir())):
            with contextlib.suppress(OSError):
                is_trusted = not is_shared or folder.stat().st_uid == os.getuid()
                if is_trusted and any(layout.may_describe(file.name) for file in folder.iterdir()):
                    found += discover(folder)[:1]
    return found


def revision_of(folder: SkillFolder, definition: Definition) -> Revision:
    """Describes a skill on disk. The folder above it stands for its namespace."""
    namespace, name = folder.path.resolve().parent.name, definition.contract.name
    uid = str(folder.path.resolve())
    return Revision(namespace, name, name, uid, definition.contract, definition.settings, "")


class FolderGraph(SkillGraph):
    """A graph of skills on disk. It loads a folder only when a name may lead there."""

    def __init__(
        self, folders: Iterable[SkillFolder], load: Callable[[SkillFolder], Loaded]
    ) -> None:
        super().__init__(self._node, has_scopes=False)
        self._load = load
        self._unread = {folder.path.resolve(): folder for folder in folders}
        self._by_name: dict[str, list[GraphNode]] = {}
        self.folders: dict[ObjectKey, SkillFolder] = {}
        """The folder of each skill that has been found."""

    def _node(self, key: ObjectKey) -> GraphNode | None:
        self._read(lambda folder: folder.name == key.name)
        if key.name not in self._by_name:
            self._read(lambda _: True)
        nodes = self._by_name.get(key.name, [])
        return min(nodes, key=lambda node: node.key != key, default=None)

    def _read(self, wanted: Callable[[SkillFolder], bool]) -> None:
        for path, folder in [entry for entry in self._unread.items() if wanted(entry[1])]:
            del self._unread[path]
            loaded = self._load(folder)
            node = GraphNode(ObjectKey(path.parent.name, loaded.name), Live(), [])
            if loaded.definition:
                node = replace(node, serving=[revision_of(folder, loaded.definition)])
            self._by_name.setdefault(loaded.name, []).append(node)
            self.folders.setdefault(node.key, folder)
