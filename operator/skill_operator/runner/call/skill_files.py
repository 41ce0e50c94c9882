"""Copies those of a skill's files that a call names by a relative path into the call's folder.

Nothing else appears there, so that a script which walks the folder finds the caller's files alone.
The copies are taken away before the call's changes are read.
"""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..workspace.protocol import path_problem
from ..workspace.tree import Tree, parents
from .command_line import BashCommand

_SKILL_FOLDER = re.compile(r"^(?:\{baseDir\}|\$SKILL_DIR|\$\{SKILL_DIR\})/")
_QUOTED_PATH = re.compile(r"""["']([\w.-]+/[\w./-]+)["']""")
_PACKAGE_SCRIPT = re.compile(r"\bnpm (?:run|start|test)\b")
_COPY_TIME_NS = 10**18  # any write gives a copy a later time than this


def with_skill_folder(argument: str, skill: Path) -> str:
    """Spells out an argument such as `$SKILL_DIR/assets/a.txt`, for which a script has no shell."""
    path = _SKILL_FOLDER.sub("", argument)
    is_skills = path != argument and not path_problem(path) and os.path.lexists(skill / path)
    return str(skill / path) if is_skills else argument


def is_copy(file: os.stat_result) -> bool:
    """Says whether a file is such a copy, to which the call has not written."""
    return file.st_mtime_ns == _COPY_TIME_NS


class SkillFiles:
    def __init__(self, skill: Path, folder: Path) -> None:
        self._skill, self._tree = skill, Tree(folder)
        self._copies: list[str] = []
        self._folders: list[str] = []

    def show_to_script(self, arguments: list[str]) -> None:
        values = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in arguments)
        self._show(value for value in values if "/" in value)

    def show_to_command(self, command: BashCommand) -> None:
        names = {file.name for file in self._skill.iterdir()}
        entered = {path.split("/")[0] for path in _paths(command.entered)} & names
        if _PACKAGE_SCRIPT.search(command.text):
            entered |= {"package.json"} & names
        if any(not self._tree.stat(name) for name in entered):
            self._show(sorted(names))  # it works inside the skill, and may reach any part of it
        made = _paths(command.outputs)
        self._show(path for path in _paths(command.arguments) if path not in made)
        # In code, a bare word such as "data" is seldom a path, unless `sys.path` gets "scripts".
        self._show(word for word in command.quoted if "/" in word or word == "scripts")
        for program in command.programs:
            named = _paths(
                _QUOTED_PATH.findall((self._skill / program).read_text(errors="replace"))
            )
            self._show(path for path in named if os.path.isfile(self._skill / path))  # noqa: PTH113
        for path in (*made, *_paths(command.arguments)):
            if path.split("/")[0] in names:
                self._make_folders(path, unless=made)

    def take_away(self) -> list[str]:
        """Removes the copies, but for those that the call wrote to, which are now its own.

        Returns the folders in which the call's new files lay among the skill's.
        """
        for path in self._copies:
            found = self._tree.stat(path)
            if found and is_copy(found):
                self._tree.unlink(path)
        left = {path for path in reversed(self._folders) if not self._tree.remove_if_empty(path)}
        mixed = {path.split("/")[0] for path in self._copies if not self._tree.stat(path)} & left
        return sorted(folder for folder in mixed if self._tree.stat(folder))

    def _show(self, words: Iterable[str]) -> None:
        for path in _paths(words):
            pattern = re.sub(r"\$.*", "*", path)
            folder = re.split(r"/[^/]*[*?[]", pattern)[0]
            if os.path.lexists(self._skill / path):
                self._copy(path)
            elif folder != pattern and os.path.isdir(self._skill / folder):  # noqa: PTH112
                self._copy(folder)

    def _copy(self, path: str) -> None:
        """Copies a file or a folder. If the caller has that path, it stays the caller's alone."""
        source = self._skill / path
        if source.is_symlink() or (self._tree.stat(path) and path not in self._folders):
            return
        if source.is_dir():
            for file in source.iterdir():
                self._copy(f"{path}/{file.name}")
            return
        with suppress(NotADirectoryError):  # the caller has a file in the place of its folder
            self._make_folders(path)
            with (
                source.open("rb") as original,
                self._tree.create(path, _is_program(source)) as copy,
            ):
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.utime(copy.fileno(), ns=(_COPY_TIME_NS, _COPY_TIME_NS))
            self._copies.append(path)

    def _make_folders(self, path: str, unless: Iterable[str] = ()) -> None:
        """Makes those folders above a path that the skill has, so that a call can write there."""
        for folder in reversed(list(parents(path))):
            if folder in unless or not (self._skill / folder).is_dir():
                return
            if not self._tree.stat(folder):
                with suppress(NotADirectoryError):
                    self._tree.make_folder(folder)
                    self._folders.append(folder)


def _is_program(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


def _paths(words: Iterable[str]) -> list[str]:
    paths = dict.fromkeys(word.removeprefix("./").rstrip("/") for word in words)
    return [path for path in paths if not path_problem(path)]
