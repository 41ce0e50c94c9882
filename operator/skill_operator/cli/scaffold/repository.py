"""Gives the files of a skills repository: a Helm chart for Argo CD to sync, and a CI job."""

import json
import os
from importlib import resources
from pathlib import Path

from skill_operator.contract.names import kubernetes_name

_FILES = ("Chart.yaml", "values.yaml", ".helmignore", "templates/skills.yaml")
_TEMPLATES = resources.files("skill_operator.cli.scaffold") / "templates"


def chart_files() -> dict[str, bytes]:
    return {path: (_TEMPLATES / "gitops" / path.lstrip(".")).read_bytes() for path in _FILES}


def ci_job(folder: Path) -> tuple[str, bytes]:
    """Returns a GitHub Actions workflow, and its path from the folder.

    GitHub reads workflows only at the top of a git repository, which may lie above the folder.
    """
    folder = folder.resolve()
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    skills = folder.relative_to(top).as_posix()
    name = "skills" if skills in (".", "skills") else f"skills-{kubernetes_name(skills)}"
    text = (_TEMPLATES / "github-workflow.yaml.tmpl").read_text("utf-8")
    text = text.replace("@NAME@", name).replace("@FOLDER@", json.dumps(skills, ensure_ascii=False))
    return os.path.relpath(top / f".github/workflows/{name}.yaml", folder), text.encode()
