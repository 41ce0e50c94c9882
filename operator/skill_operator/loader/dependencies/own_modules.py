"""Tells which imports a skill's own files provide."""

import posixpath
from collections import defaultdict
from pathlib import PurePosixPath

from skill_operator.contract.definition import Files
from skill_operator.loader.dependencies.python_imports import Import

_COMPILED = (".so", ".pyd", ".pyc")


class OwnModules:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._changes_path = any(
            b"sys.path" in data or b"PYTHONPATH" in data for data in files.values()
        )
        self._by_name: dict[str, list[str]] = defaultdict(list)
        """The files of each module, and the `__init__.py` of each package, by its last name."""
        self._folders: set[str] = set()
        """The names of the folders that hold a module at any depth."""
        for path in files:
            if path.endswith((".py", *_COMPILED)):
                *folders, name = path.split("/")
                self._folders.update(folders)
                is_package = name == "__init__.py" and folders
                self._by_name[folders[-1] if is_package else name.partition(".")[0]].append(path)

    def has(self, name: str) -> bool:
        """Tells whether a module or package of this name lies anywhere in the skill."""
        return name in self._by_name or name in self._folders

    def files_named(self, name: str) -> list[str]:
        return self._by_name.get(name, [])

    def shadows(self, found: Import, importer: str) -> bool:
        """Tells whether an import of a well-known name gets the skill's own module.

        This is stricter than `has`, since `providers/openai.py` usually imports the real one.
        """
        name = found.module.partition(".")[0]
        for path in self.files_named(name)[:20]:
            folder = posixpath.dirname(path.removesuffix("/__init__.py"))
            in_package = folder not in ("", "scripts") and f"{folder}/__init__.py" in self._files
            is_near = folder in ("", "scripts") or PurePosixPath(importer).is_relative_to(folder)
            if path != importer and not in_package and (is_near or self._changes_path):
                return True
        # A folder with no `__init__.py` provides only the modules that lie in it.
        return any(
            path.endswith(f"{name}/{inner}.py")
            for dotted in found.candidates
            for inner in dotted.split(".")[1:2]
            for path in self.files_named(inner)[:20]
        )


def names_in(found: Import) -> set[str]:
    """Returns each word of an import that may be the name of a module."""
    return {*found.module.split("."), *found.members}
