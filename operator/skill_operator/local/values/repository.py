"""Finds a skills repository, and the folders that its chart deploys."""

from pathlib import Path

from skill_operator.loader.folder import discover

_MARK = b"skill-operator.dev/repository"


def repository_of(folder: Path) -> Path | None:
    """Returns the skills repository that a resolved folder is or lies in, if there is one."""
    return next((each for each in (folder, *folder.parents) if _has_chart(each)), None)


def _has_chart(folder: Path) -> bool:
    chart = folder / "Chart.yaml"
    try:
        return chart.is_file() and _MARK in chart.read_bytes()
    except OSError:
        return False


def deployed_folders(repository: Path) -> list[str]:
    """Lists the skills by their paths. A skill inside another is only some of that one's files."""
    paths = {skill.path for skill in discover(repository) if skill.path.is_dir()} - {repository}
    outermost = (path for path in paths if paths.isdisjoint(path.parents))
    return sorted(path.relative_to(repository).as_posix() for path in outermost)
