"""Finds where the chart of a skills repository would deploy a skill differently from `serve`."""

import re
from functools import cache
from pathlib import Path

from skill_operator.contract.definition import Loaded
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.layout import is_document
from skill_operator.loader.folder import SkillFolder

_MARK = "skill-operator.dev/repository"
_HELMS_OWN = ("templates", "charts", "crds")
_CONFIG_MAP_BYTES = 2**20


@cache
def _root(folder: Path) -> Path | None:
    chart = folder / "Chart.yaml"
    if chart.is_file() and _MARK.encode() in chart.read_bytes():
        return folder
    return _root(folder.parent) if folder.parent != folder else None


def differences(skill: SkillFolder, loaded: Loaded) -> list[Diagnostic]:
    """Where the chart, which cannot read a skill, would not give what `serve` does."""
    path = skill.path.resolve()
    if not (root := _root(path.parent)) or not (definition := loaded.definition):
        return []
    size = sum(map(len, definition.files.values()))
    above = [folder for folder in path.parents if folder.is_relative_to(root)]
    if any(is_document(file.name) for folder in above[:-1] for file in folder.iterdir()):
        message = "It lies inside another skill, so the chart does not deploy it on its own."
        return [Diagnostic("warning", "repository", definition.contract.document, 1, message)]
    manifest = definition.files[definition.contract.document]
    found = is_document(definition.contract.document) or (
        len(above) <= 2 and re.search(rb"(?m)^(inputs|outputs):", manifest)
    )
    faults = {
        "The chart would not find this manifest. Put a SKILL.md beside it.": not found,
        "The chart finds only folders. Move this skill into one, as skill.md.": path.is_file(),
        f"On a cluster it is named {path.name}, like its folder, but here {loaded.name}. "
        "Rename the folder.": path.is_dir() and path.name != loaded.name,
        "Helm keeps this folder's name for itself. Rename it.": (
            path.relative_to(root).parts[0] in _HELMS_OWN
        ),
        "The chart ignores .skillignore, so those files would be published. List them in "
        ".helmignore instead.": any(
            (folder / ".skillignore").exists()
            for folder in (path, *path.parents)
            if folder.is_relative_to(root)
        ),
        f"Its {size // 2**10} KiB do not fit a ConfigMap, and the chart cannot compress them. "
        "Remove files, or use `skillctl render`.": size > _CONFIG_MAP_BYTES,
    }
    document = path.name if path.is_file() else definition.contract.document
    return [Diagnostic("error", "repository", document, 1, text) for text in faults if faults[text]]
