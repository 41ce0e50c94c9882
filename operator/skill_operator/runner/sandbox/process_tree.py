"""Finds, measures and kills all the processes of one call, with no cgroup and no privilege.

Each call has a random tree id, which is stored as its RLIMIT_RSS. Linux ignores that limit, every
descendant inherits it through `setsid`, double forks and `exec`, and seccomp keeps it from being
changed.
"""

import os
import re
import resource
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

LINUX = sys.platform == "linux"
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.M)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.M)
_PRIVATE = re.compile(rb"^(?:Pss_Anon|SwapPss):\s+(\d+)", re.M)
# The inode and the proportional size of each mapping of shared memory.
_SHARED = re.compile(rb" (\d+) +/(?:dev/zero|memfd:).*\n(?:.*\n)*?Pss: +(\d+)")
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.M)
_NUMBER_FIELD = re.compile(rb"^(\w+):\s+(\d+)", re.M)
_LOWEST_TREE_ID = 1 << 61


def new_tree_id(forks_calls: bool) -> int:
    # Without privilege a limit can only be lowered, so a fork's id is below its parent's.
    base = 1 << 62 if forks_calls else _LOWEST_TREE_ID
    return base | int.from_bytes(os.urandom(7))


def set_tree_id(pid: int, tree_id: int) -> None:
    if LINUX:
        resource.prlimit(pid, resource.RLIMIT_RSS, (tree_id, tree_id))


def tree_id_of(pid: int) -> int | None:
    """Returns the process's tree id: 0 for another user's process, and None if it is gone."""
    try:
        return resource.prlimit(pid, resource.RLIMIT_RSS)[1]
    except PermissionError:
        return 0
    except ProcessLookupError:
        return None


class PidSnapshot(NamedTuple):
    """The newest process id at a time when the process `pid` had run none of its own code.

    All its descendants have later ids, so `kill` need not list /proc after a short call.
    """

    pid: int
    newest: int
    time: float


@cache
def _load_average() -> int:
    return os.open("/proc/loadavg", os.O_RDONLY)


def _newest_pid() -> int:
    return int(os.pread(_load_average(), 128, 0).split()[-1])


def snapshot_pids(pid: int) -> PidSnapshot | None:
    """Takes a snapshot, unless /proc/loadavg shows another namespace's ids, as under lxcfs."""
    return PidSnapshot(pid, _newest_pid(), time.monotonic()) if LINUX and _counts_pids() else None


@cache
def _counts_pids() -> bool:
    """Says whether /proc/loadavg shows this namespace's newest id, by starting a thread."""
    ids: list[int] = []
    before = _newest_pid()
    thread = threading.Thread(target=lambda: ids.extend((threading.get_native_id(), _newest_pid())))
    thread.start()
    thread.join()
    return before < ids[0] <= ids[1]


def members(tree_id: int) -> list[int]:
    return [pid for pid in _pids(None) if tree_id_of(pid) == tree_id]


def members_of_any_tree() -> list[int]:
    """Lists the processes that have a tree id, those of other runners included."""
    return [pid for pid in _pids(None) if (tree_id_of(pid) or 0) >= _LOWEST_TREE_ID]


def _pids(snapshot: PidSnapshot | None) -> list[int]:
    """Lists the ids that may belong to a call: the few since the snapshot, or else all."""
    # Listing /proc is a fifth of a short call. Within 50 ms the ids cannot have wrapped around.
    if snapshot and time.monotonic() - snapshot.time < 0.05:
        newest = _newest_pid()
        if 0 <= newest - snapshot.newest < 64:
            return [snapshot.pid, *range(snapshot.newest + 1, newest + 1)]
    names = os.listdir("/proc") if LINUX else []  # noqa: PTH208 (runs for every call)
    return [int(name) for name in names if name.isdigit()]


def kill(leader: int, tree_id: int, snapshot: PidSnapshot | None) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    seen = {leader} if LINUX and tree_id_of(leader) is None else set()
    for _ in range(100):
        # A process that forked and left during the scan may have a child that it missed.
        tree_ids = {pid: tree_id_of(pid) for pid in _pids(snapshot) if pid not in seen}
        suspects = [pid for pid, found in tree_ids.items() if found in (tree_id, None)]
        if not suspects:
            return
        seen.update(suspects)
        for pid in suspects:
            if tree_ids[pid] == tree_id:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def usage(pids: list[int], limit: int, shared_files: dict[int, int]) -> tuple[int, int]:
    """Returns the bytes and the threads that the processes hold.

    `shared_files` has the size of each of their files in shared memory, by inode. Other mapped
    files are free, since the kernel can drop them.
    """
    statuses = {pid: _read(pid, "status") for pid in pids}
    threads = sum(_total(_THREADS, status) for status in statuses.values())
    resident = {pid: _total(_RESIDENT, status) << 10 for pid, status in statuses.items()}
    in_files = sum(shared_files.values())
    each_fits = max(resident.values(), default=0) <= limit
    if each_fits and in_files + sum(resident.values()) > limit:
        # Forks and files share pages. Counting each once is slow, so it waits until it matters.
        resident = {pid: _share(pid, shared_files) << 10 for pid in pids}
    return in_files + sum(resident.values()), threads


def _share(pid: int, shared_files: dict[int, int]) -> int:
    """Returns the process's share of its pages in KiB, less those of `shared_files`."""
    rollup = _read(pid, "smaps_rollup")
    if not shared_files:
        return _total(_PROPORTIONAL, rollup) or _total(_RESIDENT, _read(pid, "status"))
    mappings = _SHARED.findall(_read(pid, "smaps"))
    others = sum(int(size) for inode, size in mappings if int(inode) not in shared_files)
    return _total(_PRIVATE, rollup) + others


class PeakMemory:
    """The most memory that a tree was seen to hold, which is the least limit that it fits."""

    def __init__(self) -> None:
        self.peak = 0
        self._runner = _read(os.getpid(), "cmdline")
        self._mapped: dict[int, int] = {}  # the most KiB of mapped files seen in each process

    def sample(self, pids: list[int], shared_files: dict[int, int]) -> None:
        pids = list(filter(self._runs_its_program, pids))
        statuses = {pid: _status(pid) for pid in pids}
        for pid, status in statuses.items():
            # The kernel's high-water mark has the peaks between two samples, but counts files too.
            mapped = self._mapped[pid] = max(self._mapped.get(pid, 0), status[b"RssFile"])
            self.peak = max(self.peak, (status[b"VmHWM"] - mapped) << 10)
        distinct = [
            pid
            for pid, status in statuses.items()
            if not _is_same_memory(status, statuses.get(status[b"PPid"], Counter()))
        ]
        in_files = sum(shared_files.values())
        if len(distinct) > 1 or in_files:
            shares = sum(_share(pid, shared_files) << 10 for pid in distinct)
            self.peak = max(self.peak, in_files + shares)

    def _runs_its_program(self, pid: int) -> bool:
        """Until a process executes its program, it is a copy of the runner or of its starter."""
        command = _read(pid, "cmdline")
        return command not in (self._runner, b"") and b" inside.starter " not in command


def _status(pid: int) -> Counter[bytes]:
    fields = _NUMBER_FIELD.findall(_read(pid, "status"))
    return Counter({name: int(number) for name, number in fields})


def _is_same_memory(child: Counter[bytes], parent: Counter[bytes]) -> bool:
    """Tells a child of `vfork`, which shows all its parent's memory until it executes a program."""
    return (
        child[b"VmSize"] == parent[b"VmSize"] and abs(child[b"RssFile"] - parent[b"RssFile"]) < 256
    )


def deleted_files(pids: list[int]) -> Iterator[tuple[Path, os.stat_result]]:
    """Yields the deleted files that the processes hold open, each with its link under /proc."""
    for pid in pids:
        with suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    file = link.stat()
                    if file.st_nlink == 0:
                        yield link, file


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _total(field: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, field.findall(text)))
