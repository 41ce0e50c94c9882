"""Reads the npm packages in package.json.

Skills that hold such a file loaded before it was read, so every fault in it is only a warning.
"""

import json
import re
from collections.abc import Iterator

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.dependencies.declarations import Declaration
from skill_operator.loader.dependencies.requirements import MAX_REQUIREMENTS

_NAME = re.compile(r"(@[A-Za-z0-9][-.\w]{0,100}/)?[A-Za-z0-9][-.\w]{0,100}", re.A)
_RANGE = re.compile(r"(?![-.])[-+.\w ^~<>=|*]{0,200}", re.A)
_ARCHIVES = (".tgz", ".tar", ".tar.gz")
"""npm takes a name or a range with such an ending for a file."""
_IF_IMPORTED = ("optionalDependencies", "peerDependencies", "devDependencies")


def read(declarations: list[Declaration], imported: set[str], report: Report) -> dict[str, str]:
    """Returns each package's range. Of the other lists, only the packages in `imported` count."""
    found: dict[str, str] = {}
    for declaration in declarations:
        try:
            written = dict(_written(json.loads(declaration.text), imported))
            if len(found.keys() | written.keys()) > MAX_REQUIREMENTS:
                raise ValueError(f"there are over {MAX_REQUIREMENTS} packages")
        except (ValueError, RecursionError) as error:
            at = Place(declaration.path, getattr(error, "lineno", 1))
            message = f"Nothing is installed from this file. It cannot be read: {error}."
            report.warning(at, "requirement", message)
            continue
        for name, value in written.items():
            if not isinstance(value, str) or not _is_from_registry(name, value):
                message = (
                    f"{quote(name)} is not installed: {quote(value)} must be a version range of a "
                    "registry's package, such as '^1.2.0'. URLs, paths and aliases are refused."
                )
            elif found.setdefault(name, value.strip() or "*") != (value.strip() or "*"):
                message = (
                    f"A skill gets one version of {quote(name)}, and another package.json asks for "
                    f"{quote(found[name])}. Write the same range in both."
                )
            else:
                continue
            report.warning(declaration.place_of(f'"{name}"'), "requirement", message)
    return dict(sorted(found.items()))


def lists(declaration: Declaration, name: str) -> bool:
    """Tells whether a package is a key anywhere in the file, even if that is not valid JSON."""
    return bool(re.search(rf'"{re.escape(name)}"\s*+:', declaration.text))


def _written(document: object, imported: set[str]) -> Iterator[tuple[str, object]]:
    """Yields each package with its value. The last value for a name is the one that counts."""
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    for key in reversed(("dependencies", *_IF_IMPORTED)):
        listed = document.get(key) or {}
        if not isinstance(listed, dict):
            raise ValueError(f"{key} is not an object of names and version ranges")
        for name, value in listed.items():
            if key == "dependencies" or name in imported:
                yield name, value


def _is_from_registry(name: str, value: str) -> bool:
    is_archive = name.lower().endswith(_ARCHIVES) or value.strip().lower().endswith(_ARCHIVES)
    return bool(_NAME.fullmatch(name) and _RANGE.fullmatch(value.strip())) and not is_archive
