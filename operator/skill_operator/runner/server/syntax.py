"""Says whether a script parses, as this revision has it or as an earlier one had it."""

import binascii
import json
import shutil
from pathlib import Path, PurePosixPath

from ..errors import Problem
from ..revision import PreparedRevision


def parse(revision: PreparedRevision, body: bytes) -> dict[str, object]:
    """Answers `POST /parse`.

    The body names a `file` of the skill. If it has `base64`, that content is parsed in its place.
    """
    request = json.loads(body)
    name, folder = request["file"], revision.skill
    with revision.workspaces.fresh() as workspace:
        try:
            if not (folder / name).resolve().is_relative_to(folder) or name.startswith("/"):
                raise FileNotFoundError(name)
            if "base64" in request:
                _write(folder, workspace, name, binascii.a2b_base64(request["base64"]))
                folder = workspace
            problem = revision.context.check_syntax(folder, name, workspace)
        except (Problem, FileNotFoundError):  # without an interpreter, nothing is known
            problem = None
    if not problem:
        return {"problems": []}
    message = problem.message.replace(f"{folder}/", "")
    return {"problems": [{"file": name, "line": problem.line, "message": message}]}


def _write(skill: Path, workspace: Path, name: str, content: bytes) -> None:
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    (workspace / name).write_bytes(content)
    # The nearest package.json tells Node which kind of module a file is.
    for parent in PurePosixPath(name).parents:
        manifest = skill / parent / "package.json"
        if manifest.is_file():
            shutil.copyfile(manifest, workspace / parent / "package.json")
