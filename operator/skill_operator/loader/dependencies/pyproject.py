"""Reads the requirements in pyproject.toml, in the standard form and in Poetry's.

Skills that hold such a file loaded before it was read, so every fault in it is only a warning.
"""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.dependencies import requirements
from skill_operator.loader.dependencies.declarations import Declaration
from skill_operator.loader.dependencies.requirements import MAX_REQUIREMENTS, package_name


def read(declarations: list[Declaration], declared: list[str], report: Report) -> list[str]:
    """Returns the requirements for the packages that `declared` and nearer files do not name."""
    found: set[str] = set()
    for declaration in declarations:
        taken = set(map(package_name, [*declared, *found]))
        try:
            written = list(_written(tomllib.loads(declaration.text)))
        except (ValueError, RecursionError) as error:
            message = f"Nothing is installed from this file. It cannot be read: {error}."
            report.warning(Place(declaration.path), "requirement", message)
            continue
        if len(declared) + len(found) + len(written) > MAX_REQUIREMENTS:
            message = f"Nothing is installed from this file: there are over {MAX_REQUIREMENTS}"
            report.warning(Place(declaration.path), "requirement", f"{message} requirements.")
            continue
        for text in written:
            if not (requirement := requirements.normal_form(text)):
                message = f"It is not installed: {requirements.refusal(text)}"
                report.warning(declaration.place_of(text.partition(" ")[0]), "requirement", message)
            elif package_name(requirement) not in taken:
                found.add(requirement)
    return sorted(found)


def _written(document: dict[str, Any]) -> Iterator[str]:
    match document:
        case {"project": {"dependencies": list(listed)}}:
            sources = _table(document, "tool", "uv", "sources")
            elsewhere = {package_name(name): source for name, source in sources.items()}
            for each in map(str, listed):
                # The index may hold a stranger's package under the name of a local one.
                source = elsewhere.get(package_name(each))
                yield f"{each} @ {source}" if source else each
        case {"project": {"dependencies": other}}:
            raise ValueError(f"dependencies is {quote(other)}, and not a list")
        case _:
            for name, value in _table(document, "tool", "poetry", "dependencies").items():
                if name != "python" and not (isinstance(value, dict) and value.get("optional")):
                    yield _from_poetry(name, value)


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _from_poetry(name: str, value: Any) -> str:
    """Spells an entry as a standard requirement, or as one with a URL if it has no such form."""
    match {"version": value} if isinstance(value, str) else value:
        case {"version": str(version), **rest} if rest.keys() <= {"extras", "markers", "optional"}:
            listed = rest.get("extras")
            extras = f"[{','.join(map(str, listed))}]" if isinstance(listed, list) else ""
            ranges = ",".join(filter(None, map(_poetry_range, version.split(","))))
            markers = f"; {rest['markers']}" if "markers" in rest else ""
            return f"{name}{extras} {ranges}{markers}"
    return f"{name} @ {value}"


def _poetry_range(text: str) -> str:
    text = text.strip()
    if match := re.fullmatch(r"([~^]) *(\d{1,9}(?:\.\d{1,9})*)(.*)", text):
        parts = [int(part) for part in match[2].split(".")]
        if match[1] == "~":
            kept = min(1, len(parts) - 1)
        else:
            kept = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
        limit = ".".join(map(str, [*parts[:kept], parts[kept] + 1]))
        return f">={match[2]}{match[3]},<{limit}"
    if text == "*":
        return ""
    return f"=={text}" if text[:1].isdigit() else text
