"""Holds each call to its disk limit, so that no call can have the pod evicted.

One thread measures the calls that have run for a while, and idle workers too. A short call ends
before it is first measured, so it pays only for being added to a set.
"""

import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CallError, CallErrorKind
from ..sandbox import process_tree
from ..sandbox.workspace import own_folders, remove
from .process import CallProcess

BLOCK = 4096  # the least that a file counts for, which also bounds the number of files
# The next check comes before a call could reach its limit at this many bytes a second.
FASTEST_WRITE = 8 << 30
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.01, 0.25
_READ_AND_ENTER = stat.S_IRUSR | stat.S_IXUSR
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(eq=False)
class _MeasuredCall:
    process: CallProcess
    workspace: Path
    next_check: float
    stopping: threading.Lock = field(default_factory=threading.Lock)


class DiskMonitor:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._calls: set[_MeasuredCall] = set()
        self._has_calls = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def watch(self, process: CallProcess, workspace: Path) -> None:
        """Measures the workspace until the process is closed."""
        call = _MeasuredCall(process, workspace, time.monotonic() + _interval(self._limit))
        self._calls.add(call)
        process.resources.callback(self._forget, call)
        if not self._has_calls.is_set():
            self._has_calls.set()

    def _forget(self, call: _MeasuredCall) -> None:
        with call.stopping:
            self._calls.discard(call)

    def _run(self) -> None:
        while self._has_calls.wait():
            soonest = min((call.next_check for call in self._calls.copy()), default=float("inf"))
            time.sleep(min(max(soonest - time.monotonic(), 0), _interval(self._limit)))
            for call in self._calls.copy():
                if call.next_check <= time.monotonic():
                    self._measure(call)
            self._has_calls.clear()
            if self._calls:
                self._has_calls.set()

    def _measure(self, call: _MeasuredCall) -> None:
        began, used = time.monotonic(), 0
        with suppress(OSError):  # such as a lack of descriptors, which must not end this thread
            for size in _sizes(call.workspace, process_tree.members(call.process.tree_id)):
                used += size
                if used > self._limit:
                    self._stop(call)
                    break
        # A workspace of many files is slow to measure, and must not take the runner's CPU.
        now = time.monotonic()
        call.next_check = now + max(_interval(self._limit - used), 3 * (now - began))

    def _stop(self, call: _MeasuredCall) -> None:
        message = f"The skill passed its disk limit of {self._limit / (1 << 20):g} MiB."
        with call.stopping:
            if call.process.kill(CallError(CallErrorKind.DISK_FULL, message)):
                remove(call.workspace)  # or an idle worker's files stay until its next call
            self._calls.discard(call)


def _interval(headroom: int) -> float:
    return min(max(headroom / FASTEST_WRITE, SHORTEST_INTERVAL), LONGEST_INTERVAL)


def _sizes(workspace: Path, pids: list[int]) -> Iterator[int]:
    """Yields the bytes that each file takes, counting hard links to one file once."""
    seen: set[int] = set()
    folders = own_folders(workspace)
    for files in (_deleted(folders, pids), *map(_tree, folders)):
        for file in files:
            yield BLOCK if file.st_ino in seen else max(file.st_blocks * 512, BLOCK)
            if file.st_nlink != 1:
                seen.add(file.st_ino)


def _deleted(folders: list[Path], pids: list[int]) -> Iterator[os.stat_result]:
    """Yields the workspace's files that are deleted but still open."""
    for link, file in process_tree.deleted_files(pids):
        with suppress(OSError):
            if any(map(link.readlink().is_relative_to, folders)):
                yield file


def _tree(root: Path) -> Iterator[os.stat_result]:
    """Yields all that is under `root`.

    It walks with one descriptor, since a tree may be deeper than a path can be long.
    """
    try:
        fd = _enter(str(root), None)
    except OSError:
        return
    try:
        trail: list[tuple[int, list[str]]] = []  # each level's inode, and its folders yet to see
        while True:
            folders: list[str] = []
            trail.append((os.fstat(fd).st_ino, folders))
            with os.scandir(fd) as entries:
                for entry in entries:
                    with suppress(OSError):
                        file = entry.stat(follow_symlinks=False)
                        yield file
                        if stat.S_ISDIR(file.st_mode):
                            folders.append(entry.name)
            while trail:
                inode, folders = trail[-1]
                if os.fstat(fd).st_ino != inode:
                    return  # the call has moved a folder meanwhile
                if folders:
                    with suppress(OSError):
                        fd = _replace(fd, _enter(folders.pop(), fd))
                        break
                else:
                    trail.pop()
                    if trail:
                        fd = _replace(fd, os.open("..", _FOLDER, dir_fd=fd))
            else:
                return
    except OSError:
        return
    finally:
        os.close(fd)


def _enter(name: str, parent: int | None) -> int:
    """Opens a folder, and first gives its owner access if the call has taken that away."""
    if not process_tree.LINUX:
        return os.open(name, _FOLDER, dir_fd=parent)
    fd = os.open(name, _FOLDER | os.O_PATH, dir_fd=parent)
    try:
        mode = os.fstat(fd).st_mode
        if mode & _READ_AND_ENTER != _READ_AND_ENTER:
            Path(f"/proc/self/fd/{fd}").chmod(mode | _READ_AND_ENTER)
        return os.open(".", _FOLDER, dir_fd=fd)
    finally:
        os.close(fd)


def _replace(old: int, new: int) -> int:
    os.close(old)
    return new
