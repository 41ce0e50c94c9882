"""Gives each call a `/dev/shm` of its own, with no mount and no privilege.

Landlock keeps calls out of the real one. Seccomp passes the runner the system calls that may name
a file there, and the runner answers from anonymous files that last no longer than the call.
"""

import errno
import os
import threading
from pathlib import Path

from . import process_tree
from .kernel import failure, syscall
from .notification import AT_FDCWD, Notification

FOLDER = Path("/dev/shm")
FILE_LIMIT = 1024  # each name costs the runner a descriptor
# A filter cannot read a path. These are the system calls of `shm_open` and `sem_open`, whose flags
# set their `open` apart from most others, so that ordinary files do not wait for the runner.
FROM_LIBC = {"open": "open", "link": "link", "unlink": "unlink"}
FROM_LIBC |= {f"{name}at": name for name in FROM_LIBC}
# These, and every `open`, are needed only by a skill that spells out a path in the folder.
BY_PATH = {
    **dict.fromkeys(("stat", "lstat", "newfstatat"), "stat"),
    **dict.fromkeys(("access", "faccessat", "faccessat2"), "access"),
    **dict.fromkeys(("rename", "renameat", "renameat2"), "rename"),
    "statx": "statx",
}
SYSCALLS = FROM_LIBC | BY_PATH
TAKES_FOLDER = {name for name in SYSCALLS if name.endswith(("at", "at2", "statx"))}
TAKES_FOLDER -= {"stat", "lstat"}

_CLOSE_ON_EXEC, _NO_REPLACE = 1, 1
_STAT_SIZE = 144 if os.uname().machine == "x86_64" else 128
_STATX_SIZE = 256


class SharedMemory:
    """The files of one call, by name. `granted` lists what it may use of the real folder."""

    def __init__(self, tree_id: int, granted: list[Path]) -> None:
        self._label, self._granted = f"shm-{tree_id:x}", granted
        self._files: dict[str, int] = {}
        self._device: int | None = None  # known once the call has made a file
        self._closed = False
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._files:
                os.close(self._files.popitem()[1])

    def sizes(self, pids: list[int]) -> dict[int, int]:
        """Returns the bytes in each file, by inode. A deleted file counts while it is open."""
        if self._device is None:
            return {}
        with self._lock:
            files = [os.fstat(fd) for fd in self._files.values()]
        files += [
            file for _, file in process_tree.deleted_files(pids) if file.st_dev == self._device
        ]
        return {file.st_ino: file.st_blocks * 512 for file in files}

    def owns(self, target: Path) -> bool:
        """Says whether a descriptor that leads to `target` is one of these files."""
        return str(target) == f"/memfd:{self._label} (deleted)"

    def name_in(self, path: str) -> str | None:
        """Returns the file's name if the path is directly in the folder, and is not granted."""
        if "shm" not in path:  # most paths end here, which spares parsing them
            return None
        file = Path(path)
        if file.parent != FOLDER or file.name == "..":
            return None
        is_granted = any(
            file.is_relative_to(top) or top.is_relative_to(file) for top in self._granted
        )
        return None if is_granted else file.name

    def open(self, name: str, flags: int, mode: int = 0) -> int:
        """Opens the file anew, so that it has its own offset, flags and locks."""
        with self._lock:
            is_new = name not in self._files and bool(flags & os.O_CREAT)
            if is_new:
                self._check_room()
                self._files[name] = syscall("memfd_create", self._label.encode(), _CLOSE_ON_EXEC)
                self._device = os.fstat(self._files[name]).st_dev
            elif flags & os.O_CREAT and flags & os.O_EXCL:
                raise failure(errno.EEXIST)
            flags &= ~(os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW)
            fd = os.open(self._path(name), flags | os.O_NONBLOCK)  # or a lease could make it wait
            if is_new:
                os.fchmod(fd, mode & 0o644)
            return fd

    def answer(self, request: Notification) -> int | None:
        """Carries out a request for one of these files, or returns None for a file elsewhere.

        Landlock then judges the request, so it does no harm if the path has changed by then.
        """
        path_index = 1 if request.name in TAKES_FOLDER else 0
        try:
            name = self.name_in(request.text(path_index))
        except OSError:
            return None
        if not name:
            return None
        with self._lock:
            return self._perform(request, SYSCALLS[request.name], name, path_index + 1)

    def _perform(self, request: Notification, operation: str, name: str, first: int) -> int:
        """Carries out a request. `first` is the index of the first argument after the path."""
        if operation == "open":
            flags = request.integer(first)
            fd = self.open(name, flags, request.args[first + 1])
            try:
                return request.add_descriptor(fd, flags)
            finally:
                os.close(fd)
        path = self._path(name)
        if operation == "unlink":
            os.close(self._files.pop(name))
        elif operation == "access":
            syscall("faccessat", AT_FDCWD, path, request.args[first])
        elif operation == "stat":
            found = bytearray(_STAT_SIZE)
            syscall("newfstatat", AT_FDCWD, path, found, 0)
            request.write(first, bytes(found))
        elif operation == "statx":
            found = bytearray(_STATX_SIZE)
            syscall("statx", AT_FDCWD, path, 0, request.args[first + 1], found)
            request.write(first + 2, bytes(found))
        else:
            # The arguments are (old, new), or (folder, old, folder, new).
            new_path = request.text(3 if request.name in TAKES_FOLDER else 1)
            self._link_or_rename(request, name, new_path, moves=operation == "rename")
        return 0

    def _link_or_rename(self, request: Notification, name: str, path: str, moves: bool) -> None:
        flags = request.integer(4) if request.name == "renameat2" else 0
        other = self.name_in(path)
        if not other:
            raise failure(errno.EXDEV)
        if flags & ~_NO_REPLACE:
            raise failure(errno.EINVAL)
        if other in self._files and (flags or not moves):
            raise failure(errno.EEXIST)
        if not moves:
            self._check_room()
        fd = self._files.pop(name) if moves else os.dup(self._files[name])
        if other in self._files:
            os.close(self._files[other])
        self._files[other] = fd

    def _path(self, name: str) -> bytes:
        if name not in self._files:
            raise failure(errno.ENOENT)
        return b"/proc/self/fd/%d" % self._files[name]

    def _check_room(self) -> None:
        if self._closed or len(self._files) >= FILE_LIMIT:
            raise failure(errno.ENOSPC)
