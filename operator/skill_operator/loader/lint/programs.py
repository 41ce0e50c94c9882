"""Opens the programs of a skill for checks that read them and run nothing."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from skill_operator.contract import layout
from skill_operator.contract.limits import MAX_DOCUMENT
from skill_operator.loader.load import Draft
from skill_operator.runner.languages import language_name


@dataclass
class Program:
    path: str
    text: str
    callable: bool
    """Whether a call can start it, unlike a module that is only imported."""

    @cached_property
    def interpreter(self) -> str | None:
        """The name of the program's interpreter, from its suffix or its `#!` line."""
        first = self.text.partition("\n")[0]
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


def programs_of(draft: Draft) -> Iterator[Program]:
    """Yields the entrypoint and the scripts, but for those that are too large to check."""
    started = {draft.entrypoint, *draft.contract.scripts}
    for path in sorted(draft.files.keys() & {*started, *layout.scripts(draft.files)}):
        if len(data := draft.files[path]) <= MAX_DOCUMENT:
            yield Program(path, data.decode(errors="replace"), path in started)
