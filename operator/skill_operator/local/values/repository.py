"""Finds a skills repository, and the folders that its chart deploys."""

import stat
from pathlib import Path

from skill_operator.loader.folder import discover
from skill_operator.loader.ignore import patterns_in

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


def deployed_folders(repository: Path) -> list[str]:
    """Lists the skills by their paths. A skill inside another is only some of that one's files."""
    paths = {skill.path for skill in discover(repository) if skill.path.is_dir()} - {repository}
    outermost = (path for path in paths if paths.isdisjoint(path.parents))
    folders = [path.relative_to(repository).as_posix() for path in outermost]
    ignored = patterns_in(repository / ".helmignore")
    return sorted(
        folder for folder in folders if not (ignored and ignored.match_file(f"{folder}/"))
    )
