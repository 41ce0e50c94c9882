"""Finds a skills repository, and the folders and files that its chart deploys."""

import contextlib
import stat
from dataclasses import replace
from pathlib import Path

from skill_operator.contract import layout
from skill_operator.loader.folder import SkillFolder, discover
from skill_operator.local.values.helmignore import read_helmignore
from skill_operator.runner.bundle.archive import BundleError
from skill_operator.runner.bundle.text_files import is_manifest_name

_MARK = b"skill-operator.dev/repository"


def repository_of(folder: Path) -> Path | None:
    """Returns the skills repository that a resolved folder is or lies in, if there is one."""
    return next((each for each in (folder, *folder.parents) if _has_chart(each)), None)


def _has_chart(folder: Path) -> bool:
    chart = folder / "Chart.yaml"
    try:
        # In a folder such as /tmp, any user could leave a chart and so change another's skills.
        is_shared = folder.stat().st_mode & stat.S_ISVTX
        return not is_shared and chart.is_file() and _MARK in chart.read_bytes()
    except OSError:
        return False


def real_path(skill: SkillFolder) -> Path:
    """Resolves the links above where the search began. Below there, a link is part of the key."""
    root = skill.root or skill.directory
    return root.resolve() / skill.path.relative_to(root)


def deployed_folders(repository: Path) -> list[str]:
    """Lists the skills by their paths. A skill inside another is only some of that one's files."""
    found = discover(repository, read_helmignore(repository).lists)
    paths = {skill.path for skill in found if skill.path.is_dir()} - {repository}
    outermost = (path for path in paths if paths.isdisjoint(path.parents))
    return sorted(path.relative_to(repository).as_posix() for path in outermost)


def as_deployed(skill: SkillFolder, *, strict: bool = True) -> SkillFolder:
    """Returns the same folder without the files that its repository's .helmignore lists.

    A pattern that would hide the whole skill does not count. If Helm refuses a pattern, reading
    the folder raises BundleError, or without `strict` only the other patterns apply.
    """
    repository = repository_of(real_path(skill).parent)
    if not repository:
        return skill
    prefix = _prefix(skill, repository)
    ignore = read_helmignore(repository).sparing(prefix + name for name in _documents(skill))

    def left_out(path: str, is_folder: bool) -> bool:
        if strict and ignore.faults:
            line, message = ignore.faults[0]
            raise BundleError(f"{repository / '.helmignore'}:{line}: {message}")
        return ignore.lists(prefix + path, is_folder)

    return replace(skill, left_out=left_out)


def is_hidden(skill: SkillFolder) -> bool:
    """Tells whether a repository's .helmignore keeps a whole skill from the chart."""
    repository = repository_of(real_path(skill).parent)
    if not repository:
        return False
    ignore, prefix = read_helmignore(repository), _prefix(skill, repository)
    return all(ignore.hides(prefix + name, False) for name in _documents(skill))


def without_hidden(root: Path, skills: list[SkillFolder]) -> list[SkillFolder]:
    """Drops the skills below `root` that .helmignore lists, unless it lists `root` itself."""
    if is_hidden(SkillFolder(root, root.name)):
        return skills
    return [skill for skill in skills if not is_hidden(skill)]


def _prefix(skill: SkillFolder, repository: Path) -> str:
    """Returns what turns the path of a skill's file into its path from the repository's top."""
    parts = real_path(skill).relative_to(repository).parts
    return "".join(f"{part}/" for part in (parts if skill.path.is_dir() else parts[:-1]))


def _documents(skill: SkillFolder) -> list[str]:
    """Names the files that make a folder a skill: its skill.md or, without one, its manifests."""
    if not skill.path.is_dir():
        return [skill.path.name]
    with contextlib.suppress(OSError):
        names = [path.name for path in skill.path.iterdir()]
        for describes in (layout.is_document, is_manifest_name, layout.may_describe):
            if found := list(filter(describes, names)):
                return found
    return ["skill.md"]
