"""Reads and adds files in the folder that a user shares, and reaches nothing else.

The paths come from a model or a skill. Each is opened a name at a time from the folder's own
descriptor, and no link is followed, so that a change on disk cannot lead outside either. Hidden
names are refused, since other programs keep secrets there and run what they find there.
"""

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.layout import is_safe

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_HINT = "list_shared_files shows what the user has shared."


def is_shareable(path: str) -> bool:
    return is_safe(path) and not any(name.startswith(".") for name in path.split("/"))


class SharedFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def entries(self, path: str, left_out: list[str] | None = None) -> dict[str, int | None]:
        """Returns the size of each file in a folder, and None for each folder, sorted by name.

        The paths of those that are not shared are added to `left_out`.
        """
        found: dict[str, int | None] = {}
        with self._folder(path) as folder, os.scandir(folder) as entries:
            for entry in entries:
                child = f"{path}/{entry.name}".removeprefix("/")
                if is_shareable(child) and entry.is_dir(follow_symlinks=False):
                    found[entry.name] = None
                elif is_shareable(child) and entry.is_file(follow_symlinks=False):
                    found[entry.name] = entry.stat(follow_symlinks=False).st_size
                elif left_out is not None:
                    left_out.append(child)
        return dict(sorted(found.items()))

    def files(self, path: str, left_out: list[str]) -> Iterator[tuple[str, int | None]]:
        """Yields the path and size of each file at or under a path. An empty folder's is None."""
        parent, name = _split(path) if path else ("", ".")
        with self._folder(parent, path) as folder:
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if not stat.S_ISDIR(status.st_mode):
                _require_file(status)
        if stat.S_ISREG(status.st_mode):
            yield path, status.st_size
            return
        entries = self.entries(path, left_out)
        if path and not entries:
            yield path, None
        for name, size in entries.items():
            child = f"{path}/{name}".removeprefix("/")
            yield from self.files(child, left_out) if size is None else [(child, size)]

    def open(self, path: str) -> BinaryIO:
        parent, name = _split(path)
        with self._folder(parent, path) as folder:
            # Opening a device may act on it, so the kind is checked before as well as after.
            _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False))
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with contextlib.ExitStack() as on_failure:
                file = on_failure.enter_context(
                    os.fdopen(os.open(name, flags, dir_fd=folder), "rb")
                )
                _require_file(os.fstat(file.fileno()))
                on_failure.pop_all()
        return file

    def is_folder(self, path: str) -> bool:
        with contextlib.suppress(Failure), self._folder(path):
            return True
        return False

    def new_folder(self, path: str) -> str:
        """Makes a folder at the path, or beside it if the name is taken, and returns its path."""
        parent, name = _split(path)
        with self._folder(parent, path, create=True) as folder:
            for free in _alternatives(name):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(free, dir_fd=folder)
                    break
        return f"{parent}/{free}".removeprefix("/")

    @contextlib.contextmanager
    def new_file(self, path: str) -> Iterator["NewFile"]:
        """Gives a file to write. It takes a name only once it is whole, and never a used one."""
        parent, name = _split(path)
        partial = f".skillctl-{os.urandom(8).hex()}.part"
        with self._folder(parent, path, create=True) as folder:
            descriptor = os.open(partial, _NEW_FILE, 0o666, dir_fd=folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    new = NewFile(file)
                    yield new
                for free in _alternatives(name):
                    # An empty file claims the name, since a rename would replace what is there.
                    with contextlib.suppress(FileExistsError):
                        os.close(os.open(free, _NEW_FILE, 0o666, dir_fd=folder))
                        break
                os.rename(partial, free, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                os.unlink(partial, dir_fd=folder)
                raise
        new.path = f"{parent}/{free}".removeprefix("/")

    @contextlib.contextmanager
    def _folder(self, path: str, subject: str = "", *, create: bool = False) -> Iterator[int]:
        """Opens a folder. An OSError in the block becomes a Failure that names the subject."""
        names = _checked(path).split("/") if path else []
        try:
            with contextlib.ExitStack() as opened:
                folder = os.open(self.path, _FOLDER)
                opened.callback(os.close, folder)
                for name in names:
                    if create:
                        with contextlib.suppress(FileExistsError):
                            os.mkdir(name, dir_fd=folder)
                    folder = os.open(name, _FOLDER, dir_fd=folder)
                    opened.callback(os.close, folder)
                yield folder
        except OSError as error:
            kind = ErrorKind.NOT_FOUND if error.errno == errno.ENOENT else ErrorKind.INVALID_INPUT
            reason = error.strerror
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                reason = "It leads through a link or a file"
            message = f"cannot use {subject or path!r} in the shared folder: {reason}"
            raise Failure(kind, message, hint=_HINT) from None


class NewFile:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.path = ""
        """Where it was saved, once it is whole."""


def _checked(path: str) -> str:
    if not is_shareable(path):
        message = (
            f"{path[:200]!r} is not shared: a path is relative to the shared folder, and no name "
            "in it starts with a dot"
        )
        hint = f"{_HINT} With `to`, a copy takes another name."
        raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
    return path


def _split(path: str) -> tuple[str, str]:
    parent, _, name = _checked(path).rpartition("/")
    return parent, name


def _require_file(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is a link or a special file")


def _alternatives(name: str) -> Iterator[str]:
    """Yields `out.zip`, `out (2).zip`, `out (3).zip` and so on."""
    yield name
    parts = PurePosixPath(name)
    for number in itertools.count(2):
        yield f"{parts.stem} ({number}){parts.suffix}"
