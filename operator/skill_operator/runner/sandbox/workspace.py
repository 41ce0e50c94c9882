"""Creates the folder that each call owns, and removes it whatever the call has left there."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..log import log

_HOME = ".home"


class CallFolders:
    def __init__(self, root: Path) -> None:
        self.root = root

    def create(self) -> Path:
        # Landlock hides this folder's listing but not a `stat`, so names must be unguessable.
        workspace = self.root / os.urandom(10).hex()
        workspace.mkdir(0o700)
        return workspace

    @contextmanager
    def fresh(self) -> Iterator[Path]:
        workspace = self.create()
        try:
            yield workspace
        finally:
            remove(workspace)

    @contextmanager
    def home(self, workspace: Path) -> Iterator[Path]:
        home = home_of(workspace)
        home.mkdir(0o700)
        try:
            yield home
        finally:
            remove(home)

    def clear(self) -> None:
        remove(self.root)


def home_of(workspace: Path) -> Path:
    """Returns the place of HOME and TMPDIR for a call whose workspace holds its caller's files."""
    return workspace.with_name(workspace.name + _HOME)


def own_folders(workspace: Path) -> list[Path]:
    has_home = os.access(f"{workspace}{_HOME}", os.F_OK)
    return [workspace, home_of(workspace)] if has_home else [workspace]


def walk(root: Path) -> Iterator[os.DirEntry[str]]:
    """Yields all under `root` but the folders that hold something.

    It unlocks folders, and follows no link.
    """
    pending = _entries(root)
    while pending:
        entry = pending.pop()
        if entry.is_dir(follow_symlinks=False) and (inner := _entries(Path(entry.path))):
            pending += inner
        else:
            yield entry


def remove(root: Path) -> None:
    with suppress(OSError):
        root.rmdir()
        return
    for pause in (0, 0.01, 0.1, 0.5):  # a process that was killed may finish one more write
        with suppress(OSError):
            if pause:
                time.sleep(pause)
            _remove(root)
        if not os.path.lexists(root):
            return
    log("workspace_not_removed")


def _remove(root: Path) -> None:
    # Subfolders move up before they are emptied, so no depth can overflow a path or the stack.
    folders = [root]
    while folders:
        folder = folders.pop()
        for entry in _entries(folder):
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                path.chmod(stat.S_IRWXU)
                folders.append(path.rename(root / os.urandom(10).hex()))
            else:
                path.unlink(missing_ok=True)
        if folder != root:
            folder.rmdir()
    root.rmdir()


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    folder.chmod(stat.S_IRWXU)
    return list(os.scandir(folder))
