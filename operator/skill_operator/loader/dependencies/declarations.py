"""Finds the pyproject.toml and package.json files that belong to a skill's programs."""

from collections.abc import Iterable
from dataclasses import dataclass

from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.limits import MAX_DECLARATION, MAX_DECLARATIONS
from skill_operator.contract.text import TextError, decode


@dataclass(frozen=True)
class Declaration:
    path: str
    text: str

    def place_of(self, word: str) -> Place:
        """Returns the first line that holds a word, since the parsers give no lines."""
        return Place(self.path, self.text.count("\n", 0, max(self.text.find(word), 0)) + 1)


def find(files: Files, name: str, programs: Iterable[str], report: Report) -> list[Declaration]:
    """Returns the files of this name at the top, in scripts/ and above a program, highest first.

    Any other is data, such as a template for the user's own project.
    """
    folders = {"", "scripts/"}
    for path in programs:
        folders.update(path[: index + 1] for index, each in enumerate(path) if each == "/")
    paths = [folder + name for folder in folders if folder + name in files]
    declarations = []
    for index, path in enumerate(sorted(paths, key=lambda path: (path.count("/"), path))):
        try:
            if index >= MAX_DECLARATIONS:
                raise TextError(Place(path), f"Only the first {MAX_DECLARATIONS} are read.")
            if len(files[path]) > MAX_DECLARATION:
                raise TextError(Place(path), f"It is over {MAX_DECLARATION >> 10} KiB.")
            declarations.append(Declaration(path, decode(files[path], path)))
        except TextError as error:
            message = f"Nothing is installed from this file. {error.message}"
            report.warning(error.at, "requirement", message)
    return declarations
