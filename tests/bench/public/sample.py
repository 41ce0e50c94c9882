"""Chooses skills and their scripts by the files alone, so that every version gets the same ones."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

NODE = {".js", ".mjs", ".cjs", ".ts"}
SUFFIXES = {".py", ".sh", ".bash", ".rb", ".pl", ".ps1"} | NODE
NOT_SCRIPTS = {"assets", "templates", "references", "tests", "node_modules"}
RESTRICTED = {"docx", "pdf", "pptx", "xlsx"}
"""The licence of these skills forbids copies."""

_TEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py|.*\.(test|spec|d)\.\w+")
_IMPORT_LINE = re.compile(r"(?m)^.*\b(?:import|from|require)\b.*$")


@dataclass(frozen=True)
class PublicSkill:
    id: str
    """The checkout's name, then the path inside it."""
    folder: Path
    code: tuple[str, ...]
    """The paths of its scripts and modules."""

    def text(self, path):
        return (self.folder / path).read_text("utf-8-sig", "replace")

    def scripts(self):
        """The code, but for the modules that other code imports and that have no main part."""
        imported = {
            path: set(re.findall(r"[\w-]+", " ".join(_IMPORT_LINE.findall(self.text(path)))))
            for path in self.code
        }

        def is_module(path):
            text, file = self.text(path), Path(path)
            if file.suffix not in {".py", *NODE} or text.startswith("#!") or "__main__" in text:
                return False
            return any(file.stem in words for other, words in imported.items() if other != path)

        return [path for path in self.code if not is_module(path)] or list(self.code)


def _is_code(file, folder):
    parts = file.relative_to(folder).parts
    if NOT_SCRIPTS & set(parts[:-1]) or any(part[0] in "._" for part in parts):
        return False
    if not file.is_file() or _TEST.fullmatch(file.name):
        return False
    return file.suffix in SUFFIXES if file.suffix else file.read_bytes().startswith(b"#!")


def script_skills(checkouts):
    """Every folder with a SKILL.md and code. Of several with the same code, the first."""
    distinct = {}
    for checkout in sorted(checkouts, key=lambda path: path.name):
        for document in sorted(checkout.rglob("[Ss][Kk][Ii][Ll][Ll].md")):
            folder = document.parent
            if document.is_symlink() or folder.name in RESTRICTED:
                continue
            code = sorted(file for file in folder.rglob("*") if _is_code(file, folder))
            paths = tuple(file.relative_to(folder).as_posix() for file in code)
            id = (checkout.name / folder.relative_to(checkout)).as_posix()
            if code:
                content = tuple(file.read_bytes() for file in code)
                distinct.setdefault(content, PublicSkill(id, folder, paths))
    return list(distinct.values())


def draw(skills, seed, count):
    """Orders by a hash, so that adding or removing one skill changes at most one of the sample."""
    return sorted(skills, key=lambda s: hashlib.sha256(f"{seed}/{s.id}".encode()).digest())[:count]
