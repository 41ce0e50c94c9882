"""Finds, measures and kills all the processes of one call, with no cgroup and no privilege.

Each call bears a random mark as its RLIMIT_RSS. Linux ignores that limit, every descendant
inherits it through `setsid`, double forks and `exec`, and seccomp keeps it from being changed.
"""

import os
import re
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path

LINUX = sys.platform == "linux"
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.M)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.M)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.M)


def new_mark(forks_calls: bool) -> int:
    # Without privilege a limit can only be lowered, so a call's mark is below its parent's.
    return 1 << (62 if forks_calls else 61) | int.from_bytes(os.urandom(7))


def set_mark(pid: int, mark: int) -> None:
    if LINUX:
        resource.prlimit(pid, resource.RLIMIT_RSS, (mark, mark))


def mark_of(pid: int) -> int | None:
    """None if the process is gone."""
    try:
        return resource.prlimit(pid, resource.RLIMIT_RSS)[1]
    except PermissionError:
        return 0
    except ProcessLookupError:
        return None


def members(mark: int) -> list[int]:
    return [pid for pid in _pids() if mark_of(pid) == mark]


def _pids() -> list[int]:
    names = os.listdir("/proc") if LINUX else []  # noqa: PTH208 (runs for every call)
    return [int(name) for name in names if name.isdigit()]


def kill(leader: int, mark: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    seen = {leader} if LINUX and mark_of(leader) is None else set()
    for _ in range(100):
        # A process that forked and left during the scan may have a child that it missed.
        marks = {pid: mark_of(pid) for pid in _pids() if pid not in seen}
        suspects = [pid for pid, found in marks.items() if found in (mark, None)]
        if not suspects:
            return
        seen.update(suspects)
        for pid in suspects:
            if marks[pid] == mark:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def usage(pids: list[int], limit: int) -> tuple[int, int]:
    """The bytes and threads that the processes hold. Mapped files are free: they can be dropped."""
    statuses = {pid: _read(pid, "status") for pid in pids}
    threads = sum(_total(_THREADS, status) for status in statuses.values())
    resident = {pid: _total(_RESIDENT, status) << 10 for pid, status in statuses.items()}
    if sum(resident.values()) > limit and max(resident.values()) <= limit:
        # Forks share pages. Counting each once is slow, so it is done only when it matters.
        for pid in pids:
            shared_out = _total(_PROPORTIONAL, _read(pid, "smaps_rollup")) << 10
            resident[pid] = shared_out or _total(_RESIDENT, _read(pid, "status")) << 10
    return sum(resident.values()), threads


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _total(field: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, field.findall(text)))
