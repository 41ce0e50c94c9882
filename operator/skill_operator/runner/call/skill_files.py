"""Shows a skill's own files in a call's folder, at the relative paths that its SKILL.md uses.

As little as possible is shown, and as links where it can be, so that a script which walks the
folder finds only the caller's files. All of it is taken away before the call's changes are read.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..languages import BY_SUFFIX
from ..workspace.protocol import path_problem
from ..workspace.tree import Tree, parents

WORD = re.compile(r"[^\s'\"`;|&<>()=,:]+")
_SKILL_FOLDER = re.compile(r"^(?:\{baseDir\}|\$SKILL_DIR|\$\{SKILL_DIR\})/")
_NOT_FOR_CODE = ("assets/", "templates/", "references/")


def with_skill_folder(argument: str, skill: Path) -> str:
    """Spells out an argument such as `$SKILL_DIR/assets/a.txt`, for which a script has no shell."""
    path = _SKILL_FOLDER.sub("", argument)
    is_skills = path != argument and not path_problem(path) and os.path.lexists(skill / path)
    return str(skill / path) if is_skills else argument


class SkillFiles:
    def __init__(self, skill: Path, scripts: list[str], folder: Path, spare: Path) -> None:
        self._skill, self._scripts = skill, scripts
        self._tree, self._spare = Tree(folder), Tree(spare)
        self._links: list[str] = []
        self._copies: list[str] = []
        self._folders: list[str] = []
        self.hidden: list[str] = []  # the caller's files that have the path of the skill's code

    def show_arguments(self, arguments: list[str]) -> None:
        """Copies what an argument such as `assets/a.txt` names, unless the caller has that path."""
        values = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in arguments)
        for path in _paths(value for value in values if "/" in value):
            if os.path.lexists(self._skill / path) and not self._tree.stat(path):
                self._copy(path)

    def show_to_command(self, command: str) -> None:
        """Shows the skill's files if the command names any of them by a relative path."""
        top = {file.name: file for file in self._skill.iterdir() if not file.is_symlink()}
        named = [path for path in _paths(WORD.findall(command)) if path.split("/")[0] in top]
        for path in named:
            if not os.path.lexists(self._skill / path):
                self._make_folders(path)  # so that the command can write there
            elif not self._is_code(path):
                self._copy(path)
        for name, file in top.items() if named else ():
            is_prose = file.is_file() and re.search(r"(?i)\.md$|^licen[cs]e", name)
            if not is_prose:
                self._link(name)

    def take_away(self) -> None:
        """Removes all that was shown. A copy that the call has changed stays, as its own file."""
        for path in self._links:
            if (found := self._tree.stat(path)) and stat.S_ISLNK(found.st_mode):
                self._tree.unlink(path)
        for path in self._copies:
            original = (self._skill / path).read_bytes()
            with suppress(OSError), self._tree.open(path) as copy:
                if copy.read(len(original) + 1) == original:
                    self._tree.unlink(path)
        for path in reversed(self._folders):
            self._tree.remove_if_empty(path)
        for number, path in enumerate(self.hidden):
            if not self._tree.stat(path):
                with suppress(OSError):  # the call has put a file in the place of its folder
                    self._spare.move(str(number), self._tree, path)

    def _is_code(self, path: str) -> bool:
        if path.startswith(_NOT_FOR_CODE) or not (self._skill / path).is_file():
            return False
        return path in self._scripts or Path(path).suffix in BY_SUFFIX

    def _make_folders(self, path: str) -> bool:
        """Makes those folders above a path that the skill has. False if a file is in the way."""
        for folder in reversed(list(parents(path))):
            found = self._tree.stat(folder)
            if found and not stat.S_ISDIR(found.st_mode):
                return False
            if not found and (self._skill / folder).is_dir():
                self._tree.make_folder(folder)
                self._folders.append(folder)
        return True

    def _copy(self, path: str) -> None:
        """Copies a file or a folder, so that the call can change it or copy it in turn."""
        source = self._skill / path
        if source.is_symlink():
            return
        if source.is_dir():
            for name in self._names_in(path):
                self._copy(name)
        elif self._make_folders(path) and not self._tree.stat(path):
            if self._is_code(path):
                self._link(path)
                return
            with source.open("rb") as original, self._tree.create(path) as copy:
                shutil.copyfileobj(original, copy)
            self._copies.append(path)

    def _link(self, path: str) -> None:
        """Links a file or a folder or, if the caller has that folder too, what is in it."""
        found = self._tree.stat(path)
        if found and stat.S_ISDIR(found.st_mode) and (self._skill / path).is_dir():
            for name in self._names_in(path):
                self._link(name)
            return
        if found and stat.S_ISREG(found.st_mode) and self._is_code(path):
            self._tree.move(path, self._spare, str(len(self.hidden)))
            self.hidden.append(path)
        elif found:
            return
        self._tree.link(path, self._skill / path)
        self._links.append(path)

    def _names_in(self, folder: str) -> list[str]:
        return [f"{folder}/{file.name}" for file in (self._skill / folder).iterdir()]


def _paths(words: Iterable[str]) -> list[str]:
    paths = dict.fromkeys(word.removeprefix("./").rstrip("/") for word in words)
    return [path for path in paths if not path_problem(path)]
