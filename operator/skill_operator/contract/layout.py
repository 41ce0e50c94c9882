"""Tells which of a skill's files are documents, manifests and scripts, and which are allowed."""

import codecs
import re
from pathlib import PurePosixPath

from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import quote
from skill_operator.contract.limits import MAX_FILES, MAX_PATH, MAX_UNPACKED
from skill_operator.runner.languages import SCRIPT_SUFFIXES

ENTRYPOINTS = ("run.py", "main.py", "run.sh", "run.js")
"""The files that a typed skill runs if it names none, in order of preference."""
JSON_MANIFEST = "skill.json"
"""It counts only where there is no skill.md and no other manifest. Other tools use it too."""
WORKFLOWS = ("workflow.yaml", "workflow.yml")
"""The same holds for these, which come before skill.json."""
_NOT_FOR_RUNNING = {"assets", "templates", "references", "tests"}


class BundleError(ValueError):
    """Files that cannot be a skill's folder: too many, too large, or at unsafe paths."""


def is_document(path: str) -> bool:
    return path.lower() == "skill.md"


def is_manifest_name(path: str) -> bool:
    return bool(re.fullmatch(r"(?i)(manifest|([^/]+-)?skill)\.ya?ml", path))


def may_describe(path: str) -> bool:
    """Tells whether a file's name is that of skill.md or of a manifest in any format."""
    return is_document(path) or is_manifest_name(path) or path in (JSON_MANIFEST, *WORKFLOWS)


def is_manifest(path: str, data: bytes) -> bool:
    """Tells a manifest from a Kubernetes object, which may have the same name and is only data."""
    return is_manifest_name(path) and not re.search(rb"(?m)^(\xef\xbb\xbf)?apiVersion:", data)


def _is_program(path: str, data: bytes) -> bool:
    shebang = data.startswith((b"#!", codecs.BOM_UTF8 + b"#!"))
    return path.endswith(SCRIPT_SUFFIXES) or (shebang and not PurePosixPath(path).suffix)


def scripts(files: Files) -> list[str]:
    """Returns the programs that a call to a script skill may name. `_private.py` is not one."""
    return [path for path in code(files) if not any(part[0] == "_" for part in path.split("/"))]


def code(files: Files) -> list[str]:
    """Returns the scripts and their helper modules, without templates, tests and the like."""
    return sorted(
        path
        for path, data in files.items()
        if _is_program(path, data)
        and not any(part in _NOT_FOR_RUNNING or part[0] == "." for part in path.split("/"))
    )


def normalise(files: Files) -> dict[str, bytes]:
    """Sorts the files, and strips the BOM and CRLF from documents and programs, but not data."""
    clean = dict(sorted(files.items()))
    for path, data in clean.items():
        prose = path.lower().endswith(".md") or path == "requirements.txt"
        if (prose or is_manifest(path, data) or _is_program(path, data)) and b"\0" not in data:
            clean[path] = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return clean


def is_safe(path: str) -> bool:
    """Tells whether a path is relative, stays inside its folder, and can be a file's name."""
    parts = path.split("/")
    return (
        len(path) <= MAX_PATH
        and not re.search(r"[\x00-\x1f\\\ud800-\udfff]", path)
        and all(part not in ("", ".", "..") and len(part.encode()) <= 255 for part in parts)
    )


def check_size(count: int = 0, size: int = 0) -> None:
    """Raises BundleError if the number of files, or their size in bytes, is over its limit."""
    fix = "Remove what it does not need, or list that in .skillignore."
    if count > MAX_FILES:
        raise BundleError(f"The skill has more than {MAX_FILES} files. {fix}")
    if size > MAX_UNPACKED:
        raise BundleError(f"The skill's files hold more than {MAX_UNPACKED >> 20} MiB. {fix}")


def check(files: Files) -> None:
    """Raises BundleError unless the files can be written into one folder."""
    check_size(len(files), sum(map(len, files.values())))
    for path in files:
        if not is_safe(path):
            raise BundleError(
                f"The path {quote(path)} is unsafe. Use a relative path of at most {MAX_PATH} "
                "characters, with no '..', backslash or control character."
            )
        parent = path
        while parent := parent.rpartition("/")[0]:
            if parent in files:
                raise BundleError(f"{quote(parent)} is both a file and a folder. Rename one.")
