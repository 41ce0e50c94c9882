"""Opens the programs of a skill for checks that read them and run nothing."""

import ast
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from skill_operator.contract.definition import Files
from skill_operator.contract.limits import MAX_DOCUMENT, MAX_SCANNED
from skill_operator.runner.languages import language_name


@dataclass
class Program:
    path: str
    text: str
    callable: bool = True
    """Whether a call can start it, unlike a module that is only imported."""

    @cached_property
    def interpreter(self) -> str | None:
        """The name of the program's interpreter, from its suffix or its `#!` line."""
        first = self.text[:200].partition("\n")[0]
        words = first[2:].split() if first.startswith("#!") else []
        names = (PurePosixPath(word).name for word in words if not word.startswith("-"))
        name = next((name for name in names if name != "env"), "")
        if name.startswith("python") or name == "uv":
            return "python"
        return language_name(PurePosixPath(self.path).suffix) or name or None

    @cached_property
    def tree(self) -> ast.Module:
        """The syntax tree, which is empty unless the program is valid Python.

        Parsing is the slow step, so look at `text` first.
        """
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text if self.interpreter == "python" else "")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])


def open_programs(files: Files, paths: Iterable[str]) -> dict[str, Program]:
    """Opens the files in the order given, as far as the limits on their size allow."""
    programs: dict[str, Program] = {}
    room = MAX_SCANNED
    for path in paths:
        if path in files and path not in programs and len(files[path]) <= min(room, MAX_DOCUMENT):
            room -= len(files[path])
            programs[path] = Program(path, files[path].decode(errors="replace"))
    return programs
