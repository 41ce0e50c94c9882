"""Reads and changes the files under one folder, and never follows a link.

A call may have left any link there, and the runner itself is not confined.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from .protocol import DEPTH

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root

    def scan(self) -> Iterator[tuple[str, os.stat_result]]:
        """Yields all that is not a folder, and each empty folder with a slash after its path.

        A deep folder comes too, so that the caller can stop before the stack or the descriptors
        run out.
        """
        self.root.chmod(stat.S_IRWXU)
        with _opened(str(self.root), None) as fd:
            yield from _scan(fd, "")

    def stat(self, path: str) -> os.stat_result | None:
        with suppress(OSError), self._parent(path) as (fd, name):
            return os.stat(name, dir_fd=fd, follow_symlinks=False)
        return None

    def open(self, path: str) -> BufferedReader:
        with self._parent(path) as (fd, name):
            return open(name, "rb", opener=partial(_open_at, fd, 0))

    def create(self, path: str, executable: bool = False) -> BinaryIO:
        """Opens a file for writing, and makes the folders above it."""
        with self._parent(path, make=True) as (fd, name):
            return open(name, "wb", opener=partial(_open_at, fd, mode_for(executable)))

    def make_folder(self, path: str) -> None:
        with self._parent(f"{path}/", make=True):
            pass

    def set_mode(self, path: str, executable: bool) -> None:
        with self._parent(path) as (fd, name):
            _chmod(fd, name, mode_for(executable))

    def move(self, path: str, to: "Tree", new_path: str) -> None:
        with self._parent(path) as (fd, name), to._parent(new_path, make=True) as (new_fd, new):
            os.rename(name, new, src_dir_fd=fd, dst_dir_fd=new_fd)

    def resolve_link(self, path: str) -> os.stat_result | None:
        """Makes a link to a regular file of this folder another name of that file.

        Returns the file's status, or None for all else. Where the link leads is only a proposal:
        that path is opened like any other.
        """
        with suppress(OSError, ValueError):
            (self.root / path).stat()  # the kernel refuses a long chain of links
            real = Path(os.path.realpath(self.root / path, strict=True))
            target = real.relative_to(os.path.realpath(self.root)).as_posix()
            found = self.stat(target)
            if target != path and found and stat.S_ISREG(found.st_mode):
                with self._parent(target) as (fd, name), self._parent(path) as (link_fd, link):
                    os.unlink(link, dir_fd=link_fd)
                    os.link(name, link, src_dir_fd=fd, dst_dir_fd=link_fd, follow_symlinks=False)
                return self.stat(path)
        return None

    def unlink(self, path: str) -> None:
        with self._parent(path) as (fd, name):
            os.unlink(name, dir_fd=fd)

    def remove_if_empty(self, path: str) -> bool:
        with suppress(OSError), self._parent(path) as (fd, name):
            os.rmdir(name, dir_fd=fd)
            return True
        return False

    @contextmanager
    def _parent(self, path: str, make: bool = False) -> Iterator[tuple[int, str]]:
        """Yields the open folder that holds a path, and the path's last name."""
        *folders, name = path.split("/")
        fd = os.open(self.root, _FOLDER)
        try:
            for folder in folders:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(folder, 0o755, dir_fd=fd)
                inner = os.open(folder, _FOLDER, dir_fd=fd)
                os.close(fd)
                fd = inner
            yield fd, name
        finally:
            os.close(fd)


def loss_warning(paths: Iterable[str]) -> str:
    """Names what is neither saved in a workspace nor held in a reply."""
    return f"Special files and links to anything but its files are lost: {listed(paths)}."


def listed(paths: Iterable[str]) -> str:
    first, *others = sorted(paths)
    return f"{first!r} and {len(others)} more" if others else repr(first)


def mode_for(executable: bool) -> int:
    return 0o755 if executable else 0o644


def parents(path: str) -> Iterator[str]:
    """Yields the folders above a path, the nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


@contextmanager
def _opened(name: str, parent: int | None) -> Iterator[int]:
    fd = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield fd
    finally:
        os.close(fd)


def _open_at(parent: int, mode: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=parent)


def _chmod(parent: int, name: str, mode: int) -> None:
    """Changes a mode through a descriptor, since not every C library can leave links alone."""
    if not hasattr(os, "O_PATH"):
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
        return
    fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if not stat.S_ISLNK(os.fstat(fd).st_mode):
            Path(f"/proc/self/fd/{fd}").chmod(mode)
    finally:
        os.close(fd)


def _scan(fd: int, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    is_empty = True
    with os.scandir(fd) as entries:
        for entry in entries:
            is_empty = False
            found = entry.stat(follow_symlinks=False)
            if not stat.S_ISDIR(found.st_mode) or prefix.count("/") >= DEPTH:
                yield prefix + entry.name, found
                continue
            if found.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                _chmod(fd, entry.name, 0o755)
            with _opened(entry.name, fd) as inner:
                yield from _scan(inner, f"{prefix}{entry.name}/")
    if is_empty and prefix:
        yield prefix, os.fstat(fd)
