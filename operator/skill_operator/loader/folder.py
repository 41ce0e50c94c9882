"""Finds skills on disk and reads their files. No other module of the package touches the disk."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from skill_operator.contract import layout
from skill_operator.contract.definition import Files, Loaded
from skill_operator.contract.diagnostics import Diagnostic
from skill_operator.contract.layout import BundleError
from skill_operator.contract.names import kubernetes_name, split_title
from skill_operator.loader.ignore import Rules, read_start, rules_in, visible_entries
from skill_operator.loader.load import Review, load


@dataclass(frozen=True)
class SkillFolder:
    path: Path
    """The folder, or the .md file of a flat skill."""
    name: str
    """The name to use if the files give none."""
    root: Path | None = None
    """Where the search began. `.skillignore` files apply from there down."""

    @property
    def directory(self) -> Path:
        """The folder that the file of a diagnostic is relative to."""
        return self.path if self.path.is_dir() else self.path.parent

    def read(self) -> Files:
        try:
            if self.path.is_dir():
                return self._read(self.path, self._walk())
            return self._read(self.path.parent, iter(self._flat().items()))
        except OSError as error:
            raise BundleError(f"Cannot read {error.filename}: {error.strerror}.") from error

    def load(
        self, overrides: Mapping[str, Any] | None = None, review: Review | None = None
    ) -> Loaded:
        try:
            loaded = load(self.read(), self.name, overrides, review)
            flat = {} if self.path.is_dir() else self._flat()
        except (BundleError, OSError) as error:
            file = self.path.name if self.path.suffix == ".md" else "."
            return Loaded(self.name, None, [Diagnostic("error", "files", file, 1, str(error))])
        on_disk = [
            replace(found, file=flat[found.file].name) if found.file in flat else found
            for found in loaded.diagnostics
        ]
        return replace(loaded, diagnostics=on_disk)

    def _read(self, folder: Path, paths: Iterator[tuple[str, Path]]) -> Files:
        _inside(folder, (self.root or folder).resolve())
        boundary = folder.resolve()
        files: dict[str, bytes] = {}
        size = 0
        for count, (name, path) in enumerate(paths, 1):
            if path.is_symlink() and not self._is_shared_document(name, path):
                _inside(path, boundary)
            is_file = path.is_file()
            size += path.stat().st_size if is_file else 0
            layout.check_size(count, size)
            if is_file:
                files[name] = path.read_bytes()
        layout.check(files)
        return dict(sorted(files.items()))

    def _is_shared_document(self, name: str, link: Path) -> bool:
        """Repositories that serve several agents link skill.md to one shared definition.

        Only a file that describes itself as one, and that the search may see, is read this way.
        """
        folder, target = (self.root or self.path).resolve(), Path(os.path.realpath(link))
        if not (
            layout.is_document(name) and target.suffix == ".md" and target.is_relative_to(folder)
        ):
            return False
        rules: Rules = ()
        for part in target.relative_to(folder).parts:
            rules = rules_in(folder, rules)
            if part not in {entry.name for entry in visible_entries(folder, rules)}:
                return False
            folder /= part
        return _has_key(target, "description")

    def _walk(self) -> Iterator[tuple[str, Path]]:
        """Yields a folder before it enters it, so that the caller can refuse a link."""
        root = self.root or self.path
        rules: Rules = ()
        for parent in reversed(self.path.relative_to(root).parents):
            rules = rules_in(root / parent, rules)
        pending = [(self.path, rules, frozenset([self.path.resolve()]))]
        while pending:
            folder, rules, above = pending.pop()
            rules = rules_in(folder, rules)
            for entry in visible_entries(folder, rules):
                path = folder / entry.name
                yield path.relative_to(self.path).as_posix(), path
                if entry.is_dir() and (real := path.resolve()) not in above:
                    pending.append((path, rules, above | {real}))

    def _flat(self) -> dict[str, Path]:
        paths = {"skill.md": self.path}
        if script := _script_of(self.path.name, {path.name for path in self.path.parent.iterdir()}):
            named = _has_key(self.path, "entrypoint")
            paths[script if named else "run" + Path(script).suffix] = self.path.with_name(script)
        return paths


def discover(root: Path) -> list[SkillFolder]:
    """Every skill at or below root, in the order of their paths."""
    if root.is_file():
        if layout.is_document(root.name) or layout.is_manifest_name(root.name):
            return [_skill(root.parent, root.parent)]
        return [_skill(root, root.parent)] if root.suffix.lower() == ".md" else []
    boundary = Path(os.path.realpath(root))
    found: list[SkillFolder] = []
    seen: set[Path] = set()
    pending: deque[tuple[Path, Rules, bool]] = deque([(root, (), False)])
    while pending:
        folder, rules, in_skill = pending.popleft()
        if (real := Path(os.path.realpath(folder))) in seen:
            continue
        seen.add(real)
        try:
            rules = rules_in(folder, rules)
            entries = visible_entries(folder, rules)
            names = {entry.name for entry in entries if not entry.is_dir()}
            if _is_skill(folder, names, in_skill):
                in_skill = True
                if not _is_alias(folder, names, boundary):
                    found.append(_skill(folder, root))
        except (OSError, BundleError):
            # Listed, so that its fault is reported and it does not look deleted.
            found += [_skill(folder, root)] if folder.is_dir() and not in_skill else []
            continue
        if not real.is_relative_to(boundary):
            continue
        if not in_skill:
            found += [_skill(folder / name, root) for name in names if _is_flat(name, names)]
        for entry in entries:
            if entry.is_dir():
                # Links wait until last, so that a skill is found at its real path.
                add = pending.append if entry.is_symlink() else pending.appendleft
                add((folder / entry.name, rules, in_skill))
    return sorted(found, key=lambda skill: skill.path)


def _skill(path: Path, root: Path) -> SkillFolder:
    name = split_title(path.stem)[0] if path.is_file() else path.resolve().name
    return SkillFolder(path, kubernetes_name(name), root)


def _is_skill(folder: Path, names: set[str], in_skill: bool) -> bool:
    return any(map(layout.is_document, names)) or (
        not in_skill
        and any(
            not _has_key(folder / name, "apiVersion")
            and ("skill" in name.lower() or _has_key(folder / name, "inputs|outputs|entrypoint"))
            for name in filter(layout.is_manifest_name, names)
        )
    )


def _is_alias(folder: Path, names: set[str], boundary: Path) -> bool:
    """Whether its document is a link to that of another skill, which the search also finds."""
    targets = [Path(os.path.realpath(folder / name)) for name in filter(layout.is_document, names)]
    return any(
        layout.is_document(target.name)
        and target.is_relative_to(boundary)
        and not target.is_relative_to(folder.resolve())
        for target in targets
    )


def _is_flat(name: str, names: set[str]) -> bool:
    return name.endswith(".md") and _script_of(name, names) is not None


def _script_of(document: str, names: set[str]) -> str | None:
    stem = Path(document).stem
    stems = (re.sub(r"[-.]", "_", stem), stem, split_title(stem)[0].replace("-", "_"))
    candidates = (each + suffix for suffix in (".py", ".sh", ".js") for each in stems)
    return next((name for name in candidates if name in names), None)


def _has_key(path: Path, key: str) -> bool:
    return bool(re.search(rf"(?m)^({key}):", read_start(path)))


def _inside(path: Path, boundary: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(boundary):
        raise BundleError(f"The link {path} leaves the folder. Put a copy in its place.")
    if not path.exists():
        raise BundleError(f"{path} leads to no file. Remove it, or list it in .skillignore.")
