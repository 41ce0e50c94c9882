"""Unpacks a revision's bundle, the archive of the skill's files."""

import io
import shutil
import tarfile
from pathlib import Path

from .errors import Problem


def unpack(bundle: bytes, folder: Path) -> None:
    """Writes the files into `folder`. Raises Problem for a link or a path that leads out of it."""
    with tarfile.open(fileobj=io.BytesIO(bundle), mode="r:gz") as archive:
        for member in archive:
            file = (folder / member.name).resolve()
            if member.isdir():
                continue
            if not member.isfile() or not file.is_relative_to(folder):
                raise Problem("This is not a regular file inside the skill.", member.name)
            file.parent.mkdir(parents=True, exist_ok=True)
            with archive.extractfile(member) as content, file.open("wb") as copy:  # type: ignore[union-attr]
                shutil.copyfileobj(content, copy)
            file.chmod(0o755)  # scripts call one another, and a ConfigMap keeps no modes
